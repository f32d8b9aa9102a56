//! A set's certificates and files as `up` has them, and the daemon that reads those.

use std::{
    fs::{self, File},
    path::PathBuf,
    time::SystemTime,
};

use anyhow::Result;
use kynomesh_trust::{self as trust, Credential, Identity, LONG_LIFETIME, Purpose};
use serde_json::{Value, json};

use crate::{
    journal::Journal,
    process::{Process, pinned},
    proxy::{ProxyKind, free_ports},
    testbed::Testbed,
};

pub(crate) const OPERATOR_TOKEN: &str = "00000000000000000000000000000000";

pub(crate) struct SetFiles {
    /// The `TMPDIR` with which `kynomesh tasks` finds the set.
    pub(crate) home: PathBuf,
    pub(crate) directory: PathBuf,
    pub(crate) daemon_port: u16,
    authority: Credential,
    /// While it is locked, the set counts as running.
    lock: Option<File>,
}

impl SetFiles {
    pub(crate) fn new(testbed: &Testbed) -> Result<Self> {
        let [daemon_port] = free_ports()?;
        let home = testbed.directory.path().join(daemon_port.to_string());
        let (directory, authority) =
            (home.join("kynomesh-up-"), trust::new_authority(SystemTime::now())?);
        Ok(Self { home, directory, daemon_port, authority, lock: None })
    }

    pub(crate) fn issue(&self, name: &str) -> Result<Identity> {
        let (names, now) = ([name.to_owned()], SystemTime::now());
        let own = trust::issue(&self.authority, Purpose::Identity, &names, now, LONG_LIFETIME)?;
        Ok(Identity::write(&self.directory.join(name), &self.authority, &own)?)
    }

    /// `specs` are those of the set's AgentDeploys.
    pub(crate) fn start_daemon(
        &mut self,
        testbed: &Testbed,
        (kind, core): (ProxyKind, &str),
        specs: &[Value],
        journal: Option<&Journal>,
    ) -> Result<Process> {
        let (directory, port) = (&self.directory, self.daemon_port);
        fs::rename(self.issue(trust::OPERATOR_NAME)?.0, directory.join("operator-identity"))?;
        fs::write(directory.join("operator-token"), OPERATOR_TOKEN)?;
        let ports = format!("{port} {}", journal.map_or(0, |it| it.port));
        fs::write(directory.join("up.lock"), ports)?;
        self.lock.insert(File::open(directory.join("up.lock"))?).lock()?;
        let agents = specs.iter().map(|spec| json!({"metadata": {}, "spec": spec}));
        fs::write(directory.join("agents.json"), Value::from_iter(agents).to_string())?;

        let mut daemon = pinned(core, testbed.binary(kind));
        daemon.args(["daemon", "--set=s", "--log-level=error"]);
        daemon.arg(format!("--listen=127.0.0.1:{port}")).arg("--run-dir").arg(directory);
        daemon.arg("--identity-dir").arg(self.issue(trust::DAEMON_NAME)?.0);
        Process::spawn(daemon.args(journal.map(|it| &it.flag)))
    }
}
