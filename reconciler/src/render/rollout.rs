//! Which version an agent's Deployment gets: the one that its spec asks for, or the one that a
//! rollback restores.
//!
//! What that takes is recorded on the Deployment. It is not in the AgentDeploy's status, since the
//! daemon may write that, and must have no say in what a pod runs.

use kynomesh_api::{Agent, Candidate, Change, RolloutPhase, fingerprint};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    agent::AgentRenderer,
    container::Image,
    deployment::{CertificateRollout, DeploymentPlan, RECORD},
};

const RECORD_VERSION: u32 = 1;
/// Two have to fit in the 256 KiB that Kubernetes allows for an object's annotations. A larger agent is
/// only halted.
const MAX_AGENT_BYTES: usize = 100 << 10;

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    version: u32,
    /// The spec's `revision_hash`, and the version that the spec asks for.
    revision_hash: String,
    wanted: String,
    /// How many edits have deserved a trial of their own.
    edits: u32,
    /// The last version that was rolled out in full.
    proven: Option<Proven>,
    /// The version that is replacing it, and waits for no trial.
    next: Option<Proven>,
}

/// What is remembered of a version, to compare a later one with and to go back to.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Proven {
    version: String,
    /// The fingerprint of all in which a change is urgent.
    urgent_hash: String,
    /// The agents that it calls. One that leaves the set stops at once, so that is urgent too.
    peers: Vec<String>,
    /// What a rollback restores.
    agent: Option<Agent>,
}

/// The version of one of the agent's pods, and whether it is ready.
pub(crate) type PodVersion<'a> = (&'a str, bool);

/// A Deployment, and the version that is or has been on trial for it.
pub(crate) struct Rollout {
    pub(crate) deployment: Value,
    pub(crate) candidate: Option<Candidate>,
}

impl Record {
    /// One that cannot be read counts as none, so there is then nothing to roll back to.
    fn read(annotations: &Value) -> Self {
        let record = serde_json::from_str::<Self>(annotations[RECORD].as_str().unwrap_or_default());
        record.ok().filter(|it| it.version == RECORD_VERSION).unwrap_or_default()
    }

    /// With the hash, it is new even if the Deployment has been deleted and the count is lost.
    fn revision(&self) -> String {
        format!("{}-{}", self.edits, self.revision_hash)
    }

    fn note_pods(&mut self, pods: &[PodVersion]) {
        let is_everywhere = |it: &mut Proven| {
            has_ready_pod(pods, &it.version) && pods.iter().all(|(of_pod, _)| *of_pod == it.version)
        };
        self.proven = self.next.take_if(is_everywhere).or(self.proven.take());
    }

    /// `is_stopped` says whether the last edit's trial has stopped it.
    fn note_spec(&mut self, agent: &Agent, version: &str, is_stopped: bool, pods: &[PodVersion]) {
        let (hash, is_other) = (agent.revision_hash(), version != self.wanted);
        if is_other && self.proven.as_ref().is_none_or(|it| it.version != version) {
            // A version that was let through is a better one to go back to than what it was replacing.
            let next = self.next.take_if(|it| has_ready_pod(pods, &it.version));
            self.proven = next.or(self.proven.take());
        }
        // Containers that were stopped stay so, whatever changes around them.
        let stays_stopped = is_stopped && self.is_restorable(agent);
        let is_edit = hash != self.revision_hash || is_other && !stays_stopped;
        self.edits = self.edits.saturating_add(is_edit.into());
        (self.version, self.revision_hash, self.wanted) = (RECORD_VERSION, hash, version.into());
    }

    fn proven_agent(&self) -> Option<&Agent> {
        self.proven.as_ref()?.agent.as_ref()
    }

    fn is_restorable(&self, agent: &Agent) -> bool {
        self.proven_agent().is_some_and(|it| *it != agent.restorable())
    }
}

fn has_ready_pod(pods: &[PodVersion], version: &str) -> bool {
    pods.contains(&(version, true))
}

impl AgentRenderer<'_> {
    /// `annotations` are those of the present Deployment.
    pub(crate) fn rollout(
        &self,
        image: &Image,
        certificates: &CertificateRollout,
        replicas: u32,
        annotations: &Value,
        pods: &[PodVersion],
    ) -> Rollout {
        let mut plan = DeploymentPlan { replicas, ..DeploymentPlan::default() };
        let (template, wanted) = self.pod_template(image, certificates);
        if !self.is_in_set {
            return Rollout {
                deployment: self.deployment(template, certificates, plan),
                candidate: None,
            };
        }
        let agent = &self.deploy.spec.agent;
        let mut record = Record::read(annotations);
        record.note_pods(pods);
        let is_stopped = self.phase_of(&record).is_stopped();
        record.note_spec(agent, &wanted, is_stopped, pods);
        let urgent_hash =
            fingerprint(&(self.deploy.spec.access_rules(), self.restart_causes(certificates)));
        let (change, strategy) = (self.change(&record, &urgent_hash, pods), agent.strategy());
        let is_first_part =
            change.is_some_and(|it| it.comes_in_two_parts(&strategy)) && !self.is_decided(&record);
        let candidate = change
            .filter(|_| !is_first_part)
            .and_then(|it| Candidate::of(record.revision(), wanted.clone(), &strategy, it));

        let progress = candidate.as_ref().map(|it| self.deploy.progress_of(it));
        let restores = is_first_part || matches!(progress, Some((RolloutPhase::RolledBack, _)));
        let mut deploy = self.deploy.clone();
        match (progress, record.proven_agent().filter(|_| restores)) {
            (_, Some(proven)) => deploy.spec.agent = agent.rolled_back_to(proven),
            (Some((phase, step)), _) if !phase.goes_on() => plan.trial_step = Some(step),
            (Some(_), _) => plan.awaits_first_pod = !has_ready_pod(pods, &wanted),
            (None, _) => {}
        }
        plan.has_waited = candidate.is_some() && !plan.awaits_first_pod;
        let renderer = AgentRenderer { deploy: &deploy, is_in_set: true };
        let (template, version) = match restores {
            true => renderer.pod_template(image, certificates),
            false => (template, wanted),
        };
        record.next = plan.trial_step.is_none().then(|| {
            let agent = Some(deploy.spec.agent.restorable());
            let agent = agent.filter(|it| json!(it).to_string().len() <= MAX_AGENT_BYTES);
            Proven { version, urgent_hash, peers: self.peers(), agent }
        });
        record.note_pods(pods);
        plan.record = Some(json!(record).to_string());
        Rollout { deployment: renderer.deployment(template, certificates, plan), candidate }
    }

    fn phase_of(&self, record: &Record) -> RolloutPhase {
        self.deploy.rollout_of(&record.revision()).map(|it| it.phase).unwrap_or_default()
    }

    fn is_decided(&self, record: &Record) -> bool {
        self.phase_of(record).goes_on() || self.phase_of(record).is_stopped()
    }

    /// How the wanted version differs from what runs. Nothing if there is nothing to replace.
    fn change(&self, record: &Record, urgent_hash: &str, pods: &[PodVersion]) -> Option<Change> {
        let Some(proven) = &record.proven else {
            let has_old_pod = pods.iter().any(|(it, is_ready)| *is_ready && *it != record.wanted);
            return has_old_pod.then(Change::default);
        };
        (proven.version != record.wanted).then(|| Change {
            is_restorable: record.is_restorable(&self.deploy.spec.agent),
            is_urgent: proven.urgent_hash != urgent_hash
                || proven.peers.iter().any(|it| !self.peers().contains(it)),
            is_rolled_back: self.phase_of(record) == RolloutPhase::RolledBack,
        })
    }
}

#[cfg(test)]
mod tests;
