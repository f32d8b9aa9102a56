//! One namespace of a cluster, by the user's kubeconfig.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Client, Config, Resource,
    api::ListParams,
    config::{KubeConfigOptions, Kubeconfig},
    core::DeserializeGuard,
};
use serde::de::DeserializeOwned;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub(crate) struct Cluster {
    client: Client,
    namespace: String,
    /// Such as "in the namespace n of the cluster c".
    pub(crate) place: String,
}

/// The context that `kubectl` would use, if there is one. This asks no cluster.
pub(super) fn current_context() -> Option<String> {
    Kubeconfig::read().ok()?.current_context.filter(|name| !name.is_empty())
}

impl Cluster {
    pub(super) async fn connect(
        context: Option<String>,
        namespace: Option<String>,
    ) -> Result<Self> {
        let context = context.or_else(current_context);
        let config = load_config(context.clone()).await?;
        let namespace = namespace.unwrap_or_else(|| config.default_namespace.clone());
        let cluster = context.unwrap_or_else(|| config.cluster_url.to_string());
        let place = format!("in the namespace {namespace} of the cluster {cluster}");
        Ok(Self {
            client: Client::try_from(config).context("cannot use the kubeconfig")?,
            namespace,
            place,
        })
    }

    pub(crate) fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(
        &self,
    ) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// One that does not parse is left out, so that it does not hide the others.
    pub(crate) async fn list<K>(&self) -> Result<Vec<K>>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>
            + Clone
            + std::fmt::Debug
            + DeserializeOwned,
    {
        let all =
            self.api::<DeserializeGuard<K>>().list(&ListParams::default()).await.map_err(plain);
        let all =
            all.with_context(|| format!("cannot list the {}s {}", K::kind(&()), self.place))?;
        Ok(all.into_iter().filter_map(|it| it.0.ok()).collect())
    }
}

/// With no context it uses the service account, as in a pipeline's pod.
async fn load_config(context: Option<String>) -> Result<Config> {
    let mut config = match context {
        Some(_) => {
            let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
            Config::from_kubeconfig(&options).await.context("cannot use the kubeconfig")?
        }
        None => Config::incluster().ok().context(
            "no kubeconfig names a current context; set KUBECONFIG, or give --kube-context",
        )?,
    };
    config.connect_timeout = Some(REQUEST_TIMEOUT);
    config.read_timeout = Some(REQUEST_TIMEOUT);
    Ok(config)
}

/// The API server's own sentence, which names the right that is missing.
pub(crate) fn plain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow::Error::msg(status.message),
        other => other.into(),
    }
}
