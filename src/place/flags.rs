//! The flags that say where a set runs.

use anyhow::{Result, bail};

use super::cluster::{Cluster, current_context};

#[derive(clap::Args)]
#[command(next_help_heading = "Where the set runs")]
pub(crate) struct Place {
    /// The set's name, if there are several
    #[arg(long, value_name = "NAME")]
    pub(crate) set: Option<String>,
    #[command(flatten)]
    pub(crate) up: UpFlags,
    #[command(flatten)]
    cluster: Option<ClusterFlags>,
}

#[derive(clap::Args)]
#[group(conflicts_with = "ClusterFlags")]
pub(crate) struct UpFlags {
    /// Under `kynomesh up`. That is the default, but for a change by a user who has a kubeconfig
    #[arg(long)]
    local: bool,
    /// The same, under the `up` whose daemon has this port
    #[arg(long, value_name = "PORT")]
    pub(crate) daemon_port: Option<u16>,
}

#[derive(clap::Args)]
struct ClusterFlags {
    /// On the cluster of the kubeconfig's current context
    #[arg(long)]
    cluster: bool,
    /// The same, for this context
    #[arg(long, value_name = "NAME")]
    kube_context: Option<String>,
    /// The same, in this namespace [default: that of the context]
    #[arg(long, short, value_name = "NAME")]
    namespace: Option<String>,
}

impl Place {
    /// Nothing if no flag names a cluster.
    pub(crate) async fn cluster(&self) -> Result<Option<Cluster>> {
        let Some(ClusterFlags { kube_context, namespace, .. }) = &self.cluster else {
            return Ok(None);
        };
        Cluster::connect(kube_context.clone(), namespace.clone()).await.map(Some)
    }

    pub(crate) fn is_chosen(&self) -> bool {
        self.up.local || self.up.daemon_port.is_some() || self.cluster.is_some()
    }

    /// Call it before a change. The same file often runs in both places, so a name does not say which
    /// is meant. `found` is what has been found under `up`.
    pub(crate) fn check_is_meant(&self, found: &str) -> Result<()> {
        match current_context().filter(|_| !self.is_chosen()) {
            Some(context) => {
                bail!("give --local for {found}, or --cluster for one on the cluster {context}")
            }
            None => Ok(()),
        }
    }
}
