//! Probes the agent for its card and for its health, and logs what changes.
//!
//! The two probes run side by side, so that a slow card does not hold up `--health-path`.

use std::{cell::Cell, mem, sync::Arc, time::Duration};

use kynomesh_a2a::card::{Interface, json};
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};
use tracing::{info, warn};

use super::{
    agent_view::{AgentView, CardProbe},
    find_card::{CardAnswer, find_card},
    handle::{Discovery, LastHealth},
    health::{self, Health, Unhealthy},
    probe_queue::{ProbeRunner, probe_queue},
    public_prefix::serves_prefix,
    sdk_files::server_info,
};
use crate::{config::Config, drain::Drain, telemetry::Metrics, upstream::AgentClient};

/// Between probes that nobody asked for.
const PERIOD: Duration = Duration::from_secs(5);
/// The same, after one has failed.
const PERIOD_WHILE_DOWN: Duration = Duration::from_millis(500);
/// The same in a set, until the agent has first been up. Calls may be held for it.
const PERIOD_WHILE_STARTING: Duration = Duration::from_millis(100);
/// How long the card may take when health does not depend on it.
const SLOW_CARD_TIME: Duration = Duration::from_secs(30);

pub(crate) struct AgentProber {
    card_probes: ProbeRunner<CardAnswer>,
    health_probes: ProbeRunner<Health>,
}

impl AgentProber {
    /// Also makes the handle that it will keep up to date.
    pub(crate) fn new(config: &Arc<Config>, drain: &Arc<Drain>) -> (Discovery, Self) {
        let (card, health) = (probe_queue(), probe_queue());
        let view = AgentView::new(&config.frontend);
        let discovery = Discovery {
            grpc_address: Arc::new(view.grpc_address(config)).into(),
            view: watch::Sender::new(Arc::new(view)),
            card_probes: card.0,
            health_probes: health.0,
            last_health: LastHealth::Failing.into(),
            health_changed: Default::default(),
            config: config.clone(),
            drain: drain.clone(),
        };
        (discovery, Self { card_probes: card.1, health_probes: health.1 })
    }

    /// Runs for the life of the broker.
    pub(crate) async fn run(self, discovery: Arc<Discovery>, metrics: Arc<Metrics>) {
        let Discovery { config, drain, .. } = &*discovery;
        let agent = AgentClient::new(&config.agent, None, Arc::default(), &drain.deadline);
        let is_starting = Cell::new(config.membership.is_some());
        let period = |is_up| match is_up {
            true => PERIOD,
            false if is_starting.get() => PERIOD_WHILE_STARTING,
            false => PERIOD_WHILE_DOWN,
        };

        let (mut has_warned, mut has_no_offer, mut checked) = (false, false, Vec::new());
        let cards = self.card_probes.run(async || {
            let probe = probe_card(&agent, &discovery.view(), config, &mut checked).await;
            discovery.view.send_modify(|view| {
                let new = view.after(&probe, &config.frontend);
                if !new.has_same_grpc_as(view) {
                    *discovery.grpc_address.lock() = Arc::new(new.grpc_address(config));
                }
                *view = Arc::new(new);
            });
            let view = discovery.view();
            metrics.describe_agent(view.sdk.as_ref(), view.card_hash.as_deref());
            if view.lacks_routes() && !mem::replace(&mut has_warned, true) {
                warn_of_no_routes(&probe.answer, config);
            }
            let lacks_offer = config.frontend.translate && view.has_answered && view.offer.is_none();
            if !mem::replace(&mut has_no_offer, lacks_offer) && lacks_offer {
                warn!(
                    "nothing is translated: --translate needs a card that the broker can fetch with no \
                     credential, and that lists an interface of A2A 1.0 or JSON-RPC of 0.3"
                );
            }
            // With no health path the card needs no period, since each probe of health asks for it.
            let is_up = probe.answer.is_working();
            (probe.answer, config.frontend.health_path.as_ref().map_or(Duration::MAX, |_| period(is_up)))
        });

        let mut logged = None;
        let health = self.health_probes.run(async || {
            let health = probe_health(&agent, &discovery).await;
            if !drain.started.is_cancelled() && logged.as_ref() != Some(&health) {
                log_health(&health, logged.replace(health.clone()).is_none(), config);
            }
            let is_up = health.is_ok();
            is_starting.update(|was| was && !is_up);
            (health, period(is_up))
        });
        tokio::join!(cards, health);
    }
}

/// `checked` has the interfaces for which it is known whether the agent serves the public prefix.
async fn probe_card(
    agent: &AgentClient,
    view: &AgentView,
    config: &Config,
    checked: &mut Vec<Interface>,
) -> CardProbe {
    let time = match config.frontend.health_path {
        Some(_) => config.probe_time.max(SLOW_CARD_TIME),
        None => config.probe_time,
    };
    let answer = find_card(&agent.http, config, &view.card_path, time).await;
    let mut probe =
        CardProbe { answer, sdk: server_info(&config.agent), serves_prefix: view.serves_prefix };
    let Some(base) = &config.frontend.public_base_url else { return probe };
    let (interfaces, path) = match &probe.answer {
        CardAnswer::Card { bytes, path } => (json::interfaces(bytes), path),
        CardAnswer::NeedsCredentials(_) => (view.seen.clone(), &view.card_path),
        _ => return probe,
    };
    if !interfaces.is_empty() && interfaces != *checked {
        match timeout(time, serves_prefix(&agent.http, base, &interfaces, path)).await {
            Ok(Ok(serves_prefix)) => (probe.serves_prefix, *checked) = (serves_prefix, interfaces),
            Ok(Err(error)) => probe.answer = CardAnswer::Absent(error.cause),
            Err(_) => probe.answer = CardAnswer::TooSlow,
        }
    }
    probe
}

async fn probe_health(agent: &AgentClient, discovery: &Discovery) -> Health {
    let (config, began) = (&discovery.config, Instant::now());
    let health = match &config.frontend.health_path {
        Some(path) => health::by_path(agent, path, config.probe_time).await,
        None => {
            let card = discovery.card_probes.fresh_result().await.unwrap_or(CardAnswer::TooSlow);
            health::by_card_and_grpc(
                agent,
                card,
                &discovery.view(),
                &discovery.grpc_address(),
                config,
            )
            .await
        }
    };
    let mut last = discovery.last_health.lock();
    let now = match (&health, *last) {
        (Ok(()), _) => LastHealth::Healthy,
        (Err(Unhealthy::Failing(_)), _) => LastHealth::Failing,
        (Err(Unhealthy::TooSlow { .. }), silent @ LastHealth::SilentSince(_)) => silent,
        (Err(Unhealthy::TooSlow { .. }), _) => LastHealth::SilentSince(began),
    };
    if mem::replace(&mut *last, now) != now {
        discovery.health_changed.notify_one();
    }
    health
}

fn log_health(health: &Health, is_first: bool, config: &Config) {
    match health {
        Ok(()) => info!(agent = %config.agent, "the agent is ready"),
        // In a set the two start together.
        Err(cause) if is_first && config.membership.is_some() => {
            info!(agent = %config.agent, %cause, "waiting for the agent");
        }
        Err(cause) => warn!(agent = %config.agent, %cause, "the agent is not ready"),
    }
}

fn warn_of_no_routes(answer: &CardAnswer, config: &Config) {
    let effect = match config.max_in_flight {
        Some(_) => "the cap has no A2A route to guard",
        None => "no A2A route is known, so no call is counted",
    };
    match answer {
        CardAnswer::NeedsCredentials(cause) => warn!(
            cause,
            "{effect} until a caller fetches the card, which needs credentials; set --a2a-path"
        ),
        CardAnswer::NoCard(cause) => warn!(cause, "{effect}; set --card-path or --a2a-path"),
        _ => {
            warn!(cause = "the card lists no interface", "{effect}; set --card-path or --a2a-path")
        }
    }
}
