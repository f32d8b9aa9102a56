//! One replica: an agent's process, and a broker in front of it.

use std::{cell::Cell, fs, net::SocketAddr, path::Path, process::Command, rc::Rc, time::Duration};

use anyhow::Result;
use kynomesh_api::{AgentDeploy, AgentDeploySpec, ProcessExit, names};
use kynomesh_proto::sdk::TOPOLOGY_FILE;
use kynomesh_trust::CA_FILE;
use tokio::time::sleep;
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};
use tracing::info;

use crate::{
    exits::{Exits, crash_saver},
    ports::ReservedPort,
    process::Process,
    program::{Program, ReplicaSettings, broker_variables},
    relay::{Endpoint, TcpRelay},
    run_dir::RunDir,
};

const PROBE_PERIOD: Duration = Duration::from_secs(2);
const PROBE_PERIOD_WHILE_UNREADY: Duration = Duration::from_millis(100);
/// Failed probes in a row that take a replica out of service.
const FAILURE_THRESHOLD: usize = 3;
/// How long an agent has to exit after the drain, and a broker after its own deadline.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);

/// What an agent's replicas are started from.
#[derive(Clone)]
pub(crate) struct ReplicaSpec {
    /// With the values of Secrets and ConfigMaps in its variables.
    pub(crate) deploy: AgentDeploy,
    /// Each new version has a higher number.
    pub(crate) version: u32,
}

impl ReplicaSpec {
    /// Whether a replica of `other` would be started in the same way.
    pub(crate) fn starts_like(&self, other: &AgentDeploy) -> bool {
        let [own, other] = [&self.deploy.spec, &other.spec].map(|spec| {
            let AgentDeploySpec { agent, topology, journal, .. } = spec;
            let flags = [agent.broker_flags(true), spec.security_flags("")];
            (&agent.container, &agent.broker_container, flags, topology, journal, spec.max_hops())
        });
        own == other
    }
}

/// A running replica. Dropping it has it retire and then drain. Meanwhile it gets connections only
/// if no other replica is ready.
pub(crate) struct Replica {
    pub(crate) name: String,
    pub(crate) version: u32,
    /// Whether its version has yet to be let through.
    pub(crate) is_on_trial: bool,
    pub(crate) endpoint: Rc<Endpoint>,
    /// Cancelled when its processes have ended for good.
    pub(crate) gone: CancellationToken,
    history: Rc<History>,
    relay: TcpRelay,
    stop: CancellationToken,
    _retire: DropGuard,
}

#[derive(Default)]
struct History {
    exits: Exits,
    has_been_ready: Cell<bool>,
}

struct Addresses {
    http: SocketAddr,
    grpc: SocketAddr,
    broker: SocketAddr,
    admin: SocketAddr,
    siblings: SocketAddr,
}

impl Replica {
    /// `stop` has it drain at once, with no wait for its conversations.
    pub(crate) fn start(
        name: &str,
        spec: &ReplicaSpec,
        relay: &TcpRelay,
        run_dir: &Rc<RunDir>,
        running: &TaskTracker,
        stop: &CancellationToken,
    ) -> Result<Self> {
        let (mut deploy, mut ports) = (spec.deploy.clone(), Vec::new());
        let mut reserve = || ReservedPort::any().map(|port| ports.push_mut(port).address);
        let at = Addresses {
            http: reserve()?,
            grpc: reserve()?,
            broker: reserve()?,
            admin: reserve()?,
            siblings: reserve()?,
        };
        let directory = run_dir.backend.run.join("replicas").join(name);
        let calls_through_broker = deploy.spec.calls_through_broker();
        let topology = deploy.spec.topology.get_or_insert_default();
        let peer_flags = match calls_through_broker {
            true => topology.route_through_broker(|| reserve().map(|at| at.port()))?,
            false => Vec::new(),
        };
        let authority = run_dir.serving_dir().join(CA_FILE);
        kynomesh_init_peers::prepare(&directory, topology, Some(&authority))?;

        let topology_file = directory.join(TOPOLOGY_FILE).display().to_string();
        let settings =
            ReplicaSettings { port: at.http.port(), grpc_port: at.grpc.port(), topology_file };
        let mut agent =
            Program::of(&deploy, settings)?.command(&run_dir.kynomesh, run_dir.logging.clone());
        // The Kynomesh SDK listens on Unix sockets when it sees `POD_NAME`, so unset it.
        agent.env_remove("POD_NAME");
        let save_crash = |container| {
            let (run, version) = (&run_dir.backend.run, spec.version.to_string());
            crash_saver(run, &deploy.spec.agent.name, name, version, container)
        };
        let agent = Process::new(name.to_owned(), agent, &run_dir.cleanup)
            .reporting_crashes(save_crash(names::AGENT_CONTAINER));
        let mut broker = broker(name, spec, &at, &directory, run_dir)?;
        broker.args(peer_flags);
        let (stop, retire) = (stop.child_token(), CancellationToken::new());
        let broker = Process::new(format!("{name} broker"), broker, &run_dir.cleanup)
            .reporting_crashes(save_crash(names::BROKER_CONTAINER))
            .retiring_on(retire.clone())
            .resuming_with("--retire");
        let hold = Duration::from_secs(deploy.spec.agent.hold_seconds(true).into());
        let grace = Duration::from_secs(deploy.spec.agent.pod.grace_seconds().into());

        let (endpoint, history) = (relay.add(at.broker), Rc::new(History::default()));
        let gone = CancellationToken::new();
        let replica = Self {
            name: name.to_owned(),
            version: spec.version,
            is_on_trial: false,
            endpoint: endpoint.clone(),
            gone: gone.clone(),
            history: history.clone(),
            relay: relay.clone(),
            stop: stop.clone(),
            _retire: retire.clone().drop_guard(),
        };
        let (name, relay, run_dir) = (name.to_owned(), relay.clone(), run_dir.clone());
        running.spawn_local(async move {
            let on_exit = |container, code| {
                relay.set_ready(&endpoint, false);
                history.exits.record(&name, container, code);
            };
            // Python agents cut their streams on SIGTERM, so the agent gets it only after the
            // broker has drained.
            let drained = CancellationToken::new();
            let brokering = async {
                let on_exit = |code| {
                    on_exit(names::BROKER_CONTAINER, code);
                    // It has no work to finish, and its broker may be unable to start.
                    if retire.is_cancelled() && !history.has_been_ready.get() {
                        stop.cancel();
                    }
                };
                broker.supervise(stop.clone(), grace + EXIT_TIMEOUT, on_exit).await;
                drained.cancel();
            };
            let serving = agent.supervise(drained.clone(), EXIT_TIMEOUT, |code| {
                on_exit(names::AGENT_CONTAINER, code)
            });
            let probing = async {
                let probes = probe(&name, at.admin, &endpoint, &history, &relay, &run_dir);
                retire.run_until_cancelled(probes).await;
                relay.set_ready(&endpoint, false);
                // A broker that has outlasted all its time is stuck.
                drained.run_until_cancelled(sleep(hold + grace)).await;
                stop.cancel();
            };
            tokio::join!(brokering, serving, probing);
            relay.remove(&endpoint);
            gone.cancel();
            drop(ports);
            let _ = fs::remove_dir_all(directory);
            info!(replica = name, "has drained and gone");
        });
        Ok(replica)
    }

    /// Has it drain at once, with no wait for its conversations.
    pub(crate) fn stop(self) {
        self.stop.cancel();
    }

    pub(crate) fn has_been_ready(&self) -> bool {
        self.history.has_been_ready.get()
    }

    pub(crate) fn exits(&self) -> Vec<ProcessExit> {
        self.history.exits.all()
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.relay.set_ready(&self.endpoint, false);
    }
}

fn broker(
    name: &str,
    spec: &ReplicaSpec,
    at: &Addresses,
    directory: &Path,
    run_dir: &RunDir,
) -> Result<Command> {
    let (agent, mut command) = (&spec.deploy.spec.agent, run_dir.command("broker"));
    command
        .envs(broker_variables(&spec.deploy)?)
        .envs(run_dir.journal_variables(&spec.deploy.spec))
        .envs(spec.deploy.spec.max_hops_variable());
    command
        .args(run_dir.broker_flags(&spec.deploy.spec))
        .arg(format!("--agent=http://{}", at.http));
    // As in a pod, an agent that declares only its HTTP port serves gRPC where its card says.
    if agent.container.port(names::A2A_PORT).is_none()
        || agent.container.port(names::A2A_GRPC_PORT).is_some()
    {
        command.arg(format!("--agent-grpc=http://{}", at.grpc)).arg("--agent-grpc-is-optional");
    }
    command.args([format!("--listen={}", at.broker), format!("--admin-listen={}", at.admin)]);
    command.arg(format!("--sibling-listen={}", at.siblings));
    command.args([format!("--replica-name={name}"), format!("--replica-version={}", spec.version)]);
    // Relative, since a socket's path can be no longer than about a hundred bytes.
    command.current_dir(directory).arg("--control-socket=control.sock");
    Ok(command)
}

async fn probe(
    name: &str,
    admin: SocketAddr,
    endpoint: &Endpoint,
    history: &History,
    relay: &TcpRelay,
    run_dir: &RunDir,
) {
    let mut failures = 0;
    loop {
        failures = if run_dir.is_ready(admin).await { 0 } else { failures + 1 };
        let was_ready = endpoint.is_ready();
        if failures == 0 && !was_ready {
            info!(replica = name, "is ready");
            history.has_been_ready.set(true);
            history.exits.record_recovery();
        }
        relay.set_ready(endpoint, failures == 0 || was_ready && failures < FAILURE_THRESHOLD);
        sleep(if endpoint.is_ready() { PROBE_PERIOD } else { PROBE_PERIOD_WHILE_UNREADY }).await;
    }
}
