//! One replica: an agent's process, and a broker in front of it.

use std::{fs, net::SocketAddr, path::Path, process::Command, rc::Rc, time::Duration};

use anyhow::Result;
use kynomesh_api::{Agent, AgentDeploy, names};
use kynomesh_proto::{
    sdk::TOPOLOGY_FILE,
    trust::{CA_FILE, CERT_FILE, KEY_FILE},
};
use tokio::time::sleep;
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};
use tracing::info;

use super::{
    front::{Backend, Front},
    ports,
    process::Process,
    program::{Place, Program},
    site::Site,
};

const PROBE_PERIOD: Duration = Duration::from_secs(2);
const PROBE_PERIOD_WHILE_UNREADY: Duration = Duration::from_millis(100);
/// Failed probes in a row that take a replica out of service.
const FAILURES: usize = 3;
/// For an agent that has been drained to exit, and for a broker past its own deadline.
const EXIT_TIME: Duration = Duration::from_secs(10);

/// Dropping it starts its drain. Meanwhile it gets connections only if no other replica can.
pub(super) struct Replica {
    pub(super) name: String,
    pub(super) backend: Rc<Backend>,
    front: Front,
    _stop: DropGuard,
}

struct Addresses {
    http: SocketAddr,
    grpc: SocketAddr,
    broker: SocketAddr,
    admin: SocketAddr,
    siblings: SocketAddr,
}

impl Replica {
    pub(super) fn start(
        name: &str,
        deploy: &AgentDeploy,
        front: &Front,
        site: &Rc<Site>,
        running: &TaskTracker,
    ) -> Result<Self> {
        let free = ports::free;
        let at = Addresses {
            http: free()?,
            grpc: free()?,
            broker: free()?,
            admin: free()?,
            siblings: free()?,
        };
        let directory = site.fleet.run.join("replicas").join(name);
        let topology = deploy.spec.topology.clone().unwrap_or_default();
        kynomesh_init_peers::prepare(&directory, &topology, Some(&site.serving().join(CA_FILE)))?;

        let topology_file = directory.join(TOPOLOGY_FILE).display().to_string();
        let place = Place { port: at.http.port(), grpc_port: at.grpc.port(), topology_file };
        let mut agent =
            Program::of(deploy, place).command(&site.kynomesh, site.logging.variables());
        // The SDK would take itself to be in a pod.
        agent.env_remove("POD_NAME");
        let agent = Process::new(name.to_owned(), agent, &site.janitor);
        let broker = broker(name, &deploy.spec.agent, &at, &directory, site);
        let broker = Process::new(format!("{name} broker"), broker, &site.janitor);
        let grace = Duration::from_secs(deploy.spec.agent.pod.grace_seconds().into());

        let (stop, backend) = (CancellationToken::new(), front.add(at.broker));
        let replica = Self {
            name: name.to_owned(),
            backend: backend.clone(),
            front: front.clone(),
            _stop: stop.clone().drop_guard(),
        };
        let (name, front, site) = (name.to_owned(), front.clone(), site.clone());
        running.spawn_local(async move {
            let unready = || front.set_ready(&backend, false);
            // Python agents cut their streams on SIGTERM, so theirs comes after the drain.
            let drained = CancellationToken::new();
            let brokering = async {
                broker.keep_running(stop.clone(), grace + EXIT_TIME, unready).await;
                drained.cancel();
            };
            let serving = agent.keep_running(drained.clone(), EXIT_TIME, unready);
            let probing = async {
                stop.run_until_cancelled(probe(&name, at.admin, &backend, &front, &site)).await;
                unready();
            };
            tokio::join!(brokering, serving, probing);
            front.remove(&backend);
            let _ = fs::remove_dir_all(directory);
            info!(replica = name, "has drained and gone");
        });
        Ok(replica)
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.front.set_ready(&self.backend, false);
    }
}

fn broker(name: &str, agent: &Agent, at: &Addresses, directory: &Path, site: &Site) -> Command {
    let mut command = site.command("broker");
    let variables =
        agent.broker_container.iter().flat_map(|container| container.env.iter().flatten());
    command.envs(variables.filter_map(|it| Some((&it.name, it.value.as_ref()?))));
    command.args(agent.broker_flags(true)).arg(format!("--agent=http://{}", at.http));
    // As in a pod, an agent that declares only its HTTP port serves gRPC where its card says.
    if agent.container.port(names::A2A_PORT).is_none()
        || agent.container.port(names::A2A_GRPC_PORT).is_some()
    {
        command.arg(format!("--agent-grpc=http://{}", at.grpc));
    }
    command.args([format!("--listen={}", at.broker), format!("--admin-listen={}", at.admin)]);
    command.arg(format!("--sibling-listen={}", at.siblings));
    command.args(["--agent-name", &agent.name, "--replica-name", name]);
    command
        .arg(format!("--daemon={}", site.daemon))
        .arg("--identity-dir")
        .arg(site.identity(&agent.name));
    command.arg("--tls-cert").arg(site.serving().join(CERT_FILE));
    command.arg("--tls-key").arg(site.serving().join(KEY_FILE));
    // Relative, since a socket's path can be no longer than about a hundred bytes.
    command.current_dir(directory).arg("--control-socket=control.sock");
    command
}

async fn probe(name: &str, admin: SocketAddr, backend: &Backend, front: &Front, site: &Site) {
    let mut failures = 0;
    loop {
        failures = if site.is_ready(admin).await { 0 } else { failures + 1 };
        let was_ready = backend.is_ready();
        if failures == 0 && !was_ready {
            info!(replica = name, "is ready");
        }
        front.set_ready(backend, failures == 0 || was_ready && failures < FAILURES);
        sleep(if backend.is_ready() { PROBE_PERIOD } else { PROBE_PERIOD_WHILE_UNREADY }).await;
    }
}
