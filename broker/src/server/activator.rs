//! The activator as a process: one port for each agent that may sleep, all on one thread.

use std::{future::ready, io, rc::Rc, sync::Arc, time::Duration};

use axum::{Router, http::StatusCode, routing::get};
use futures::{FutureExt, future::join_all};
use http::Version;
use kynomesh_proto::ports;
use tokio::{sync::Semaphore, task, time::Instant};
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::{
    activator_stack::{self, SharedParts},
    admin::serve_metrics_and,
    run::bind,
    signals::Signals,
    start_error::StartError,
    workers::{self, spawn_connection},
};
use crate::{
    activator::{Sleeper, report_held_calls},
    config::{ActivatedAgent, ActivatorConfig, limits},
    net::{self, Brokers, Listener, PortConfig, Request, SharedService, boxed},
    telemetry::Metrics,
};

/// How long an agent is awake before HTTP/2 connections are closed. Until the activator has left the
/// Service, a caller may dial it again, and each GOAWAY can fail a gRPC call that is just starting.
const GOAWAY_DELAY: Duration = Duration::from_secs(30);
/// How long a caller that has dialled it all the same keeps that connection. A busy one would
/// otherwise make a new connection for each call.
const LATE_CONNECTION_TIME: Duration = Duration::from_secs(1);

/// One agent's port.
struct AgentPort {
    sleeper: Rc<Sleeper>,
    listener: Listener,
    port: PortConfig,
    stack: SharedService,
}

/// Runs an activator on this thread until a signal has come and the drain is over. After SIGTERM or
/// SIGINT it goes on holding calls. SIGUSR1 says that no agent will wake any more.
pub fn run_activator(config: ActivatorConfig) -> Result<(), StartError> {
    workers::runtime()?.block_on(serve(config))
}

async fn serve(mut config: ActivatorConfig) -> Result<(), StartError> {
    let mut signals = Signals::new()?;
    let metrics = Arc::new(Metrics::new().map_err(io::Error::other)?);
    let shared = SharedParts { drain: Arc::default(), metrics, read_ahead: Arc::default() };
    let connections = net::connection_limit();
    let descriptors = Arc::new(Semaphore::new(connections));
    let open = |agent| AgentPort::open(agent, &shared, connections, &descriptors);
    let ports: Vec<_> = config.agents.into_iter().map(open).collect::<Result<_, _>>()?;

    let held: Vec<_> = ports.iter().map(|it| it.sleeper.held.clone()).collect();
    let held_calls = move || held.iter().map(|it| it.count() as u64).sum::<u64>();
    let (gauge, help) = (held_calls.clone(), "Calls that wait for an agent to wake.");
    shared
        .metrics
        .add_gauge("activator_held_calls", help, move || gauge() as f64)
        .map_err(io::Error::other)?;

    let admin = bind("--admin-listen", &mut config.admin_listen, limits::ADMIN_CONNECTIONS)?;
    let has_joined = CancellationToken::new();
    let port = ports.first().map(|it| PortConfig {
        require_tls: false,
        brokers: Brokers::None,
        ..it.port.clone()
    });
    let port = port.ok_or_else(|| io::Error::other("it has no agent"))?;
    task::spawn_local(serve_metrics_and(
        readiness(has_joined.clone()),
        admin,
        port,
        shared.metrics.clone(),
    ));
    info!(admin = %config.admin_listen, "the activator is listening");

    let sleepers: Vec<_> = ports.iter().map(|it| it.sleeper.clone()).collect();
    let closed = task::spawn_local(join_all(ports.into_iter().map(AgentPort::serve)));
    task::spawn_local(async move {
        join_all(sleepers.iter().map(|it| it.wait_for_daemon())).await;
        has_joined.cancel();
    });
    let (drain, force_deadline) = (&shared.drain, CancellationToken::new());
    let times = (config.propagation, config.grace);
    let draining = drain.run(times, async {}, closed, force_deadline.cancelled(), held_calls);
    let giving_up = async {
        drain.retiring.cancelled().await;
        if !drain.started.is_cancelled() {
            drain.refusing_sends.cancel();
            drain.started.cancel();
        }
    };
    tokio::join!(draining, giving_up, signals.stop(drain, &force_deadline));
    Ok(())
}

fn readiness(has_joined: CancellationToken) -> Router {
    let page = move || match has_joined.is_cancelled() {
        true => ready((StatusCode::OK, "ok\n")),
        false => ready((StatusCode::SERVICE_UNAVAILABLE, "waiting for the daemon\n")),
    };
    Router::new().route("/readyz", get(page))
}

impl AgentPort {
    fn open(
        ActivatedAgent { mut frontend, membership: own, wake_time }: ActivatedAgent,
        shared: &SharedParts,
        connections: usize,
        descriptors: &Arc<Semaphore>,
    ) -> Result<Self, StartError> {
        own.identity.client()?;
        let metrics = shared.metrics.clone();
        let port = PortConfig {
            tls: net::tls_config(&frontend)?,
            require_tls: frontend.require_tls,
            closing: shared.drain.closing.clone(),
            brokers: Brokers::Peers(Arc::new(own.clone())),
            on_fault: Arc::new(move |fault| metrics.record_error(fault)),
        };
        let listener = bind("--listen", &mut frontend.listen, connections)?;
        let listener = listener.with_descriptor_budget(descriptors).reporting_to(&port.on_fault);
        info!(agent = own.agent, listen = %frontend.listen, "standing in");
        // A card that names the Service has to name its port, and not this one.
        frontend.listen.set_port(ports::BROKER);

        let callers = shared.metrics.callers.for_another_agent();
        let sleeper = Rc::new(Sleeper::new(own, frontend, callers, shared.drain.deadline.clone()));
        task::spawn_local(report_held_calls(sleeper.clone()));
        let stack = activator_stack::build(&sleeper, wake_time, shared);
        Ok(Self { sleeper, listener, port, stack })
    }

    /// Once the agent is awake, each connection is closed after its next call, so that its caller
    /// dials a broker. An idle one stays, since closing that would race with its next request, and
    /// so does a new one for [`LATE_CONNECTION_TIME`].
    async fn serve(self) {
        let Self { sleeper, listener, port, stack } = self;
        sleeper.wait_for_daemon().await;
        let serving = listener.run(&port.closing, |connection| {
            let port = Rc::new(PortConfig { closing: port.closing.child_token(), ..port.clone() });
            let (stack, sleeper, closing) = (stack.clone(), sleeper.clone(), port.closing.clone());
            let grace = if sleeper.is_awake() { LATE_CONNECTION_TIME } else { Duration::ZERO };
            let kept_until = Instant::now() + grace;
            let service = SharedService::from_fn(move |request: Request| {
                let delay = if request.version() == Version::HTTP_2 {
                    GOAWAY_DELAY
                } else {
                    Duration::ZERO
                };
                let (sleeper, closing) = (sleeper.clone(), closing.clone());
                boxed(stack.call(request).inspect(move |_| {
                    if sleeper.awake_for() >= Some(delay) && Instant::now() >= kept_until {
                        closing.cancel();
                    }
                }))
            });
            spawn_connection(connection, &port, &service);
        });
        serving.await;
    }
}
