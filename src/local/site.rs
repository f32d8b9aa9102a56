//! What all of a local set's processes share: a directory, an authority and a daemon.

use std::{
    env, fs,
    net::SocketAddr,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::Command,
    rc::Rc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use kynomesh_api::{AgentSet, names};
use kynomesh_daemon::Directory;
use kynomesh_proto::trust::{self, Credential, Identity, LONG_LIFE, Purpose};

use super::{
    janitor::{DIRECTORY_PREFIX, Janitor},
    ports,
    process::Process,
};
use crate::logging;

/// A broker that is paused takes a connection, and never answers.
const PROBE_TIME: Duration = Duration::from_secs(5);

pub(super) struct Site {
    pub(super) daemon: SocketAddr,
    pub(super) fleet: Directory,
    pub(super) janitor: Rc<Janitor>,
    /// This program.
    pub(super) kynomesh: PathBuf,
    pub(super) logging: logging::Args,
    set: String,
    namespace: String,
    authority: Credential,
    probes: reqwest::Client,
}

impl Site {
    pub(super) fn new(
        set: &AgentSet,
        daemon: SocketAddr,
        state: Option<PathBuf>,
        logging: logging::Args,
    ) -> Result<Self> {
        if let Some(state) = &state {
            fs::create_dir_all(state)
                .with_context(|| format!("cannot make {}", state.display()))?;
        }
        let kynomesh = env::current_exe()?;
        let private = fs::Permissions::from_mode(0o700);
        let run =
            tempfile::Builder::new().prefix(DIRECTORY_PREFIX).permissions(private).tempdir()?;
        let janitor = Janitor::start(&kynomesh, run.path())?.into();
        let run = run.keep();
        let site = Self {
            daemon,
            fleet: Directory { state: state.unwrap_or_else(|| run.clone()), run },
            janitor,
            kynomesh,
            logging,
            set: set.metadata.name.clone().unwrap_or_default(),
            namespace: set
                .metadata
                .namespace
                .clone()
                .unwrap_or_else(|| names::DEFAULT_NAMESPACE.to_owned()),
            authority: trust::new_authority(SystemTime::now())?,
            probes: reqwest::Client::builder()
                .no_proxy()
                .tls_certs_only([])
                .timeout(PROBE_TIME)
                .build()?,
        };
        site.issue(site.identity(names::DAEMON), Purpose::Identity, &[trust::DAEMON_NAME.into()])?;
        site.issue(
            site.serving(),
            Purpose::Serving,
            &["localhost".into(), ports::HOST.to_string()],
        )?;
        Ok(site)
    }

    /// Gives an agent's brokers their identity.
    pub(super) fn admit(&self, agent: &str) -> Result<()> {
        self.issue(self.identity(agent), Purpose::Identity, &[trust::broker_name(agent)])
    }

    pub(super) fn identity(&self, holder: &str) -> PathBuf {
        self.fleet.run.join("identities").join(holder)
    }

    /// Holds the certificate that every broker shows to callers, since clients pin the first.
    pub(super) fn serving(&self) -> PathBuf {
        self.fleet.run.join("serving")
    }

    /// Runs one of our commands. Settings meant for a broker started by hand do not reach it.
    pub(super) fn command(&self, name: &str) -> Command {
        let mut command = Command::new(&self.kynomesh);
        let names = env::vars_os().map(|(name, _)| name);
        for name in names.filter(|name| name.as_encoded_bytes().starts_with(b"KYNOMESH_")) {
            command.env_remove(name);
        }
        command.arg(name).envs(self.logging.variables());
        command
    }

    pub(super) fn daemon_process(&self) -> Process {
        let mut command = self.command("daemon");
        command.args(["--set", &self.set, "--namespace", &self.namespace]);
        command.arg("--listen").arg(self.daemon.to_string());
        command.arg("--identity-dir").arg(self.identity(names::DAEMON));
        command.arg("--run-dir").arg(&self.fleet.run).arg("--state-dir").arg(&self.fleet.state);
        Process::new(names::DAEMON.to_owned(), command, &self.janitor)
    }

    pub(super) async fn is_ready(&self, admin: SocketAddr) -> bool {
        let answer = self.probes.get(format!("http://{admin}/readyz")).send().await;
        answer.is_ok_and(|answer| answer.status().is_success())
    }

    fn issue(&self, directory: PathBuf, purpose: Purpose, names: &[String]) -> Result<()> {
        let own = trust::issue(&self.authority, purpose, names, SystemTime::now(), LONG_LIFE)?;
        Identity::write(&directory, &self.authority, &own)?;
        Ok(())
    }
}
