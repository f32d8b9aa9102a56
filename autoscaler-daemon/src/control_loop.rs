//! The control loop: each second it reads the agents from the backend, scales them, and saves what
//! has been learned.

use std::time::Duration;

use kynomesh_api::{AgentDeploy, AutoscalerStatus};
use kynomesh_load::meter::REPORT_PERIOD;
use tokio::time::{Instant, MissedTickBehavior, interval, timeout};
use tower::BoxError;
use tracing::{info, warn};

use crate::{
    agents::AgentTable,
    autoscaler::{agent::Assessment, drift::DriftDetector},
    backend::{
        Backend,
        saved_cards::{self, SavedCards},
        saved_state::{self, SavedState},
    },
    health::monitor::Health,
};

/// A pass in which the backend takes longer than this fails.
const PASS_TIMEOUT: Duration = Duration::from_secs(20);

/// The state that the backend last stored, and when. It is `None` until that has been loaded.
type LastSaved = Option<(SavedState, Instant)>;

/// Runs until `stop`, and then saves the state. A pass that fails leaves the replica counts as they
/// are, and the next pass tries again.
pub(crate) async fn control_loop(backend: &impl Backend, agents: &AgentTable, stop: impl Future) {
    let mut last_saved = None;
    tokio::select! {
        () = run_passes(backend, agents, &mut last_saved) => {}
        _ = stop => {}
    }
    if let Ok(Err(cause)) =
        timeout(PASS_TIMEOUT, save_if_changed(backend, agents, &mut last_saved, Duration::ZERO))
            .await
    {
        warn!(cause, "cannot keep the last of what was learned");
    }
}

async fn run_passes(backend: &impl Backend, agents: &AgentTable, last_saved: &mut LastSaved) {
    let (mut last_failure, mut drift) = (None, DriftDetector::default());
    let mut last_cards = None;
    let mut ticks = interval(REPORT_PERIOD);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = ticks.tick() => {}
            () = agents.wake_up.notified() => {}
        }
        let pass = run_pass(backend, agents, last_saved, &mut last_cards, &mut drift);
        let pass = timeout(PASS_TIMEOUT, pass).await;
        let failure = pass.unwrap_or_else(|late| Err(late.into())).err().map(|it| it.to_string());
        if failure.is_some() && failure != last_failure {
            warn!(cause = failure, "cannot read or change the set; trying again");
        }
        last_failure = failure;
    }
}

async fn run_pass<F: Backend>(
    backend: &F,
    agents: &AgentTable,
    last_saved: &mut LastSaved,
    last_cards: &mut Option<SavedCards>,
    drift: &mut DriftDetector,
) -> Result<(), BoxError> {
    // The agents are scaled and get their caps even if the saved state cannot be read.
    let (mut outcome, mut period) = (load_once(backend, agents, last_saved).await, F::STORE_PERIOD);
    outcome = outcome.and(load_or_save_cards(backend, agents, last_cards).await);
    let deploys = backend.agents().await?;
    // Nor does an error for one agent stop the others from being scaled.
    for (deploy, assessment) in deploys.iter().zip(agents.assess(&deploys)) {
        if assessment.decision.replicas != deploy.spec.replicas() {
            period = Duration::ZERO;
        }
        outcome = outcome.and(apply_decision(backend, agents, deploy, assessment).await);
        if let Some(Health { verdict, halted, .. }) = agents.health(deploy) {
            outcome = outcome.and(backend.publish_verdict(deploy, &verdict, halted.as_ref()).await);
        }
    }
    for (deploy, card) in deploys.iter().zip(agents.update_cards(&deploys, drift)) {
        if let Some(card) = card {
            outcome = outcome.and(backend.record_card(deploy, &card).await);
        }
    }
    outcome.and(save_if_changed(backend, agents, last_saved, period).await)
}

async fn load_once(
    backend: &impl Backend,
    agents: &AgentTable,
    last_saved: &mut LastSaved,
) -> Result<(), BoxError> {
    if last_saved.is_none() {
        let state = saved_state::load(backend).await.map_err(|cause| {
            format!("cannot read the saved state, so nothing learned is kept: {cause}")
        })?;
        agents.restore(state.clone());
        *last_saved = Some((state, Instant::now()));
    }
    Ok(())
}

/// Loads the cards in the first pass. In a later one it saves any change, which is before the
/// agent sleeps.
async fn load_or_save_cards(
    backend: &impl Backend,
    agents: &AgentTable,
    last: &mut Option<SavedCards>,
) -> Result<(), BoxError> {
    let cards = agents.saved_cards();
    match last {
        None => agents.restore_cards(last.insert(saved_cards::load(backend).await?).clone()),
        Some(last) if *last == cards => {}
        Some(last) => {
            saved_cards::store(backend, &cards).await?;
            *last = cards;
        }
    }
    Ok(())
}

/// Saves the state if it has changed and `period` has passed. Nothing is saved before the old state
/// has been loaded, since that would overwrite it.
async fn save_if_changed(
    backend: &impl Backend,
    agents: &AgentTable,
    last_saved: &mut LastSaved,
    period: Duration,
) -> Result<(), BoxError> {
    let state = agents.saved_state();
    if last_saved.as_ref().is_some_and(|(old, at)| *old != state && at.elapsed() >= period) {
        saved_state::store(backend, &state).await?;
        *last_saved = Some((state, Instant::now()));
    }
    Ok(())
}

async fn apply_decision(
    backend: &impl Backend,
    agents: &AgentTable,
    deploy: &AgentDeploy,
    Assessment { knee, decision, costs, .. }: Assessment,
) -> Result<(), BoxError> {
    let (from, to) = (deploy.spec.replicas(), decision.replicas);
    let status = AutoscalerStatus {
        knee_per_replica: knee.calls.round() as u32,
        confidence_percentage: (knee.confidence * 100.0).round() as u32,
        desired_replicas: to,
        reason: decision.reason.clone(),
        replica_costs: costs,
    };
    // Publish before scaling, because the status says which replicas are cheapest to remove.
    let published = backend.publish(deploy, &status).await;
    if from != to {
        backend.scale(deploy, to).await?;
        agents.on_scaled(deploy, decision);
        info!(agent = deploy.spec.agent.name, from, to, "{}", status.reason);
    }
    published
}
