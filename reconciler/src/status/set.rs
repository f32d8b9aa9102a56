//! An AgentSet's status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kynomesh_api::{AgentDeployPhase, AgentDeployStatus, AgentSetPhase, AgentSetStatus};

use super::{Cause, Verdict, Verdicts, unmet};

#[derive(Debug, Default)]
pub(crate) struct SetFacts {
    pub(crate) generation: Option<i64>,
    pub(crate) is_deleting: bool,
    /// Why the start-up gate lets it have no pods, if it does not.
    pub(crate) held: Option<Cause>,
    pub(crate) agent_count: usize,
    pub(crate) external_agent_count: usize,
    pub(crate) faults: Vec<String>,
    pub(crate) warnings: Vec<String>,
    /// Why its objects or its daemon are not as the spec says, if they are not.
    pub(crate) undeployed: Option<Verdict>,
    /// The name, the generation and the status of each AgentDeploy that it has.
    pub(crate) agents: Vec<(String, Option<i64>, AgentDeployStatus)>,
}

/// The status, but for the gate's part, and the failure in it.
pub(crate) fn set_status(
    old: &AgentSetStatus,
    facts: SetFacts,
    now: &Time,
) -> (AgentSetStatus, Option<Cause>) {
    let (configured, deployed) = match facts.faults.is_empty() {
        true => (
            Verdict::Holds(Cause::new("Valid", facts.warnings.join("; "))),
            match (facts.undeployed.clone(), facts.held.clone()) {
                (Some(failure @ Verdict::Fails(_)), _) => failure,
                (_, Some(cause)) => Verdict::Awaited(cause),
                (undeployed, None) => undeployed.unwrap_or(Verdict::holds("Deployed")),
            },
        ),
        false => (
            Verdict::Fails(Cause::new("InvalidSpec", facts.faults.join("; "))),
            Verdict::Awaited(Cause::new("InvalidSpec", "whatever was running is left as it is")),
        ),
    };
    let verdicts = Verdicts([
        ("Configured", configured),
        ("Deployed", deployed),
        ("AgentsHealthy", health(&facts)),
    ]);
    let failure = verdicts.failure().filter(|_| !facts.is_deleting);
    let mut status = AgentSetStatus {
        conditions: Some(verdicts.conditions(&old.conditions, facts.generation, now)),
        phase: Some(match failure {
            _ if facts.is_deleting => AgentSetPhase::Deleting,
            Some(_) => AgentSetPhase::Failed,
            None if facts.held.is_some() => AgentSetPhase::Pending,
            None => AgentSetPhase::Running,
        }),
        message: verdicts.headline().map(|it| it.message),
        last_updated: old.last_updated.clone(),
        agent_count: facts.agent_count.try_into().ok(),
        external_agent_count: facts.external_agent_count.try_into().ok(),
        observed_generation: facts.generation,
        admission: None,
    };
    if status != *old {
        status.last_updated = Some(now.clone());
    }
    (status, failure)
}

fn health(facts: &SetFacts) -> Verdict {
    let verdict = |(name, generation, status): &(String, Option<i64>, AgentDeployStatus)| {
        let Cause { reason, message } = unmet(&status.conditions, *generation)?;
        let cause = Cause::new(&reason, format!("{name}: {message}"));
        let has_failed = status.phase == Some(AgentDeployPhase::Failed)
            && status.observed_generation == *generation;
        Some(if has_failed { Verdict::Fails(cause) } else { Verdict::Awaited(cause) })
    };
    let worst =
        facts.agents.iter().filter_map(verdict).min_by_key(|it| !matches!(it, Verdict::Fails(_)));
    worst.unwrap_or_else(|| match facts.agents.len() < facts.agent_count.max(1) {
        true => Verdict::Awaited(Cause::new("Progressing", "not every agent is deployed")),
        false => Verdict::holds("AgentsReady"),
    })
}
