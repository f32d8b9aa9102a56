//! A real PostgreSQL on loopback, which takes only TLS. `POSTGRES` names its program.

use std::{
    env, fs,
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::SystemTime,
};

use kynomesh_trust::{LONG_LIFETIME, Purpose};
use tempfile::TempDir;

pub(crate) struct Database {
    directory: TempDir,
    port: u16,
}

impl Database {
    pub(crate) fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        fs::set_permissions(&directory, PermissionsExt::from_mode(0o777)).unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let database = Self { directory, port };
        database.run(program("initdb"), &["-NUtest", "data"]);

        let (now, names) = (SystemTime::now(), ["127.0.0.1".to_owned()]);
        let authority = kynomesh_trust::new_authority(now).unwrap();
        let own = kynomesh_trust::issue(&authority, Purpose::Serving, &names, now, LONG_LIFETIME);
        let (own, path) = (own.unwrap(), database.directory.path());
        fs::write(path.join("ca.crt"), authority.cert).unwrap();
        for (name, text) in [("server.crt", own.cert), ("server.key", own.key)] {
            fs::write(path.join(name), text).unwrap();
            database.run("install".into(), &["-m600", name, "data"]);
        }
        fs::write(path.join("data/pg_hba.conf"), "hostssl all all 127.0.0.1/32 trust").unwrap();
        database.start();
        database
    }

    pub(crate) fn start(&self) {
        let flags = format!("-p {} -h 127.0.0.1 -k '' -c ssl=on -c fsync=off", self.port);
        self.run(program("pg_ctl"), &["start", "-wDdata", "-llog", "-o", &flags]);
    }

    /// As in a crash.
    pub(crate) fn stop(&self) {
        self.run(program("pg_ctl"), &["stop", "-wDdata", "-mimmediate"]);
    }

    pub(crate) fn url(&self) -> String {
        let authority = self.directory.path().join("ca.crt");
        let query = format!("sslmode=verify-full&sslrootcert={}", authority.display());
        format!("postgresql://test@127.0.0.1:{}/postgres?{query}", self.port)
    }

    pub(crate) fn data(&self) -> PathBuf {
        self.directory.path().join("data")
    }

    pub(crate) fn sql(&self, script: &str) -> String {
        self.run(program("psql"), &["-XAtq", "-vON_ERROR_STOP=1", "-c", script, &self.url()])
    }

    fn run(&self, program: PathBuf, arguments: &[&str]) -> String {
        let output = self.command(&program).args(arguments).output().unwrap();
        assert!(output.status.success(), "{} failed: {output:?}", program.display());
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    /// PostgreSQL refuses to run as root.
    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        if rustix::process::geteuid().is_root() {
            use std::os::unix::process::CommandExt;
            command.uid(65534).gid(65534);
        }
        command
            .current_dir(&self.directory)
            .env("HOME", self.directory.path())
            .stdin(Stdio::null());
        command
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let _ = self.command(&program("pg_ctl")).args(["stop", "-wDdata", "-mimmediate"]).output();
    }
}

fn program(name: &str) -> PathBuf {
    let Some(postgres) = env::var_os("POSTGRES") else { panic!("set POSTGRES to that program") };
    Path::new(&postgres).with_file_name(name)
}
