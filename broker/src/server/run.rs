//! The broker as a process: it binds its ports, serves, drains and returns.
//!
//! This thread accepts connections and answers the admin port, so probes work under any load.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use futures::future::OptionFuture;
use tokio::{sync::Semaphore, task, time::sleep};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{
    admin::serve_admin,
    signals::Signals,
    start_error::StartError,
    state::BrokerState,
    workers::{self, Port, Workers},
};
use crate::{
    config::{Config, Security, limits},
    drain::{self, ControlSocket, SavedRetirement},
    net::{self, Brokers, Listener, PortConfig},
    tasks::TaskCallers,
    telemetry::Traces,
};

/// How often a drain checks whether the tasks have ended.
const TASKS_PERIOD: Duration = Duration::from_millis(50);

/// Runs a broker on this thread until SIGTERM, SIGINT or SIGUSR1 has come and the drain is over.
pub fn run(config: Config) -> Result<(), StartError> {
    let runtime = workers::runtime()?;
    let traces = {
        let _entered = runtime.enter();
        Traces::from_variables(&config)
    };
    runtime.block_on(serve(config, traces))
}

async fn serve(mut config: Config, traces: Option<Traces>) -> Result<(), StartError> {
    let mut signals = Signals::new()?;
    let deadline = drain::deadline(config.grace);
    if !config.propagation.is_zero() && config.propagation >= deadline {
        return Err(StartError::Propagation(deadline));
    }
    let tls = net::tls_config(&config.frontend)?;
    config.membership.as_ref().map(|it| it.identity.client()).transpose()?;
    let connections = net::connection_limit();
    let descriptors = Arc::new(Semaphore::new(2 * connections));
    let traffic = bind("--listen", &mut Arc::make_mut(&mut config.frontend).listen, connections)?
        .with_descriptor_budget(&descriptors);
    let admin = bind("--admin-listen", &mut config.admin_listen, limits::ADMIN_CONNECTIONS)?;
    let siblings = config
        .membership
        .as_mut()
        .map(|it| bind("--sibling-listen", &mut it.sibling_listen, connections));
    let siblings = siblings.transpose()?.map(|it| it.with_descriptor_budget(&descriptors));
    if let Some(own) =
        config.agent_grpc.iter().chain([&config.agent]).find(|agent| config.is_own_address(agent))
    {
        return Err(StartError::Loop(own.clone()));
    }
    let control = bind_control(&config)?;

    let is_restart = control.as_ref().is_some_and(|socket| socket.was_left_behind);
    let peer_ports = Arc::make_mut(&mut config.frontend).security.peer_ports.iter_mut();
    let peers = peer_ports.map(|peer| {
        Ok(bind("--peer-port", &mut peer.listen, connections)?.with_descriptor_budget(&descriptors))
    });
    let peers: Vec<_> = peers.collect::<Result<_, StartError>>()?;
    let task_callers = open_task_callers(&config.frontend.security, control.as_ref())?;
    let state = BrokerState::start(config, descriptors, traces, task_callers, is_restart)?;
    let BrokerState { config, drain, set, .. } = &*state;
    let saved_retirement = resume_retirement(&state, control.as_ref());
    let port = PortConfig {
        tls,
        require_tls: config.frontend.require_tls,
        closing: drain.closing.clone(),
        brokers: Brokers::None,
        on_fault: state.fault_listener(),
    };
    let traffic = traffic.reporting_to(&port.on_fault);
    let siblings = siblings.map(|it| it.reporting_to(&port.on_fault));
    let workers = Workers::start(&state, &port)?;
    info!(
        listen = %config.frontend.listen,
        admin = %config.admin_listen,
        siblings = config.membership.as_ref().map(|it| it.sibling_listen.to_string()),
        control = control.as_ref().map(|socket| socket.path.display().to_string()),
        max_connections = connections,
        "listening",
    );
    task::spawn_local(serve_admin(admin, port, state.clone()));
    for (index, listener) in peers.into_iter().enumerate() {
        task::spawn_local(serve_peer_port(listener, index, workers.clone()));
    }
    let connections_closed =
        task::spawn_local(serve_traffic(traffic, siblings, workers.clone(), state.clone()));

    let force_deadline = CancellationToken::new();
    let draining = async {
        let saving = OptionFuture::from(saved_retirement.as_ref().map(|it| it.keep(drain)));
        tokio::join!(biased; saving, retire_and_drain(&state, connections_closed, &force_deadline));
    };
    let stopped = signals.stop(drain, &force_deadline);
    match &control {
        Some(control) => tokio::join!(draining, control.serve(drain, stopped)),
        None => tokio::join!(draining, stopped),
    };
    state.task_callers.iter().for_each(|it| it.save());
    if let Some(traces) = &state.traces {
        traces.flush().await;
    }
    if let Some(set) = set {
        set.retirement.report_end().await;
    }
    Ok(())
}

/// Goes on from where a broker was killed. Call it before anything is served or reported.
fn resume_retirement(
    state: &BrokerState,
    control: Option<&ControlSocket>,
) -> Option<SavedRetirement> {
    let (set, membership) = state.set.as_ref().zip(state.config.membership.as_ref())?;
    let saved = SavedRetirement::open(control?, membership.hold + state.config.grace);
    if let Some(elapsed) = saved.elapsed {
        set.retirement.resume(elapsed);
    }
    if saved.elapsed.is_some() || membership.retires_at_once {
        state.drain.leave();
    }
    Some(saved)
}

/// Waits until the replica is told to go, and sees that through.
async fn retire_and_drain(
    state: &BrokerState,
    connections_closed: impl Future,
    force_deadline: &CancellationToken,
) {
    let BrokerState { config, drain, metrics, discovery, set, .. } = state;
    drain.retiring.cancelled().await;
    let mut propagation = config.propagation;
    if let Some(set) = set.as_ref().filter(|it| it.member.has_own_store()) {
        let retired =
            drain.started.run_until_cancelled(set.retirement.retire(discovery, propagation));
        propagation = retired.await.unwrap_or(propagation);
    }
    drain.started.cancel();
    let recorded = async {
        connections_closed.await;
        drain.deadline.run_until_cancelled(settle_journal(state)).await;
    };
    let draining = drain.run(
        (propagation, config.grace),
        wait_while(|| state.background_tasks() > 0),
        recorded,
        force_deadline.cancelled(),
        || metrics.inflight() + state.background_tasks() as u64,
    );
    draining.await;
    if let Some(journal) = state.journal() {
        // The agent of a broker that runs alone may well run on.
        journal.close(set.is_some()).await;
    }
    if let Some(set) = set {
        set.retirement.end();
    }
}

/// Returns when the journal has all of this replica's tasks, or has gone with its set.
async fn settle_journal(state: &BrokerState) {
    match (state.journal(), &state.set) {
        (Some(journal), Some(set)) => tokio::select! {
            () = journal.settle() => {}
            () = set.retirement.until_set_has_gone() => {}
        },
        (Some(journal), None) => journal.settle().await,
        (None, _) => {}
    }
}

/// Updates `address` with the port that the system chose, if that was 0.
pub(super) fn bind(
    flag: &'static str,
    address: &mut SocketAddr,
    connections: usize,
) -> Result<Listener, StartError> {
    let listener = Listener::bind(*address, connections);
    let listener =
        listener.map_err(|cause| StartError::Listen { flag, address: *address, cause })?;
    *address = listener.address()?;
    Ok(listener)
}

/// A broker on a read-only file system can do without the socket, unless it was asked for.
fn bind_control(config: &Config) -> Result<Option<ControlSocket>, StartError> {
    match &config.control_socket {
        Some(path) => match ControlSocket::bind(path.clone()) {
            Ok(socket) => Ok(Some(socket)),
            Err(cause) => Err(StartError::ControlSocket(path.clone(), cause)),
        },
        None => Ok(ControlSocket::bind_default(config.frontend.listen)
            .inspect_err(
                |cause| warn!(%cause, "only a signal can drain this broker; set --control-socket"),
            )
            .ok()),
    }
}

fn open_task_callers(
    security: &Security,
    control: Option<&ControlSocket>,
) -> Result<Option<TaskCallers>, StartError> {
    if !security.isolate_tasks {
        return Ok(None);
    }
    let beside_socket = || Some(control?.path.with_added_extension("owners"));
    let path =
        security.owners_file.clone().or_else(beside_socket).ok_or(StartError::NoOwnersFile)?;
    TaskCallers::open(path.clone()).map(Some).map_err(|cause| StartError::OwnersFile(path, cause))
}

/// Runs for the life of the broker, since the agent may need a peer until its last call has ended.
async fn serve_peer_port(listener: Listener, index: usize, workers: Workers) {
    listener.run(&CancellationToken::new(), |it| workers.serve(Port::Peer(index), it)).await;
}

/// Returns when a drain has left no connection. Siblings are served to the last, since a task's
/// caller may come through any of them.
async fn serve_traffic(
    callers: Listener,
    siblings: Option<Listener>,
    workers: Workers,
    state: Arc<BrokerState>,
) {
    let drain = &state.drain;
    let for_callers = async {
        callers.run(&drain.closing, |connection| workers.serve(Port::Callers, connection)).await;
        let load = || state.work.as_ref().map_or(0, |it| it.meter.load_with_waiting());
        wait_while(|| state.background_tasks() > 0 || load() > 0).await;
        if let Some(set) = &state.set {
            set.retirement.announce_leaving().await;
        }
        drain.closing_siblings.cancel();
    };
    let for_siblings = async {
        if let Some(siblings) = siblings {
            siblings.run(&drain.closing_siblings, |it| workers.serve(Port::Siblings, it)).await;
        }
    };
    tokio::join!(for_callers, for_siblings);
}

async fn wait_while(has_tasks: impl Fn() -> bool) {
    while has_tasks() {
        sleep(TASKS_PERIOD).await;
    }
}
