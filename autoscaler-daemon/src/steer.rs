//! The daemon's loop: look at the fleet, decide, and keep what has been learned.

use std::time::Duration;

use kynomesh_api::{AgentDeploy, AutoscalerStatus};
use kynomesh_proto::meter::REPORT_PERIOD;
use tokio::time::{Instant, MissedTickBehavior, interval, timeout};
use tower::BoxError;
use tracing::{info, warn};

use crate::{
    Assessment, Fleet,
    agents::Agents,
    drift::Drift,
    state::{self, State},
};

/// A fleet that takes longer is taken to have failed.
const ROUND_TIME: Duration = Duration::from_secs(20);

/// What the fleet has of the daemon's state, and since when.
type Stored = Option<(State, Instant)>;

/// Runs until `stop`. A fleet that fails is tried again, and meanwhile stays as it is.
pub(crate) async fn steer(fleet: &impl Fleet, agents: &Agents, stop: impl Future) {
    let mut stored = None;
    tokio::select! {
        () = rounds(fleet, agents, &mut stored) => {}
        _ = stop => {}
    }
    if let Ok(Err(cause)) =
        timeout(ROUND_TIME, store(fleet, agents, &mut stored, Duration::ZERO)).await
    {
        warn!(cause, "cannot keep the last of what was learned");
    }
}

async fn rounds(fleet: &impl Fleet, agents: &Agents, stored: &mut Stored) {
    let (mut last_failure, mut drift) = (None, Drift::default());
    let mut ticks = interval(REPORT_PERIOD);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let round = timeout(ROUND_TIME, round(fleet, agents, stored, &mut drift)).await;
        let failure = round.unwrap_or_else(|late| Err(late.into())).err().map(|it| it.to_string());
        if failure.is_some() && failure != last_failure {
            warn!(cause = failure, "cannot read or change the set; trying again");
        }
        last_failure = failure;
    }
}

async fn round<F: Fleet>(
    fleet: &F,
    agents: &Agents,
    stored: &mut Stored,
    drift: &mut Drift,
) -> Result<(), BoxError> {
    if stored.is_none() {
        agents.restore(stored.insert((state::load(fleet).await?, Instant::now())).0.clone());
    }
    let deploys = fleet.agents().await?;
    // One agent's trouble holds up no other.
    let (mut outcome, mut period) = (Ok(()), F::STORE_PERIOD);
    for (deploy, assessment) in deploys.iter().zip(agents.assess(&deploys)) {
        if assessment.decision.replicas != deploy.spec.replicas() {
            period = Duration::ZERO;
        }
        outcome = outcome.and(apply(fleet, agents, deploy, assessment).await);
    }
    for (deploy, card) in deploys.iter().zip(agents.follow_cards(&deploys, drift)) {
        if let Some(card) = card {
            outcome = outcome.and(fleet.record_card(deploy, &card).await);
        }
    }
    outcome.and(store(fleet, agents, stored, period).await)
}

/// Nothing is stored before the old state has been read.
async fn store(
    fleet: &impl Fleet,
    agents: &Agents,
    stored: &mut Stored,
    period: Duration,
) -> Result<(), BoxError> {
    let state = agents.state();
    if stored.as_ref().is_some_and(|(old, at)| *old != state && at.elapsed() >= period) {
        state::store(fleet, &state).await?;
        *stored = Some((state, Instant::now()));
    }
    Ok(())
}

async fn apply(
    fleet: &impl Fleet,
    agents: &Agents,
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
    // First, since it says which replicas should go.
    let published = fleet.publish(deploy, &status).await;
    if from != to {
        fleet.scale(deploy, to).await?;
        agents.scaled(deploy, decision);
        info!(agent = deploy.spec.agent.name, from, to, "{}", status.reason);
    }
    published
}
