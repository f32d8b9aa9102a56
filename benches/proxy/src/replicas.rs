//! The brokers of one agent with their daemon and their journal, all from one binary.

use anyhow::{Result, bail, ensure};
use kynomesh_trust as trust;
use serde_json::{Value, json};

use crate::{
    callers::metric,
    journal::{Journal, Store},
    process::{LOAD_CORE, PROXY_CORE, Process, pinned},
    proxy::{MAX_IN_FLIGHT, Proxy, ProxyKind},
    set_files::SetFiles,
    testbed::Testbed,
    wait::until,
};

pub(crate) struct Replicas {
    /// Brokers in front of the agent.
    pub(crate) serving: Vec<Proxy>,
    /// Brokers with no agent. They take no work, and only answer their siblings' questions.
    unready: Vec<Process>,
    pub(crate) daemon: Process,
    pub(crate) journal: Option<Journal>,
    pub(crate) files: SetFiles,
    /// The flags that make a broker or an activator a part of the set.
    pub(crate) membership_flags: Vec<String>,
    has_leader: bool,
    /// Those of the first broker.
    flags: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Setup {
    /// The agent's `rateLimit.queue`.
    pub(crate) queue: Value,
    /// Its `rateLimit.perCaller.maxInFlight`.
    pub(crate) per_caller: Option<u32>,
    /// Where the second broker takes its agent's calls to the first, as if that were a peer.
    pub(crate) peer_port: Option<u16>,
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
        Setup { queue, per_caller, peer_port, store, agent_port, deduplicates }: Setup,
    ) -> Result<Self> {
        let (mut files, mut journal) = (SetFiles::new(testbed)?, None);
        if let Some(store) = store {
            let identity = files.issue(trust::JOURNAL_NAME)?;
            journal = Some(Journal::start(testbed, store, &identity.0).await?);
        }
        let journal_flag = journal.as_ref().map(|it| it.flag.clone());
        let for_each_caller = per_caller.map(|it| json!({"maxInFlight": it}));
        let spec = json!({
            "journal": store.map(|_| json!({})),
            "name": "a",
            "container": {},
            "scale": {"disabled": true},
            "rateLimit": {"maxInFlight": MAX_IN_FLIGHT, "queue": queue, "perCaller": for_each_caller},
        });
        let daemon = files.start_daemon(testbed, (kind, LOAD_CORE), &[spec], journal.as_ref())?;
        let directory = files.directory.clone();
        let membership_flags = vec![
            format!("--daemon=127.0.0.1:{}", files.daemon_port),
            format!("--identity-dir={}", files.issue(&trust::broker_name("a"))?.0.display()),
            "--agent-name=a".to_owned(),
        ];
        let flags = |number: usize| {
            let mut flags = membership_flags.clone();
            flags.push(format!("--replica-name={number}"));
            flags.extend(["--sibling-listen=127.0.0.1:0", "--hold-seconds=900"].map(String::from));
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
            files,
            membership_flags: membership_flags.clone(),
            has_leader: per_caller.is_some(),
            flags: flags(0),
        };
        for number in 0..serving {
            let mut flags = flags(number);
            if let Some((port, first)) = peer_port.zip(replicas.serving.first()) {
                flags
                    .push(format!("--peer-port=a=127.0.0.1:{port}=127.0.0.1:{}", first.plain_port));
            }
            replicas.serving.push(Proxy::start(testbed, kind, &flags).await?);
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
        let count =
            async |name| metric(self.files.daemon_port, &format!("daemon_journal_{name}")).await;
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

    /// A broker's share is the cap divided by all replicas only after a plan that lists them all. A
    /// leader has the whole cap.
    async fn have_joined(&self) -> bool {
        let (cap, ready_siblings) = (f64::from(MAX_IN_FLIGHT), (self.serving.len() - 1) as f64);
        let mut shares = Vec::new();
        for broker in &self.serving {
            let siblings = metric(broker.admin_port, "broker_ready_siblings").await;
            match metric(broker.admin_port, "broker_max_inflight_requests").await {
                Ok(share) if siblings.is_ok_and(|it| it == ready_siblings) => shares.push(share),
                _ => return false,
            }
        }
        let even_share = cap / self.broker_processes().len() as f64;
        match self.has_leader {
            true => shares.contains(&cap) && shares.iter().sum::<f64>() == cap,
            false => shares.iter().all(|share| (share - even_share).abs() < 1.0),
        }
    }
}
