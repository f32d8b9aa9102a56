//! The daemon's loop: look at the fleet, decide, and keep what has been learned.

use std::time::Duration;

use kynomesh_api::{AgentDeploy, AutoscalerStatus};
use kynomesh_proto::meter::REPORT_PERIOD;
use tokio::time::{MissedTickBehavior, interval, timeout};
use tower::BoxError;
use tracing::{info, warn};

use crate::{
    Assessment, Fleet,
    agents::Agents,
    state::{self, State},
};

/// A fleet that takes longer is taken to have failed.
const ROUND_TIME: Duration = Duration::from_secs(20);

/// Runs for the life of the daemon. A fleet that fails is tried again, and meanwhile stays as it is.
pub(crate) async fn steer(fleet: &impl Fleet, agents: &Agents) {
    let (mut stored, mut last_failure) = (None, None);
    let mut ticks = interval(REPORT_PERIOD);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let round = timeout(ROUND_TIME, round(fleet, agents, &mut stored)).await;
        let failure = round.unwrap_or_else(|late| Err(late.into())).err().map(|it| it.to_string());
        if failure.is_some() && failure != last_failure {
            warn!(cause = failure, "cannot read or change the set; trying again");
        }
        last_failure = failure;
    }
}

async fn round(
    fleet: &impl Fleet,
    agents: &Agents,
    stored: &mut Option<State>,
) -> Result<(), BoxError> {
    if stored.is_none() {
        agents.restore(stored.insert(state::load(fleet).await?).clone());
    }
    let deploys = fleet.agents().await?;
    // One agent's trouble holds up no other.
    let mut outcome = Ok(());
    for (deploy, assessment) in deploys.iter().zip(agents.assess(&deploys)) {
        outcome = outcome.and(apply(fleet, agents, deploy, assessment).await);
    }
    let state = agents.state();
    if stored.as_ref() != Some(&state) {
        state::store(fleet, &state).await?;
        *stored = Some(state);
    }
    outcome
}

async fn apply(
    fleet: &impl Fleet,
    agents: &Agents,
    deploy: &AgentDeploy,
    Assessment { knee, decision, .. }: Assessment,
) -> Result<(), BoxError> {
    let (from, to) = (deploy.spec.replicas(), decision.replicas);
    if from != to {
        fleet.scale(deploy, to).await?;
        agents.scaled(deploy, to);
        info!(agent = deploy.spec.agent.name, from, to, "{}", decision.reason);
    }
    let status = AutoscalerStatus {
        knee_per_replica: knee.calls.round() as u32,
        confidence_percentage: (knee.confidence * 100.0).round() as u32,
        desired_replicas: to,
        reason: decision.reason,
    };
    fleet.publish(deploy, &status).await
}
