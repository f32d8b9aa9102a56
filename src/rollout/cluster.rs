//! An agent on a cluster, reached through the API server with the user's own rights.

use anyhow::{Context, Result, bail};
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};
use kynomesh_api::{AgentDeploy, AgentSet, RolloutOrder};
use serde_json::json;

use super::agent::{AgentName, RunningAgent, set_of};
use crate::place::{Cluster, plain};

const FIELD_MANAGER: &str = "kynomesh-rollout";

pub(crate) struct ClusterAgent {
    deploys: Api<AgentDeploy>,
    sets: Api<AgentSet>,
    /// The AgentDeploy's name.
    name: String,
    place: String,
}

impl ClusterAgent {
    pub(crate) async fn find(name: &AgentName, cluster: &Cluster) -> Result<Self> {
        let (mut found, place) = (cluster.list::<AgentDeploy>().await?, &cluster.place);
        found.retain(|it| name.matches(it));
        let deploy = match &found[..] {
            [only] => only,
            [] => bail!("there is no agent {name} {place}; check --namespace and --kube-context"),
            several => {
                let sets = several.iter().map(set_of).collect::<Vec<_>>().join(", ");
                bail!("the sets {sets} {place} each have an agent {name}; choose with --set")
            }
        };
        Ok(Self {
            deploys: cluster.api(),
            sets: cluster.api(),
            name: deploy.name_any(),
            place: format!("of the set {} {place}", set_of(deploy)),
        })
    }
}

impl RunningAgent for ClusterAgent {
    fn place(&self) -> &str {
        &self.place
    }

    async fn read(&self) -> Result<AgentDeploy> {
        let deploy = self.deploys.get(&self.name).await.map_err(plain);
        deploy.with_context(|| format!("cannot read the AgentDeploy {}", self.name))
    }

    /// An edit passes from the set to the AgentDeploy, and then to its status. So they are read in
    /// that order, after `deploy`. A user who may not read the set is told only of the second step.
    async fn has_unseen_edit(&self, deploy: &AgentDeploy) -> bool {
        let set = self.sets.get(set_of(deploy)).await.ok();
        let is_set_ahead = set.is_some_and(|set| {
            set.status.and_then(|it| it.observed_generation) != set.metadata.generation
        });
        let seen = deploy.status.as_ref().and_then(|it| it.observed_generation);
        is_set_ahead || self.read().await.is_ok_and(|now| now.metadata.generation != seen)
    }

    async fn give(&self, order: RolloutOrder, revision: &str) -> Result<()> {
        let annotations = json!({RolloutOrder::ANNOTATION: order.value_for(revision)});
        let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
        let field_manager = Some(FIELD_MANAGER.to_owned());
        let params = PatchParams { field_manager, ..PatchParams::default() };
        let patched = self.deploys.patch(&self.name, &params, &patch).await.map_err(plain);
        patched.map(drop).with_context(|| format!("cannot annotate the AgentDeploy {}", self.name))
    }
}
