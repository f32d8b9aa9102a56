//! An agent on a cluster, reached through the API server with the user's own rights.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use kube::{
    Api, Client, Config, ResourceExt,
    api::{ListParams, Patch, PatchParams},
    config::{KubeConfigOptions, Kubeconfig},
    core::DeserializeGuard,
};
use kynomesh_api::{AgentDeploy, AgentSet, RolloutOrder};
use serde_json::json;

use super::agent::{AgentName, RunningAgent, set_of};

const FIELD_MANAGER: &str = "kynomesh-rollout";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

/// The context that `kubectl` would use, if there is one. This asks no cluster.
pub(crate) fn current_context() -> Option<String> {
    Kubeconfig::read().ok()?.current_context.filter(|name| !name.is_empty())
}

pub(crate) struct ClusterAgent {
    deploys: Api<AgentDeploy>,
    sets: Api<AgentSet>,
    /// The AgentDeploy's name.
    name: String,
    place: String,
}

impl ClusterAgent {
    pub(crate) async fn find(
        name: &AgentName,
        context: Option<String>,
        namespace: Option<String>,
    ) -> Result<Self> {
        let context = context.or_else(current_context);
        let config = load_config(context.clone()).await?;
        let namespace = namespace.unwrap_or_else(|| config.default_namespace.clone());
        let cluster = context.unwrap_or_else(|| config.cluster_url.to_string());
        let place = format!("in the namespace {namespace} of the cluster {cluster}");
        let client = Client::try_from(config).context("cannot use the kubeconfig")?;

        // One that does not parse must not hide the others.
        let all = Api::<DeserializeGuard<AgentDeploy>>::namespaced(client.clone(), &namespace);
        let all = all.list(&ListParams::default()).await.map_err(plain);
        let all = all.with_context(|| format!("cannot list the AgentDeploys {place}"))?;
        let found: Vec<_> =
            all.into_iter().filter_map(|it| it.0.ok()).filter(|it| name.matches(it)).collect();
        let deploy = match &found[..] {
            [only] => only,
            [] => bail!("there is no agent {name} {place}; check --namespace and --context"),
            several => {
                let sets = several.iter().map(set_of).collect::<Vec<_>>().join(", ");
                bail!("the sets {sets} {place} each have an agent {name}; choose with --set")
            }
        };
        Ok(Self {
            deploys: Api::namespaced(client.clone(), &namespace),
            sets: Api::namespaced(client, &namespace),
            name: deploy.name_any(),
            place: format!("of the set {} {place}", set_of(deploy)),
        })
    }
}

/// With no context it uses the service account, as in a pipeline's pod.
async fn load_config(context: Option<String>) -> Result<Config> {
    let mut config = match context {
        Some(_) => {
            let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
            Config::from_kubeconfig(&options).await.context("cannot use the kubeconfig")?
        }
        None => Config::incluster()
            .ok()
            .context("no kubeconfig names a current context; set KUBECONFIG, or give --context")?,
    };
    config.connect_timeout = Some(REQUEST_TIMEOUT);
    config.read_timeout = Some(REQUEST_TIMEOUT);
    Ok(config)
}

/// The API server's own sentence, which names the right that is missing.
fn plain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow::Error::msg(status.message),
        other => other.into(),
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
