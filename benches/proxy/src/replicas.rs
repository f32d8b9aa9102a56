//! The brokers of one agent and their daemon, all from one binary.

use std::{fs, path::PathBuf, time::SystemTime};

use anyhow::Result;
use kynomesh_trust::{self as trust, Identity, LONG_LIFETIME, Purpose};
use serde_json::{Value, json};

use crate::{
    callers::metric,
    process::{LOAD_CORE, PROXY_CORE, Process, pinned},
    proxy::{MAX_IN_FLIGHT, Proxy, ProxyKind, free_ports},
    testbed::Testbed,
    wait::until,
};

pub(crate) struct Replicas {
    /// Brokers in front of the agent.
    pub(crate) serving: Vec<Proxy>,
    /// Brokers with no agent. They take no work, and only answer their siblings' questions.
    unready: Vec<Process>,
    pub(crate) daemon: Process,
}

impl Replicas {
    /// Returns once the serving brokers know all their siblings and have their shares of the cap.
    pub(crate) async fn start(
        testbed: &Testbed,
        kind: ProxyKind,
        serving: usize,
        unready: usize,
    ) -> Result<Self> {
        Self::start_with_queue(testbed, kind, (serving, unready), Value::Null).await
    }

    /// The same with this `rateLimit.queue`.
    pub(crate) async fn start_with_queue(
        testbed: &Testbed,
        kind: ProxyKind,
        (serving, unready): (usize, usize),
        queue: Value,
    ) -> Result<Self> {
        let [port] = free_ports()?;
        let (directory, now) = (testbed.directory.path().join(port.to_string()), SystemTime::now());
        let authority = trust::new_authority(now)?;
        let identity = |name: String| -> Result<PathBuf> {
            let names = std::slice::from_ref(&name);
            let own = trust::issue(&authority, Purpose::Identity, names, now, LONG_LIFETIME)?;
            Ok(Identity::write(&directory.join(name), &authority, &own)?.0)
        };
        let (for_daemon, for_brokers) =
            (identity(trust::DAEMON_NAME.to_owned())?, identity(trust::broker_name("a"))?);
        let spec = json!({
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
        let daemon = Process::spawn(&mut daemon)?;

        let flags = |number: usize| {
            vec![
                format!("--daemon=127.0.0.1:{port}"),
                format!("--replica-name={number}"),
                format!("--identity-dir={}", for_brokers.display()),
                "--agent-name=a".to_owned(),
                "--sibling-listen=127.0.0.1:0".to_owned(),
                "--hold-seconds=900".to_owned(),
            ]
        };
        let mut replicas = Self { serving: Vec::new(), unready: Vec::new(), daemon };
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
        Ok(replicas)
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
