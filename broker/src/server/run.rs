//! The broker as a process: it binds its ports, serves, drains and returns.
//!
//! This thread accepts connections and answers the admin port, so probes work under any load.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::Semaphore,
    task,
    time::sleep,
};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{
    admin::serve_admin,
    start_error::StartError,
    state::BrokerState,
    workers::{self, Port, Workers},
};
use crate::{
    config::{Config, Options, limits},
    drain::{self, ControlSocket},
    net::{self, Listener, PortConfig},
    replicas::{LAST_REPORT_TIME, Replica},
    telemetry::Traces,
};

/// How often a drain checks whether the tasks have ended.
const TASKS_PERIOD: Duration = Duration::from_millis(50);

/// Runs a broker on this thread until SIGTERM or SIGINT has come and the drain is over.
pub fn run(config: Config) -> Result<(), StartError> {
    run_with(config, Options::default())
}

/// The same as [`run`], with further settings.
pub fn run_with(config: Config, options: Options) -> Result<(), StartError> {
    let runtime = workers::runtime()?;
    let traces = {
        let _entered = runtime.enter();
        Traces::from_variables(&config)
    };
    runtime.block_on(serve(config, options, traces))
}

async fn serve(
    mut config: Config,
    options: Options,
    traces: Option<Traces>,
) -> Result<(), StartError> {
    let mut signals = Signals::new()?;
    let deadline = drain::deadline(config.grace);
    if !config.propagation.is_zero() && config.propagation >= deadline {
        return Err(StartError::Propagation(deadline));
    }
    let tls = net::tls_acceptor(&config)?;
    config.membership.as_ref().map(|it| it.identity.client()).transpose()?;
    let connections = net::connection_limit();
    let descriptors = Arc::new(Semaphore::new(2 * connections));
    let traffic =
        bind("--listen", &mut config.listen, connections)?.with_descriptor_budget(&descriptors);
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

    let state = BrokerState::start(config, options, descriptors, traces)?;
    let BrokerState { config, drain, metrics, replica, .. } = &*state;
    let port = PortConfig {
        tls,
        require_tls: config.require_tls,
        closing: drain.closing.clone(),
        siblings_of: None,
        on_fault: state.fault_listener(),
    };
    let traffic = traffic.reporting_to(&port.on_fault);
    let siblings = siblings.map(|it| it.reporting_to(&port.on_fault));
    let workers = Workers::start(&state, &port)?;
    info!(
        listen = %config.listen,
        admin = %config.admin_listen,
        siblings = config.membership.as_ref().map(|it| it.sibling_listen.to_string()),
        control = control.as_ref().map(|socket| socket.path.display().to_string()),
        max_connections = connections,
        "listening",
    );
    task::spawn_local(serve_admin(admin, port, state.clone()));
    let connections_closed =
        task::spawn_local(serve_traffic(traffic, siblings, workers.clone(), state.clone()));

    let (force_deadline, replica) = (CancellationToken::new(), replica.as_deref());
    let draining = drain.run(
        (config.propagation, config.grace),
        wait_while(replica, |it| it.background.count() > 0),
        connections_closed,
        force_deadline.cancelled(),
        || metrics.inflight() + replica.map_or(0, |it| it.background.count() as u64),
    );
    // After `kynomesh drain` the broker lives on until its signal, or the hook would be killed.
    let stopped = async {
        signals.any().await;
        drain.started.cancel();
        tokio::select! {
            _ = drain.finished.wait() => {}
            _ = signals.interrupt.recv() => force_deadline.cancel(),
        }
        drain.finished.wait().await;
    };
    match &control {
        Some(control) => tokio::join!(draining, control.serve(drain, stopped)),
        None => tokio::join!(draining, stopped),
    };
    if let Some(traces) = &state.traces {
        traces.flush().await;
    }
    // No scrape would come in time, so the daemon counts drains that were cut.
    if replica.is_some() && drain.cut_requests() > 0 {
        sleep(LAST_REPORT_TIME).await;
    }
    Ok(())
}

/// Updates `address` with the port that the system chose, if that was 0.
fn bind(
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
        None => Ok(ControlSocket::bind_default(config.listen)
            .inspect_err(
                |cause| warn!(%cause, "only a signal can drain this broker; set --control-socket"),
            )
            .ok()),
    }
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
        wait_while(state.replica.as_deref(), |it| it.background.count() > 0 || it.meter.load() > 0)
            .await;
        drain.closing_siblings.cancel();
    };
    let for_siblings = async {
        if let Some(siblings) = siblings {
            siblings
                .run(&drain.closing_siblings, |connection| {
                    workers.serve(Port::Siblings, connection)
                })
                .await;
        }
    };
    tokio::join!(for_callers, for_siblings);
}

/// A broker that runs alone knows of no tasks, and so does not wait.
async fn wait_while(replica: Option<&Replica>, has_tasks: impl Fn(&Replica) -> bool) {
    while replica.is_some_and(&has_tasks) {
        sleep(TASKS_PERIOD).await;
    }
}

struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    fn new() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    async fn any(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
