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
/// Half of what Kubernetes allows for all of an object's annotations. A larger agent is only halted.
const MAX_AGENT_BYTES: usize = 128 << 10;

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    version: u32,
    /// The spec's `revision_hash`, and how often that has changed.
    revision_hash: String,
    edits: u32,
    proven: Option<Proven>,
}

/// The last version that was rolled out in full.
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

    fn note_spec(&mut self, agent: &Agent) {
        let hash = agent.revision_hash();
        self.edits = self.edits.saturating_add((hash != self.revision_hash).into());
        (self.version, self.revision_hash) = (RECORD_VERSION, hash);
    }

    fn proven_agent(&self) -> Option<&Agent> {
        self.proven.as_ref()?.agent.as_ref()
    }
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
        if !self.is_in_set {
            return Rollout {
                deployment: self.deployment(image, certificates, plan),
                candidate: None,
            };
        }
        let mut record = Record::read(annotations);
        record.note_spec(&self.deploy.spec.agent);
        let urgent_hash =
            fingerprint(&(self.deploy.spec.access_rules(), self.restart_causes(certificates)));
        let candidate =
            self.candidate(self.pod_template(image, certificates).1, &record, &urgent_hash, pods);

        let mut deploy = self.deploy.clone();
        match (candidate.as_ref().map(|it| self.deploy.progress_of(it)), record.proven_agent()) {
            (Some((RolloutPhase::RolledBack, _)), Some(proven)) => {
                deploy.spec.agent = deploy.spec.agent.rolled_back_to(proven);
            }
            (Some((phase, step)), _) if !phase.goes_on() => plan.trial_step = Some(step),
            _ => {}
        }
        let renderer = AgentRenderer { deploy: &deploy, is_in_set: true };
        let version = renderer.pod_template(image, certificates).1;
        let is_rolled_out = pods.iter().all(|(of_pod, _)| *of_pod == version)
            && pods.iter().any(|(_, is_ready)| *is_ready);
        if is_rolled_out && plan.trial_step.is_none() {
            let agent = Some(deploy.spec.agent.restorable());
            let agent = agent.filter(|it| json!(it).to_string().len() <= MAX_AGENT_BYTES);
            record.proven = Some(Proven { version, urgent_hash, peers: self.peers(), agent });
        }
        plan.record = Some(json!(record).to_string());
        Rollout { deployment: renderer.deployment(image, certificates, plan), candidate }
    }

    fn candidate(
        &self,
        version: String,
        record: &Record,
        urgent_hash: &str,
        pods: &[PodVersion],
    ) -> Option<Candidate> {
        let agent = &self.deploy.spec.agent;
        let change = match &record.proven {
            Some(proven) if proven.version == version => return None,
            Some(proven) => Change {
                is_restorable: proven.agent.as_ref().is_some_and(|it| *it != agent.restorable()),
                is_urgent: proven.urgent_hash != urgent_hash
                    || proven.peers.iter().any(|it| !self.peers().contains(it)),
            },
            None if pods.iter().any(|(of_pod, is_ready)| *is_ready && *of_pod != version) => {
                Change::default()
            }
            None => return None,
        };
        // With the hash, it is new even if the Deployment has been deleted and the count is lost.
        let revision = format!("{}-{}", record.edits, record.revision_hash);
        Candidate::of(revision, version, &agent.strategy(), change)
    }
}

#[cfg(test)]
mod tests;
