//! The broker as a process: it binds its ports, serves, drains and returns.
//!
//! This thread accepts connections and answers the admin port, so probes work under any load.

use std::{io, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use kynomesh_proto::trust::IdentityError;
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::Semaphore,
    task,
    time::sleep,
};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::{
    AgentAddress, Config, TlsError, admin,
    admission::Cap,
    control::ControlSocket,
    discovery::{Discovery, Follower},
    drain::{self, Drain},
    limits,
    listener::{self, Accepted, Door, Listener},
    metrics::Metrics,
    record::Traces,
    set::{LAST_REPORT_TIME, Set, report},
    worker::{self, Workers},
};

/// How often a drain looks whether the tasks are over.
const TASKS_PERIOD: Duration = Duration::from_millis(50);

/// Why a broker did not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// A port could not be bound.
    #[error("cannot listen on {address}: {cause}; choose another address with {flag}")]
    Listen {
        /// The flag that sets the address.
        flag: &'static str,
        /// The address.
        address: SocketAddr,
        /// What the system said.
        cause: io::Error,
    },
    /// The control socket could not be bound.
    #[error("cannot make the socket {}: {}; choose another path with --control-socket", .0.display(), .1)]
    ControlSocket(PathBuf, io::Error),
    /// The certificate or its key is unusable.
    #[error(transparent)]
    Tls(#[from] TlsError),
    /// The certificate for the daemon is unusable.
    #[error(transparent)]
    Identity(#[from] IdentityError),
    /// The broker would call itself.
    #[error(
        "the agent's address {0} is the broker's own; give the port on which the agent listens"
    )]
    Loop(AgentAddress),
    /// A drain would have no time for its calls.
    #[error(
        "--propagation-seconds must end before the drain's deadline at {0:?}; lower it, or raise --grace-seconds"
    )]
    Propagation(Duration),
    /// The `OTEL_*` variables cannot be followed.
    #[error("cannot export traces: {0}; check the OTEL_* variables")]
    Traces(tower::BoxError),
    /// The system refused a thread, a descriptor or a signal handler.
    #[error("cannot start: {0}")]
    System(#[from] io::Error),
}

/// What all threads share.
pub(crate) struct Shared {
    pub(crate) config: Config,
    pub(crate) cap: Option<Cap>,
    /// A permit for each byte that calls hold back while they wait for more.
    pub(crate) read_ahead: Semaphore,
    /// A permit for each connection from a caller, and each HTTP/1.1 connection to the agent.
    pub(crate) descriptors: Arc<Semaphore>,
    pub(crate) discovery: Discovery,
    pub(crate) drain: Drain,
    pub(crate) metrics: Metrics,
    pub(crate) traces: Option<Traces>,
    pub(crate) set: Option<Arc<Set>>,
    /// A permit for each byte of the bodies that are held for their ids.
    pub(crate) routing_budget: Arc<Semaphore>,
    /// A permit for each search for an owner.
    pub(crate) lookups: Semaphore,
}

impl Shared {
    pub(crate) fn new(
        config: Config,
        descriptors: Arc<Semaphore>,
        traces: Option<Traces>,
    ) -> io::Result<(Arc<Self>, Follower)> {
        let (discovery, follower) = Discovery::new(&config);
        let shared = Self {
            cap: (config.max_in_flight.is_some() || config.membership.is_some())
                .then(|| Cap::new(config.max_in_flight)),
            read_ahead: Semaphore::new(limits::READ_AHEAD_BUDGET),
            descriptors,
            discovery,
            drain: Drain::default(),
            metrics: Metrics::new().map_err(io::Error::other)?,
            set: config.membership.clone().map(Set::new),
            routing_budget: Semaphore::new(limits::ROUTING_BUDGET).into(),
            lookups: Semaphore::new(limits::LOOKUPS),
            traces,
            config,
        };
        Ok((Arc::new(shared), follower))
    }

    pub(crate) fn takes_work(&self) -> bool {
        self.discovery.is_healthy() && !self.drain.started.is_cancelled()
    }

    /// Waits until no task runs on after its request, and if `or_within` none within one either.
    async fn tasks_over(&self, or_within: bool) {
        while self
            .set
            .as_ref()
            .is_some_and(|set| set.tasks.background() > 0 || or_within && set.meter.load() > 0)
        {
            sleep(TASKS_PERIOD).await;
        }
    }
}

/// Runs a broker on this thread until SIGTERM or SIGINT has come and the drain is over.
pub fn run(config: Config) -> Result<(), StartError> {
    let runtime = worker::runtime()?;
    let traces = {
        let _entered = runtime.enter();
        Traces::from_variables(&config).map_err(StartError::Traces)?
    };
    runtime.block_on(serve(config, traces))
}

async fn serve(mut config: Config, traces: Option<Traces>) -> Result<(), StartError> {
    let mut signals = Signals::new()?;
    let deadline = drain::deadline(config.grace);
    if !config.propagation.is_zero() && config.propagation >= deadline {
        return Err(StartError::Propagation(deadline));
    }
    let tls = listener::tls_acceptor(&config)?;
    config.membership.as_ref().map(|it| it.identity.client()).transpose()?;
    let connections = listener::connection_limit();
    let descriptors = Arc::new(Semaphore::new(2 * connections));
    let traffic = bind("--listen", &mut config.listen, connections)?.within(&descriptors);
    let admin = bind("--admin-listen", &mut config.admin_listen, limits::ADMIN_CONNECTIONS)?;
    let siblings = config
        .membership
        .as_mut()
        .map(|it| bind("--sibling-listen", &mut it.sibling_listen, connections));
    let siblings = siblings.transpose()?.map(|it| it.within(&descriptors));
    if let Some(own) =
        config.agent_grpc.iter().chain([&config.agent]).find(|agent| config.is_own(agent))
    {
        return Err(StartError::Loop(own.clone()));
    }
    let control = bind_control(&config)?;

    let (shared, follower) = Shared::new(config, descriptors, traces)?;
    let Shared { config, drain, metrics, .. } = &*shared;
    let door = Door {
        tls,
        require_tls: config.require_tls,
        closing: drain.closing.clone(),
        siblings_of: None,
    };
    let workers = Workers::start(&shared, &door)?;
    info!(
        listen = %config.listen,
        admin = %config.admin_listen,
        siblings = config.membership.as_ref().map(|it| it.sibling_listen.to_string()),
        control = control.as_ref().map(|socket| socket.path.display().to_string()),
        max_connections = connections,
        "listening",
    );
    task::spawn_local(follower.run(shared.clone()));
    if let Some(set) = shared.set.clone() {
        task::spawn_local(report(shared.clone(), set));
    }
    task::spawn_local(serve_admin(admin, door, shared.clone()));
    let emptied =
        task::spawn_local(serve_traffic(traffic, siblings, workers.clone(), shared.clone()));

    let hurry = CancellationToken::new();
    let draining = drain.run(
        (config.propagation, config.grace),
        shared.tasks_over(false),
        emptied,
        hurry.cancelled(),
        || metrics.inflight() + shared.set.as_ref().map_or(0, |set| set.tasks.background() as u64),
    );
    // After `kynomesh drain` the broker lives on until its signal, or the hook would be killed.
    let stopped = async {
        signals.any().await;
        drain.started.cancel();
        tokio::select! {
            _ = drain.over.wait() => {}
            _ = signals.interrupt.recv() => hurry.cancel(),
        }
        drain.over.wait().await;
    };
    match &control {
        Some(control) => tokio::join!(draining, control.serve(drain, stopped)),
        None => tokio::join!(draining, stopped),
    };
    if let Some(traces) = &shared.traces {
        traces.flush().await;
    }
    // No scrape would come in time, so the daemon counts drains that were cut.
    if shared.set.is_some() && drain.cut_requests() > 0 {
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
    mut workers: Workers,
    shared: Arc<Shared>,
) {
    let mut same_workers = workers.clone();
    let for_callers = async {
        callers.run(&shared.drain.closing, |connection| workers.serve(connection)).await;
        shared.tasks_over(true).await;
        shared.drain.leaving.cancel();
    };
    let for_siblings = async {
        if let Some(siblings) = siblings {
            let serve = |mut connection: Accepted| {
                connection.for_siblings = true;
                same_workers.serve(connection);
            };
            siblings.run(&shared.drain.leaving, serve).await;
        }
    };
    tokio::join!(for_callers, for_siblings);
}

/// The admin port stays open through a drain.
async fn serve_admin(listener: Listener, door: Door, shared: Arc<Shared>) {
    let door = Door { closing: CancellationToken::new(), ..door };
    let stack = admin::build(&shared);
    let serve = |connection| {
        drop(task::spawn_local(listener::serve(connection, door.clone(), stack.clone())))
    };
    listener.run(&door.closing, serve).await;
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
