//! Computes the status of each kind from the observed state of the cluster.

mod deploy;
mod journal;
mod pods;
mod rollout;
mod set;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

pub(crate) use self::{
    deploy::{ObservedDeploy, deploy_status},
    journal::{ObservedClaim, ObservedJournal, unclaimed_state},
    pods::{ObservedPod, find_failure, ready_timeout_seconds},
    rollout::{current_rollout, rollout_event},
    set::{ObservedSet, set_status},
};

/// Messages are cut to this length, since a container's termination message can be long.
const MAX_MESSAGE_CHARACTERS: usize = 2000;

/// The condition of an AgentDeploy that repeats the daemon's verdict.
const VERDICT_CONDITION: &str = "Healthy";
/// The reason of that condition while the daemon is down, and all that it has written is stale.
pub const NO_DAEMON: &str = "NoDaemon";

/// The reason and the message of a condition or an event.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Cause {
    pub(crate) reason: String,
    pub(crate) message: String,
}

impl Cause {
    pub(crate) fn new(reason: &str, message: impl AsRef<str>) -> Self {
        let message = message.as_ref().trim().chars().take(MAX_MESSAGE_CHARACTERS).collect();
        Self { reason: reason.to_owned(), message }
    }
}

/// The state of one condition.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ConditionState {
    Met(Cause),
    /// It is false, but should become true without help.
    Pending(Cause),
    /// It is false, and needs attention.
    Failed(Cause),
}

impl ConditionState {
    pub(crate) fn met(reason: &str) -> Self {
        Self::Met(Cause::new(reason, ""))
    }

    fn cause(&self) -> &Cause {
        let (Self::Met(cause) | Self::Pending(cause) | Self::Failed(cause)) = self;
        cause
    }
}

/// The states of an object's conditions, by the condition's type.
struct ConditionStates<const N: usize>([(&'static str, ConditionState); N]);

impl<const N: usize> ConditionStates<N> {
    fn failure(&self) -> Option<Cause> {
        self.0
            .iter()
            .find(|(_, it)| matches!(it, ConditionState::Failed(_)))
            .map(|(_, it)| it.cause().clone())
    }

    /// The cause to show in the status: the first failure, or else the first pending condition, or
    /// else the first condition with a message.
    fn summary(&self) -> Option<Cause> {
        let states = self.0.iter().map(|(_, state)| state);
        let awaited = states.clone().filter(|it| matches!(it, ConditionState::Pending(_)));
        let message =
            awaited.chain(states).map(ConditionState::cause).find(|it| !it.message.is_empty());
        self.failure().or(message.cloned())
    }

    /// The conditions by which Flux and other kstatus clients tell how the whole object stands.
    /// `Reconciling` and `Stalled` are there only while they are true.
    fn overall_conditions(
        &self,
        old: &Option<Vec<Condition>>,
        generation: Option<i64>,
        now: &Time,
    ) -> Vec<Condition> {
        let pending = self.0.iter().find(|(_, it)| matches!(it, ConditionState::Pending(_)));
        let unready = self.failure().map(|cause| ("Stalled", cause));
        let Some((kind, cause)) =
            unready.or(pending.map(|(_, it)| ("Reconciling", it.cause().clone())))
        else {
            let ready = ConditionStates([("Ready", ConditionState::met("Ready"))]);
            return ready.conditions(old, generation, now);
        };
        let ready = ConditionState::Pending(cause.clone());
        ConditionStates([("Ready", ready), (kind, ConditionState::Met(cause))])
            .conditions(old, generation, now)
    }

    fn conditions(
        &self,
        old: &Option<Vec<Condition>>,
        generation: Option<i64>,
        now: &Time,
    ) -> Vec<Condition> {
        let condition = |(kind, state): &(&str, ConditionState)| {
            let status = if matches!(state, ConditionState::Met(_)) { "True" } else { "False" };
            let same = old.iter().flatten().find(|old| old.type_ == *kind && old.status == status);
            Condition {
                type_: (*kind).to_owned(),
                status: status.to_owned(),
                reason: state.cause().reason.clone(),
                message: state.cause().message.clone(),
                observed_generation: generation,
                last_transition_time: same.map_or(now, |old| &old.last_transition_time).clone(),
            }
        };
        self.0.iter().map(condition).collect()
    }
}

/// The cause of the first false condition of this generation. Having no condition of this
/// generation counts as false too. The verdict is left out, since it changes with the load.
fn first_unmet(conditions: &Option<Vec<Condition>>, generation: Option<i64>) -> Option<Cause> {
    let current = conditions.iter().flatten().filter(|it| it.observed_generation == generation);
    let current = current.filter(|it| it.type_ != VERDICT_CONDITION);
    if current.clone().next().is_none() {
        return Some(Cause::new("Progressing", "it has yet to be deployed"));
    }
    current.filter(|it| it.status != "True").map(|it| Cause::new(&it.reason, &it.message)).next()
}

#[cfg(test)]
mod tests;
