//! An AgentSet's status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kynomesh_api::{AgentDeployPhase, AgentDeployStatus, AgentSetPhase, AgentSetStatus};

use super::{Cause, ConditionState, ConditionStates, ObservedJournal, first_unmet};

#[derive(Debug, Default)]
pub(crate) struct ObservedSet {
    pub(crate) generation: Option<i64>,
    pub(crate) is_deleting: bool,
    /// Why the start-up gate holds the set, if it does.
    pub(crate) held: Option<Cause>,
    pub(crate) agent_count: usize,
    pub(crate) external_agent_count: usize,
    pub(crate) faults: Vec<String>,
    pub(crate) warnings: Vec<String>,
    /// Why its objects or its daemon do not match the spec, if they do not.
    pub(crate) deploy_problem: Option<ConditionState>,
    /// The name, the generation and the status of each AgentDeploy that it has.
    pub(crate) agents: Vec<(String, Option<i64>, AgentDeployStatus)>,
    pub(crate) journal: ObservedJournal,
}

/// The new status, without the gate's fields, and the failure that it reports, if any. One of the
/// journal is returned only when it is new.
pub(crate) fn set_status(
    old: &AgentSetStatus,
    observed: ObservedSet,
    now: &Time,
) -> (AgentSetStatus, Option<Cause>) {
    let (configured, deployed) = match observed.faults.is_empty() {
        true => (
            ConditionState::Met(Cause::new("Valid", observed.warnings.join("; "))),
            match (observed.deploy_problem.clone(), observed.held.clone()) {
                (Some(failure @ ConditionState::Failed(_)), _) => failure,
                (_, Some(cause)) => ConditionState::Pending(cause),
                (deploy_problem, None) => deploy_problem.unwrap_or(ConditionState::met("Deployed")),
            },
        ),
        false => (
            ConditionState::Failed(Cause::new("InvalidSpec", observed.faults.join("; "))),
            ConditionState::Pending(Cause::new(
                "InvalidSpec",
                "whatever was running is left as it is",
            )),
        ),
    };
    let states = ConditionStates([
        ("Configured", configured),
        ("Deployed", deployed),
        ("AgentsHealthy", health(&observed)),
    ]);
    let failure = states.failure().filter(|_| !observed.is_deleting);
    let mut conditions = states.conditions(&old.conditions, observed.generation, now);
    conditions.extend(states.overall_conditions(&old.conditions, observed.generation, now));
    conditions.extend(observed.journal.conditions(&old.conditions, observed.generation, now));
    let summary = states.summary().or_else(|| observed.journal.failures().next().cloned());
    let mut status = AgentSetStatus {
        conditions: Some(conditions),
        phase: Some(match failure {
            _ if observed.is_deleting => AgentSetPhase::Deleting,
            Some(_) => AgentSetPhase::Failed,
            None if observed.held.is_some() => AgentSetPhase::Pending,
            None => AgentSetPhase::Running,
        }),
        message: summary.map(|it| it.message),
        last_updated: old.last_updated.clone(),
        agent_count: observed.agent_count.try_into().ok(),
        external_agent_count: observed.external_agent_count.try_into().ok(),
        observed_generation: observed.generation,
        admission: None,
    };
    if status != *old {
        status.last_updated = Some(now.clone());
    }
    let is_new =
        |cause: &&Cause| old.conditions.iter().flatten().all(|it| it.reason != cause.reason);
    (status, failure.or_else(|| observed.journal.failures().find(is_new).cloned()))
}

fn health(observed: &ObservedSet) -> ConditionState {
    let state = |(name, generation, status): &(String, Option<i64>, AgentDeployStatus)| {
        let Cause { reason, message } = first_unmet(&status.conditions, *generation)?;
        let cause = Cause::new(&reason, format!("{name}: {message}"));
        let has_failed = status.phase == Some(AgentDeployPhase::Failed)
            && status.observed_generation == *generation;
        Some(if has_failed {
            ConditionState::Failed(cause)
        } else {
            ConditionState::Pending(cause)
        })
    };
    let states = observed.agents.iter().filter_map(state);
    let worst = states.min_by_key(|it| !matches!(it, ConditionState::Failed(_)));
    worst.unwrap_or_else(|| match observed.agents.len() < observed.agent_count.max(1) {
        true => ConditionState::Pending(Cause::new("Progressing", "not every agent is deployed")),
        false => ConditionState::met("AgentsReady"),
    })
}
