//! What a call costs that passes two processes, beside one that its own broker serves.

use anyhow::{Context, Result};
use bytes::Bytes;
use serde_json::json;

use crate::{
    agent::{self, CALL_PATH},
    agent_tasks::BODY_BYTES,
    callers::{self, Protocol, metric},
    load::{Binding, CALLS, Load},
    process::{PROXY_CORE, Process, pinned},
    proxy::{MAX_IN_FLIGHT, ProxyKind, free_ports},
    replicas::{Replicas, Setup},
    rounds::cpu_medians,
    set::follow_up_to_new_context,
    testbed::Testbed,
    wait::until,
};

/// The bytes in a request, and how many calls make a round.
const SIZES: [(usize, usize); 3] = [(BODY_BYTES, CALLS), (5_000, CALLS / 2), (500_000, 640)];

#[derive(Clone, Copy, PartialEq)]
enum Path {
    Local,
    Forwarded,
    /// Its broker has to ask the leader for a slot.
    Leader,
    /// It closes each connection after a second, so that callers leave it.
    Activator,
    NewConnection,
    PeerPort,
}

const PATHS: [(Path, &str); 6] = [
    (Path::Local, "Local"),
    (Path::Forwarded, "Forwarded to its owner"),
    (Path::Leader, "With a slot from the leader"),
    (Path::Activator, "Through the activator"),
    (Path::NewConnection, "Local, on a new connection"),
    (Path::PeerPort, "Through a peer port"),
];

struct Subject {
    path: Path,
    set: Replicas,
    activator: Option<Process>,
    /// Where the calls go.
    port: u16,
    /// A follow-up, so that it is always served by the same broker.
    body: Bytes,
}

pub(crate) async fn report(testbed: &Testbed, rounds: u8) -> Result<()> {
    for kind in testbed.brokers() {
        println!(
            "\n{}: µs of CPU for a call over all brokers and the activator, with the journal off, \
             as the median of {rounds} interleaved rounds\n",
            kind.name()
        );
        println!("| Request, bytes | Path | µs | Ratio to a local call |\n{}|", "|---".repeat(4));
        for (bytes, calls) in SIZES {
            let start = async |(path, _): &(Path, _)| Subject::start(testbed, kind, *path).await;
            let measure = async |it: &Subject| Ok([it.cpu_per_call(testbed, bytes, calls).await?]);
            let [micros] = cpu_medians(&PATHS, rounds, start, measure).await?;
            for ((_, name), each) in PATHS.iter().zip(&micros) {
                println!("| {bytes} | {name} | {each:.1} | {:.2} |", each / micros[0]);
            }
        }
    }
    Ok(())
}

impl Subject {
    async fn start(testbed: &Testbed, kind: ProxyKind, path: Path) -> Result<Self> {
        let [other_port] = free_ports()?;
        let setup = Setup {
            // With such a limit there is always a leader.
            per_caller: (path == Path::Leader).then_some(MAX_IN_FLIGHT),
            peer_port: (path == Path::PeerPort).then_some(other_port),
            ..Setup::default()
        };
        // The activator chooses any broker that is ready, and that should be the owner.
        let replicas = if path == Path::Activator { (1, 1) } else { (2, 0) };
        let set = Replicas::start_with(testbed, kind, replicas, setup).await?;
        let first_leads = metric(set.serving[0].admin_port, "broker_max_inflight_requests").await?
            == f64::from(MAX_IN_FLIGHT);
        let owner = &set.serving[usize::from(first_leads)];
        let body =
            follow_up_to_new_context(&mut callers::connect(owner, Protocol::Http1).await?).await?;
        let port = match path {
            Path::Local | Path::NewConnection | Path::Leader => owner.plain_port,
            Path::Forwarded => set.serving[1].plain_port,
            Path::Activator | Path::PeerPort => other_port,
        };
        let activator = (path == Path::Activator).then(|| start_activator(testbed, &set, port));
        let call = async || callers::connect_plain(port).await?.post(CALL_PATH, body.clone()).await;
        let activator = activator.transpose()?;
        until("the path carries a call", async || call().await.is_ok()).await?;
        Ok(Self { path, set, activator, port, body })
    }

    async fn cpu_per_call(&self, testbed: &Testbed, bytes: usize, calls: usize) -> Result<f64> {
        let body = agent::grown(&self.body, bytes).context("the body has no text")?;
        let (port, reconnects) = (Some(self.port), self.path == Path::NewConnection);
        let load = Load { body, calls, port, reconnects, ..Load::on(Binding::JsonRpc) };
        let mut processes = self.set.broker_processes();
        processes.extend(&self.activator);
        load.cpu_per_call(testbed, &self.set.serving[0], &processes).await
    }
}

fn start_activator(testbed: &Testbed, set: &Replicas, port: u16) -> Result<Process> {
    let flags = [set.membership_flags.clone(), vec![format!("--listen=127.0.0.1:{port}")]].concat();
    let agent = json!({"flags": flags, "variables": {}, "wakeSeconds": 60});
    let mut activator = pinned(PROXY_CORE, testbed.binary(set.serving[0].kind));
    activator.args(["activator", "--log-level=error", "--admin-listen=127.0.0.1:0"]);
    Process::spawn(activator.arg(format!("--agent={agent}")))
}
