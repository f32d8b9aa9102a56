//! The brokers of one agent with their daemon and their journal, all from one binary.

use std::{
    fs::{self, File},
    path::PathBuf,
    time::SystemTime,
};

use anyhow::{Result, bail, ensure};
use kynomesh_trust::{self as trust, Identity, LONG_LIFETIME, Purpose};
use serde_json::{Value, json};

use crate::{
    callers::metric,
    journal::{Journal, Store},
    process::{LOAD_CORE, PROXY_CORE, Process, pinned},
    proxy::{MAX_IN_FLIGHT, Proxy, ProxyKind, free_ports},
    testbed::Testbed,
    wait::until,
};

pub(crate) const OPERATOR_TOKEN: &str = "00000000000000000000000000000000";

pub(crate) struct Replicas {
    /// Brokers in front of the agent.
    pub(crate) serving: Vec<Proxy>,
    /// Brokers with no agent. They take no work, and only answer their siblings' questions.
    unready: Vec<Process>,
    pub(crate) daemon: Process,
    pub(crate) journal: Option<Journal>,
    pub(crate) daemon_port: u16,
    /// The `TMPDIR` with which `kynomesh tasks` finds the set, and the lock that marks it as running.
    pub(crate) operators_home: (PathBuf, File),
    /// Those of the first broker.
    flags: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Setup {
    /// The agent's `rateLimit.queue`.
    pub(crate) queue: Value,
    /// With none, there is no journal.
    pub(crate) store: Option<Store>,
    /// That of another agent than the benchmark's own.
    pub(crate) agent_port: Option<u16>,
    /// Whether a send with an `Idempotency-Key` runs only once.
    pub(crate) deduplicates: bool,
}

impl Setup {
    /// This build has a journal, as a set does by default. The baseline may be too old for one.
    pub(crate) fn usual(kind: ProxyKind) -> Self {
        Self { store: (kind == ProxyKind::ThisBuild).then_some(Store::Sqlite), ..Self::default() }
    }
}

impl Replicas {
    /// Returns once the serving brokers know all their siblings and have their shares of the cap.
    pub(crate) async fn start(
        testbed: &Testbed,
        kind: ProxyKind,
        serving: usize,
        unready: usize,
    ) -> Result<Self> {
        Self::start_with(testbed, kind, (serving, unready), Setup::usual(kind)).await
    }

    pub(crate) async fn start_with(
        testbed: &Testbed,
        kind: ProxyKind,
        (serving, unready): (usize, usize),
        Setup { queue, store, agent_port, deduplicates }: Setup,
    ) -> Result<Self> {
        let [port] = free_ports()?;
        // Its files are as `up` has them.
        let home = testbed.directory.path().join(port.to_string());
        let (directory, now) = (home.join("kynomesh-up-"), SystemTime::now());
        let authority = trust::new_authority(now)?;
        let identity = |name: String| -> Result<PathBuf> {
            let names = std::slice::from_ref(&name);
            let own = trust::issue(&authority, Purpose::Identity, names, now, LONG_LIFETIME)?;
            Ok(Identity::write(&directory.join(name), &authority, &own)?.0)
        };
        let (for_daemon, for_brokers) =
            (identity(trust::DAEMON_NAME.to_owned())?, identity(trust::broker_name("a"))?);
        let mut journal = None;
        if let Some(store) = store {
            let identity = identity(trust::JOURNAL_NAME.to_owned())?;
            journal = Some(Journal::start(testbed, store, &identity).await?);
        }
        let journal_flag = journal.as_ref().map(|it| it.flag.clone());
        fs::rename(
            identity(trust::OPERATOR_NAME.to_owned())?,
            directory.join("operator-identity"),
        )?;
        fs::write(directory.join("operator-token"), OPERATOR_TOKEN)?;
        fs::write(
            directory.join("up.lock"),
            format!("{port} {}", journal.as_ref().map_or(0, |it| it.port)),
        )?;
        let lock = File::open(directory.join("up.lock"))?;
        lock.lock()?;
        let spec = json!({
            "journal": store.map(|_| json!({})),
            "name": "a",
            "container": {},
            "scale": {"disabled": true},
            "rateLimit": {"maxInFlight": MAX_IN_FLIGHT, "queue": queue},
        });
        let agents = json!([{"metadata": {}, "spec": spec}]);
        fs::write(directory.join("agents.json"), agents.to_string())?;
        let mut daemon = pinned(LOAD_CORE, testbed.binary(kind));
        daemon.args(["daemon", "--set=s", "--log-level=error"]);
        daemon.arg(format!("--listen=127.0.0.1:{port}"));
        daemon.arg("--run-dir").arg(&directory).arg("--identity-dir").arg(for_daemon);
        let daemon = Process::spawn(daemon.args(&journal_flag))?;

        let flags = |number: usize| {
            let mut flags = vec![
                format!("--daemon=127.0.0.1:{port}"),
                format!("--replica-name={number}"),
                format!("--identity-dir={}", for_brokers.display()),
                "--agent-name=a".to_owned(),
                "--sibling-listen=127.0.0.1:0".to_owned(),
                "--hold-seconds=900".to_owned(),
            ];
            flags.extend(journal_flag.clone());
            flags.extend(deduplicates.then(|| "--deduplicate=idempotencyKey".to_owned()));
            flags.extend(agent_port.map(|port| format!("--agent=http://127.0.0.1:{port}")));
            flags
        };
        let mut replicas = Self {
            serving: Vec::new(),
            unready: Vec::new(),
            daemon,
            journal,
            daemon_port: port,
            operators_home: (home, lock),
            flags: flags(0),
        };
        for number in 0..serving {
            replicas.serving.push(Proxy::start(testbed, kind, &flags(number)).await?);
        }
        for number in serving..serving + unready {
            let mut broker = pinned(PROXY_CORE, testbed.binary(kind));
            broker.args(["broker", "--log-level=error"]).args(flags(number));
            broker.args(["--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"]);
            broker.arg(format!("--agent=unix:{}/absent", directory.display()));
            replicas.unready.push(Process::spawn(broker.env("TMPDIR", &directory))?);
        }
        until("the brokers have joined", async || replicas.have_joined().await).await?;
        if store.is_some() {
            let ports: Vec<_> = replicas.serving.iter().map(|it| it.admin_port).collect();
            replicas.serving.iter_mut().for_each(|it| it.recorders.clone_from(&ports));
            replicas.check_recorded().await?;
        }
        Ok(replicas)
    }

    /// Stops the only broker, and starts another under its name.
    pub(crate) async fn replace_broker(&mut self, testbed: &Testbed) -> Result<()> {
        self.serving.clear();
        self.serving.push(Proxy::start(testbed, ProxyKind::ThisBuild, &self.flags).await?);
        until("the broker has joined", async || self.have_joined().await).await
    }

    /// Fails unless the journal, if there is one, has an ended and readable task for each send.
    pub(crate) async fn check_recorded(&self) -> Result<()> {
        if self.journal.is_none() {
            return Ok(());
        }
        let mut sends = 0.0;
        for broker in &self.serving {
            broker.wait_until_recorded().await?;
            sends += metric(broker.admin_port, "broker_task_outcomes_total").await?;
        }
        let count = async |name| metric(self.daemon_port, &format!("daemon_journal_{name}")).await;
        for (name, expected) in [("tasks", sends), ("unfinished_tasks", 0.0), ("hidden_tasks", 0.0)]
        {
            let is_expected = async || count(name).await.is_ok_and(|it| it == expected);
            if until(name, is_expected).await.is_err() {
                bail!("daemon_journal_{name} is {}, not {expected}", count(name).await?);
            }
        }
        let dropped = count("dropped_changes_total").await?;
        ensure!(dropped == 0.0, "the journal has dropped {dropped} changes");
        Ok(())
    }

    pub(crate) fn broker_processes(&self) -> Vec<&Process> {
        self.serving.iter().map(|broker| &broker.process).chain(&self.unready).collect()
    }

    /// A broker's share is the cap divided by all replicas only after a plan that lists them all.
    async fn have_joined(&self) -> bool {
        let even_share = f64::from(MAX_IN_FLIGHT) / self.broker_processes().len() as f64;
        let ready_siblings = (self.serving.len() - 1) as f64;
        for broker in &self.serving {
            let share = metric(broker.admin_port, "broker_max_inflight_requests").await;
            let siblings = metric(broker.admin_port, "broker_ready_siblings").await;
            if !share.is_ok_and(|share| (share - even_share).abs() < 1.0)
                || !siblings.is_ok_and(|count| count == ready_siblings)
            {
                return false;
            }
        }
        true
    }
}
