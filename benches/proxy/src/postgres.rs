//! A real PostgreSQL with its default settings, on a free port and the load's core.

use std::{
    env,
    fs::{self, Permissions},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::PathBuf,
    process::Stdio,
};

use anyhow::{Context, Result, ensure};
use rustix::process::geteuid;
use tempfile::TempDir;

use crate::{
    process::{LOAD_CORE, Process, pinned},
    proxy::free_ports,
    wait::until,
};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub(crate) struct Postgres {
    pub(crate) process: Process,
    /// A URL without its scheme.
    pub(crate) database: String,
    _directory: TempDir,
}

impl Postgres {
    pub(crate) async fn start() -> Result<Self> {
        let server = env::var_os("POSTGRES").context("set POSTGRES to the path of `postgres`")?;
        let (server, directory, [port]) = (PathBuf::from(server), TempDir::new()?, free_ports()?);
        fs::set_permissions(&directory, Permissions::from_mode(0o777))?;
        let program = |name| {
            let mut command = pinned(LOAD_CORE, server.with_file_name(name));
            if geteuid().is_root() {
                command.uid(NOBODY).gid(NOBODY);
            }
            command.current_dir(&directory).stdout(Stdio::null());
            command
        };
        let made = program("initdb").args(["-NUbench", "data"]).output()?;
        ensure!(made.status.success(), "initdb: {}", String::from_utf8_lossy(&made.stderr));
        let address = ["-h127.0.0.1".to_owned(), format!("-p{port}")];
        let flags = ["-Ddata", "--unix_socket_directories=", "--log_min_messages=panic"];
        let process = Process::spawn(program("postgres").args(flags).args(&address))?;
        let is_ready =
            async || program("pg_isready").args(&address).status().is_ok_and(|it| it.success());
        until("PostgreSQL is ready", is_ready).await?;
        let database = format!("bench@127.0.0.1:{port}/postgres");
        Ok(Self { process, database, _directory: directory })
    }
}
