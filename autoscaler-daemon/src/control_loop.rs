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
};

/// A pass in which the backend takes longer than this fails.
const PASS_TIMEOUT: Duration = Duration::from_secs(20);

struct ControlLoop<'a, B> {
    backend: &'a B,
    agents: &'a AgentTable,
    /// The state that the backend last stored, and when. It is `None` until that has been loaded.
    last_saved: Option<(SavedState, Instant)>,
    last_cards: Option<SavedCards>,
}

/// Runs until `stop`, and then saves the state. A pass that fails leaves the replica counts as they
/// are, and the next pass tries again.
pub(crate) async fn control_loop(backend: &impl Backend, agents: &AgentTable, stop: impl Future) {
    let mut this = ControlLoop { backend, agents, last_saved: None, last_cards: None };
    tokio::select! {
        () = this.run_passes() => {}
        _ = stop => {}
    }
    if let Ok(Err(cause)) = timeout(PASS_TIMEOUT, this.save_if_changed(Duration::ZERO)).await {
        warn!(cause, "cannot keep the last of what was learned");
    }
}

impl<B: Backend> ControlLoop<'_, B> {
    async fn run_passes(&mut self) {
        let (mut last_failure, mut drift) = (None, DriftDetector::default());
        let mut ticks = interval(REPORT_PERIOD);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = ticks.tick() => {}
                () = self.agents.wake_up.notified() => {}
            }
            let pass = timeout(PASS_TIMEOUT, self.run_pass(&mut drift)).await;
            let failure =
                pass.unwrap_or_else(|late| Err(late.into())).err().map(|it| it.to_string());
            if failure.is_some() && failure != last_failure {
                warn!(cause = failure, "cannot read or change the set; trying again");
            }
            last_failure = failure;
        }
    }

    async fn run_pass(&mut self, drift: &mut DriftDetector) -> Result<(), BoxError> {
        // The agents are scaled and get their caps even if the saved state cannot be read.
        let (mut outcome, mut period) = (self.load_once().await, B::STORE_PERIOD);
        outcome = outcome.and(self.load_or_save_cards().await);
        let deploys = self.backend.agents().await?;
        if self.backend.is_current() {
            self.agents.journal().on_listing(&deploys, self.agents.now());
        }
        // Nor does an error for one agent stop the others from being scaled.
        for (deploy, assessment) in deploys.iter().zip(self.agents.assess(&deploys)) {
            if assessment.decision.replicas != deploy.spec.replicas() {
                period = Duration::ZERO;
            }
            outcome = outcome.and(self.apply_decision(deploy, assessment).await);
            if let Some((health, rollout)) = self.agents.judgement(deploy) {
                outcome = outcome.and(self.backend.publish_rollout(deploy, &rollout).await);
                outcome = outcome.and(self.backend.publish_verdict(deploy, &health.verdict).await);
            }
        }
        for (deploy, card) in deploys.iter().zip(self.agents.update_cards(&deploys, drift)) {
            if let Some(card) = card {
                outcome = outcome.and(self.backend.record_card(deploy, &card).await);
            }
        }
        outcome.and(self.save_if_changed(period).await)
    }

    async fn load_once(&mut self) -> Result<(), BoxError> {
        if self.last_saved.is_none() {
            let state = saved_state::load(self.backend).await.map_err(|cause| {
                format!("cannot read the saved state, so nothing learned is kept: {cause}")
            })?;
            self.agents.restore(state.clone());
            self.last_saved = Some((state, Instant::now()));
        }
        Ok(())
    }

    /// Loads the cards in the first pass. In a later one it saves any change, which is before the
    /// agent sleeps.
    async fn load_or_save_cards(&mut self) -> Result<(), BoxError> {
        let cards = self.agents.saved_cards();
        match &mut self.last_cards {
            last @ None => self
                .agents
                .restore_cards(last.insert(saved_cards::load(self.backend).await?).clone()),
            Some(last) if *last == cards => {}
            Some(last) => {
                saved_cards::store(self.backend, &cards).await?;
                *last = cards;
            }
        }
        Ok(())
    }

    /// Saves the state if it has changed and `period` has passed. Nothing is saved before the old state
    /// has been loaded, since that would overwrite it.
    async fn save_if_changed(&mut self, period: Duration) -> Result<(), BoxError> {
        let state = self.agents.saved_state();
        if self.last_saved.as_ref().is_some_and(|(old, at)| *old != state && at.elapsed() >= period)
        {
            saved_state::store(self.backend, &state).await?;
            self.last_saved = Some((state, Instant::now()));
        }
        Ok(())
    }

    async fn apply_decision(
        &self,
        deploy: &AgentDeploy,
        Assessment { knee, decision, costs, cordoned, .. }: Assessment,
    ) -> Result<(), BoxError> {
        let (from, to) = (deploy.spec.replicas(), decision.replicas);
        let status = AutoscalerStatus {
            knee_per_replica: knee.calls.round() as u32,
            confidence_percentage: (knee.confidence * 100.0).round() as u32,
            desired_replicas: to,
            reason: decision.reason.clone(),
            replica_costs: costs,
            cordoned,
        };
        // Publish before scaling, because the status says which replicas are cheapest to remove.
        let published = self.backend.publish(deploy, &status).await;
        if from != to {
            self.backend.scale(deploy, to).await?;
            self.agents.on_scaled(deploy, decision);
            info!(agent = deploy.spec.agent.name, from, to, "{}", status.reason);
        }
        published
    }
}
