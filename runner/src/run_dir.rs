//! What all processes of a local set share: the run directory, a certificate authority and the
//! addresses of the daemon and the journal.

use std::{
    cell::OnceCell,
    env, fs, iter,
    net::SocketAddr,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::Command,
    rc::Rc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use kynomesh_api::{AgentDeploySpec, AgentSet, Security, caller_files, names};
use kynomesh_daemon::{LocalBackend, operator_identity};
use kynomesh_trust::{
    self as trust, CERT_FILE, Credential, Identity, KEY_FILE, LONG_LIFETIME, Purpose,
};

use crate::{
    cleanup::{Cleanup, DIRECTORY_PREFIX},
    ports::{self, ReservedPort},
    process::Process,
    running::mark_running,
    values::ValueSources,
};

/// The variables that make a child process log as the runner does.
pub type LogVariables = [(&'static str, String); 2];

/// The timeout of a readiness probe. A suspended broker accepts the connection, but never replies.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

const REPLICA_TAG_LENGTH: usize = 6;

pub(crate) struct RunDir {
    pub(crate) daemon: ReservedPort,
    pub(crate) journal: ReservedPort,
    pub(crate) backend: LocalBackend,
    pub(crate) cleanup: Rc<Cleanup>,
    /// The path of the running binary.
    pub(crate) kynomesh: PathBuf,
    pub(crate) logging: LogVariables,
    set: String,
    namespace: String,
    /// See [`Self::tag_replica_names`].
    replica_tag: OnceCell<String>,
    authority: Credential,
    probes: reqwest::Client,
    _running: fs::File,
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
        let journal = ReservedPort::any()?;
        let run_dir = Self {
            _running: mark_running(&run, [daemon.address.port(), journal.address.port()])?,
            daemon,
            journal,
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
            replica_tag: OnceCell::new(),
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
            run_dir.journal_identity_dir(),
            Purpose::Identity,
            &[trust::JOURNAL_NAME.into()],
        )?;
        run_dir.issue(
            operator_identity(&run_dir.backend.run).0,
            Purpose::Identity,
            &[trust::OPERATOR_NAME.into()],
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

    /// It is apart from the others, since an agent may be named `journal`.
    pub(crate) fn journal_identity_dir(&self) -> PathBuf {
        self.backend.run.join("journal-identity")
    }

    pub(crate) fn has_state_dir(&self) -> bool {
        self.backend.state != self.backend.run
    }

    /// From now on, replicas' names have a tag that no other `up` gives. The journal knows that a
    /// replica of an earlier `up` has gone only by its name being missing.
    pub(crate) fn tag_replica_names(&self) {
        let characters = iter::repeat_with(|| fastrand::digit(36));
        self.replica_tag.get_or_init(|| characters.take(REPLICA_TAG_LENGTH).collect());
    }

    pub(crate) fn replica_name(&self, agent: &str, number: usize) -> String {
        match self.replica_tag.get() {
            Some(tag) => format!("{agent}-{tag}-{number}"),
            None => format!("{agent}-{number}"),
        }
    }

    /// The directory of the certificate that brokers present to callers. All brokers share one,
    /// since clients pin the first that they see.
    pub(crate) fn serving_dir(&self) -> PathBuf {
        self.backend.run.join("serving")
    }

    /// The directory that stands for the mounted Secret of API keys.
    pub(crate) fn api_keys_dir(&self) -> PathBuf {
        self.backend.run.join(caller_files::API_KEYS)
    }

    /// Writes the files that stand for the mounted Secrets of issuers' authorities.
    pub(crate) fn write_authorities(
        &self,
        security: &Security,
        values: &ValueSources,
    ) -> Result<()> {
        for (folder, secret) in caller_files::authorities(security.issuers()) {
            let pem = values.secret(secret).and_then(|it| it.get(caller_files::CA_FILE));
            let folder = self.backend.run.join(folder);
            fs::create_dir_all(&folder)?;
            let pem = pem.map(String::as_bytes).unwrap_or_default();
            kynomesh_os::file::replace(&folder.join(caller_files::CA_FILE), pem)?;
        }
        Ok(())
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
        let security = spec.security_flags(&self.backend.run.to_string_lossy());
        [spec.agent.broker_flags(true), security, own.into()].concat()
    }

    /// The variables that lead an agent's brokers and its activator to the journal, if there is one.
    pub(crate) fn journal_variables(&self, spec: &AgentDeploySpec) -> Vec<(String, String)> {
        let address = self.journal.address.to_string();
        spec.journal.iter().flat_map(|journal| journal.variables(&address)).collect()
    }

    /// A subcommand that serves the whole set at `address`.
    pub(crate) fn set_command(&self, name: &str, address: SocketAddr) -> Command {
        let mut command = self.command(name);
        command.args(["--set", &self.set, "--namespace", &self.namespace]);
        command.arg("--listen").arg(address.to_string());
        command
    }

    pub(crate) fn daemon_process(&self, has_journal: bool) -> Process {
        let mut command = self.set_command(names::DAEMON, self.daemon.address);
        command.args(has_journal.then(|| format!("--journal={}", self.journal.address)));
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
