//! What all processes of a local set share: the run directory, a certificate authority and the
//! daemon's address.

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
use kynomesh_api::{AgentDeploySpec, AgentSet, names};
use kynomesh_daemon::LocalBackend;
use kynomesh_trust::{
    self as trust, CERT_FILE, Credential, Identity, KEY_FILE, LONG_LIFETIME, Purpose,
};

use crate::{
    cleanup::{Cleanup, DIRECTORY_PREFIX},
    ports::{self, ReservedPort},
    process::Process,
};

/// The variables that make a child process log as the runner does.
pub type LogVariables = [(&'static str, String); 2];

/// The timeout of a readiness probe. A suspended broker accepts the connection, but never replies.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct RunDir {
    pub(crate) daemon: ReservedPort,
    pub(crate) backend: LocalBackend,
    pub(crate) cleanup: Rc<Cleanup>,
    /// The path of the running binary.
    pub(crate) kynomesh: PathBuf,
    pub(crate) logging: LogVariables,
    set: String,
    namespace: String,
    authority: Credential,
    probes: reqwest::Client,
}

impl RunDir {
    pub(crate) fn new(
        set: &AgentSet,
        daemon: ReservedPort,
        state: Option<PathBuf>,
        logging: LogVariables,
    ) -> Result<Self> {
        if let Some(state) = &state {
            fs::create_dir_all(state)
                .with_context(|| format!("cannot make {}", state.display()))?;
        }
        let kynomesh = env::current_exe()?;
        let private = fs::Permissions::from_mode(0o700);
        let run =
            tempfile::Builder::new().prefix(DIRECTORY_PREFIX).permissions(private).tempdir()?;
        let cleanup = Cleanup::start(&kynomesh, run.path())?.into();
        let run = run.keep();
        let run_dir = Self {
            daemon,
            backend: LocalBackend { state: state.unwrap_or_else(|| run.clone()), run },
            cleanup,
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
                .timeout(PROBE_TIMEOUT)
                .build()?,
        };
        run_dir.issue(
            run_dir.identity_dir(names::DAEMON),
            Purpose::Identity,
            &[trust::DAEMON_NAME.into()],
        )?;
        run_dir.issue(
            run_dir.serving_dir(),
            Purpose::Serving,
            &["localhost".into(), ports::HOST.to_string()],
        )?;
        Ok(run_dir)
    }

    /// Issues the identity certificate of an agent's brokers.
    pub(crate) fn issue_broker_identity(&self, agent: &str) -> Result<()> {
        self.issue(self.identity_dir(agent), Purpose::Identity, &[trust::broker_name(agent)])
    }

    pub(crate) fn identity_dir(&self, holder: &str) -> PathBuf {
        self.backend.run.join("identities").join(holder)
    }

    /// The directory of the certificate that brokers present to callers. All brokers share one,
    /// since clients pin the first that they see.
    pub(crate) fn serving_dir(&self) -> PathBuf {
        self.backend.run.join("serving")
    }

    /// The directory that stands for the mounted Secret of API keys.
    pub(crate) fn api_keys_dir(&self) -> PathBuf {
        self.backend.run.join("api-keys")
    }

    /// A kynomesh subcommand. `KYNOMESH_*` variables are removed, so that settings meant for a
    /// broker started by hand do not affect it.
    pub(crate) fn command(&self, name: &str) -> Command {
        let mut command = Command::new(&self.kynomesh);
        let names = env::vars_os().map(|(name, _)| name);
        for name in names.filter(|name| name.as_encoded_bytes().starts_with(b"KYNOMESH_")) {
            command.env_remove(name);
        }
        command.arg(name).envs(self.logging.clone());
        command
    }

    /// The flags that all of an agent's brokers have, and its activator too.
    pub(crate) fn broker_flags(&self, spec: &AgentDeploySpec) -> Vec<String> {
        let own = [
            format!("--agent-name={}", spec.agent.name),
            format!("--daemon={}", self.daemon.address),
            format!("--identity-dir={}", self.identity_dir(&spec.agent.name).display()),
            format!("--tls-cert={}", self.serving_dir().join(CERT_FILE).display()),
            format!("--tls-key={}", self.serving_dir().join(KEY_FILE).display()),
        ];
        let security = spec.security_flags(&self.api_keys_dir().to_string_lossy());
        [spec.agent.broker_flags(true), security, own.into()].concat()
    }

    pub(crate) fn daemon_process(&self) -> Process {
        let mut command = self.command("daemon");
        command.args(["--set", &self.set, "--namespace", &self.namespace]);
        command.arg("--listen").arg(self.daemon.address.to_string());
        command.arg("--identity-dir").arg(self.identity_dir(names::DAEMON));
        command.arg("--run-dir").arg(&self.backend.run).arg("--state-dir").arg(&self.backend.state);
        Process::new(names::DAEMON.to_owned(), command, &self.cleanup)
    }

    pub(crate) async fn is_ready(&self, admin: SocketAddr) -> bool {
        let answer = self.probes.get(format!("http://{admin}/readyz")).send().await;
        answer.is_ok_and(|answer| answer.status().is_success())
    }

    fn issue(&self, directory: PathBuf, purpose: Purpose, names: &[String]) -> Result<()> {
        let own = trust::issue(&self.authority, purpose, names, SystemTime::now(), LONG_LIFETIME)?;
        Identity::write(&directory, &self.authority, &own)?;
        Ok(())
    }
}
