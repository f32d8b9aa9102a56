//! Probes the agent for its card and its health.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::{
    sync::{mpsc, oneshot, watch},
    time::{sleep, timeout},
};
use tracing::{info, warn};

use super::{
    probes as probe,
    view::{AgentView, CardAnswer, Look},
};
use crate::{config::Config, drain::Drain, telemetry::Metrics, upstream::AgentClient};
use kynomesh_a2a::card::Interface;

/// Between looks that nobody asked for.
const PERIOD: Duration = Duration::from_secs(5);
/// The same, while the agent is not healthy.
const PERIOD_WHILE_DOWN: Duration = Duration::from_millis(500);
/// The least time between looks, however many ask.
const PAUSE: Duration = Duration::from_millis(20);
/// How many may wait for one look.
const WAITERS: usize = 1024;

/// Why the agent should get no traffic, if it should not.
pub(crate) type Health = Result<(), String>;

/// The side that calls use.
pub(crate) struct Discovery {
    view: watch::Sender<Arc<AgentView>>,
    asks: mpsc::Sender<oneshot::Sender<Health>>,
    is_healthy: AtomicBool,
    config: Arc<Config>,
    drain: Arc<Drain>,
}

/// The side that looks at the agent.
pub(crate) struct AgentProber {
    asks: mpsc::Receiver<oneshot::Sender<Health>>,
    /// What was last logged, so that only changes are.
    told_health: Option<Health>,
    told_of_no_routes: bool,
}

impl Discovery {
    pub(crate) fn new(config: &Arc<Config>, drain: &Arc<Drain>) -> (Self, AgentProber) {
        let (asks, asked) = mpsc::channel(WAITERS);
        let view = watch::Sender::new(Arc::new(AgentView::new(config)));
        (
            Self {
                view,
                asks,
                is_healthy: false.into(),
                config: config.clone(),
                drain: drain.clone(),
            },
            AgentProber { asks: asked, told_health: None, told_of_no_routes: false },
        )
    }

    pub(crate) fn view(&self) -> Arc<AgentView> {
        self.view.borrow().clone()
    }

    /// Whether the agent was healthy at the last look, and no drain has begun.
    pub(crate) fn takes_new_work(&self) -> bool {
        self.is_healthy.load(Relaxed) && !self.drain.started.is_cancelled()
    }

    /// Waits for a look that begins after now. All who ask meanwhile share it.
    pub(crate) async fn refresh(&self) -> Health {
        let (answer, answered) = oneshot::channel();
        let _ = self.asks.send(answer).await;
        answered.await.unwrap_or_else(|_| Err("the broker is stopping".to_owned()))
    }

    /// Asks for a look, and does not wait for it.
    pub(crate) fn nudge(&self) {
        let _ = self.asks.try_send(oneshot::channel().0);
    }

    /// Takes note of the interfaces in a card that a caller fetched, and says whether any is new.
    pub(crate) fn learn(&self, interfaces: Vec<Interface>) -> bool {
        self.view.send_if_modified(|view| {
            let wider = view.with_seen(interfaces, &self.config);
            wider.map(|wider| *view = Arc::new(wider)).is_some()
        })
    }
}

impl AgentProber {
    /// Runs for the life of the broker.
    pub(crate) async fn run(mut self, discovery: Arc<Discovery>, metrics: Arc<Metrics>) {
        let Discovery { config, drain, .. } = &*discovery;
        let agent = AgentClient::new(&config.agent, None, &drain.deadline);
        let mut waiters = Vec::new();
        loop {
            let look = probe::look(&agent, config).await;
            discovery.view.send_modify(|view| *view = Arc::new(view.after(&look, config)));
            let view = discovery.view();
            metrics.describe_agent(view.sdk.as_ref(), view.card_hash.as_deref());
            let health = health(&agent, &look, &view, config).await;
            discovery.is_healthy.store(health.is_ok(), Relaxed);
            if !drain.started.is_cancelled() {
                self.tell(&health, &look, &view, config);
            }
            for waiter in waiters.drain(..) {
                let _ = oneshot::Sender::send(waiter, health.clone());
            }

            sleep(PAUSE).await;
            let period = if health.is_ok() { PERIOD } else { PERIOD_WHILE_DOWN };
            let _ = timeout(period, self.asks.recv_many(&mut waiters, WAITERS)).await;
        }
    }

    fn tell(&mut self, health: &Health, look: &Look, view: &AgentView, config: &Config) {
        // In a set the two start together.
        let is_starting = self.told_health.is_none() && config.membership.is_some();
        if self.told_health.replace(health.clone()).as_ref() != Some(health) {
            match health {
                Ok(()) => info!(agent = %config.agent, "the agent is ready"),
                Err(cause) if is_starting => {
                    info!(agent = %config.agent, cause, "waiting for the agent")
                }
                Err(cause) => warn!(agent = %config.agent, cause, "the agent is not ready"),
            }
        }
        let caps_nothing =
            config.max_in_flight.is_some() && view.routes.is_empty() && !view.expects_grpc(config);
        if caps_nothing
            && view.has_answered
            && !std::mem::replace(&mut self.told_of_no_routes, true)
        {
            let cause = match &look.card {
                CardAnswer::NoCard(cause) => cause,
                _ => "the card lists no interface",
            };
            warn!(cause, "the cap has no A2A route to guard; set --card-path or --a2a-path");
        }
    }
}

async fn health(agent: &AgentClient, look: &Look, view: &AgentView, config: &Config) -> Health {
    match (&look.card, &config.health_path) {
        (CardAnswer::Absent(cause), _) | (CardAnswer::Failing(cause), None) => Err(cause.clone()),
        (_, Some(path)) => probe::http_health(agent, path, config.probe_time).await,
        _ if view.expects_grpc(config) => {
            probe::grpc_health(agent, &view.grpc, config.probe_time).await
        }
        _ => Ok(()),
    }
}
