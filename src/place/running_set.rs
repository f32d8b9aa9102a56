//! A running set, reached as its operator.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kynomesh_api::{AgentSet, names};
use kynomesh_daemon::Backend;
use kynomesh_operator::Operator;
use kynomesh_proto::ports;
use kynomesh_runner::RunningUp;
use kynomesh_trust::{CA_FILE, CERT_FILE, DAEMON_NAME, JOURNAL_NAME, KEY_FILE};
use tonic::transport::Channel;

use super::{
    cluster::{Cluster, plain},
    flags::Place,
    port_forward::{self, Workload},
};

pub(crate) struct RunningSet {
    /// Such as "the set s under `up`".
    pub(crate) description: String,
    pub(crate) operator: Operator,
    pub(crate) daemon: DaemonAccess,
}

/// How the set's dashboard is reached.
pub(crate) enum DaemonAccess {
    /// Under `up` it has a link of its own.
    Link(String),
    Forwarded(Channel),
}

impl RunningSet {
    pub(crate) async fn find(place: &Place) -> Result<Self> {
        match place.cluster().await? {
            Some(cluster) => Self::on_cluster(&cluster, place.set.as_deref()).await,
            None => Self::under_up(place).await,
        }
    }

    async fn under_up(place: &Place) -> Result<Self> {
        let mut found = Vec::new();
        for up in RunningUp::all() {
            let port = up.daemon_port;
            // One that has only just started has listed no agents yet.
            let Some(spec) = up.backend.agents().await.unwrap_or_default().pop().map(|it| it.spec)
            else {
                continue;
            };
            let name = spec.agent_set_name.unwrap_or_default();
            if place.set.as_ref().is_none_or(|it| *it == name)
                && place.up.daemon_port.is_none_or(|it| it == port)
            {
                found.push((
                    format!("the set {name} under `up --daemon-port={port}`"),
                    up,
                    spec.journal,
                ));
            }
        }
        let (description, up, journal) = match <[_; 1]>::try_from(found) {
            Ok([only]) => only,
            Err(none) if none.is_empty() => {
                bail!(
                    "no `kynomesh up` of this user, with this TMPDIR, runs such a set; for one on a cluster, give --cluster"
                )
            }
            Err(several) => {
                let all: Vec<_> =
                    several.into_iter().map(|(description, ..)| description).collect();
                bail!("there is {}; choose with --set or --daemon-port", all.join(", and "))
            }
        };
        journal.ok_or_else(|| has_no_journal(&description))?;
        let (operator, link) = (Operator::new(up.journal()), up.dashboard_link());
        let link = link.with_context(|| format!("{description} has ended"))?;
        Ok(Self { description, operator, daemon: DaemonAccess::Link(link) })
    }

    async fn on_cluster(cluster: &Cluster, wanted: Option<&str>) -> Result<Self> {
        let (mut sets, place) = (cluster.list::<AgentSet>().await?, &cluster.place);
        sets.retain(|it| wanted.is_none_or(|wanted| it.name_any() == wanted));
        let set = match &sets[..] {
            [only] => only,
            [] => bail!("there is no such set {place}; check --namespace and --kube-context"),
            several => {
                let names: Vec<_> = several.iter().map(AgentSet::name_any).collect();
                bail!("there are the sets {} {place}; choose with --set", names.join(", "))
            }
        };
        let (name, description) = (set.name_any(), format!("the set {} {place}", set.name_any()));
        if !set.spec.journal().is_enabled() {
            return Err(has_no_journal(&description));
        }
        let tls = read_certificate(cluster, &names::operator_secret_name(&name)).await?;
        let forward = |name, port, server_name| {
            port_forward::channel(
                cluster.api(),
                Workload { name, port, server_name },
                Arc::clone(&tls),
            )
        };
        let journal = forward(names::journal_name(&name), ports::JOURNAL, JOURNAL_NAME);
        let daemon = forward(names::child_name(&name, names::DAEMON), ports::DAEMON, DAEMON_NAME);
        Ok(Self {
            description,
            operator: Operator::new(journal),
            daemon: DaemonAccess::Forwarded(daemon),
        })
    }
}

fn has_no_journal(set: &str) -> anyhow::Error {
    anyhow!("{set} has its journal turned off, so it keeps no tasks")
}

/// The key stays in memory.
async fn read_certificate(cluster: &Cluster, name: &str) -> Result<Arc<rustls::ClientConfig>> {
    let read = async {
        let data = cluster.api::<Secret>().get(name).await.map_err(plain)?.data.unwrap_or_default();
        let [authority, cert, key] =
            [CA_FILE, CERT_FILE, KEY_FILE].map(|it| data.get(it).map_or(&[][..], |it| &it.0));
        anyhow::Ok(kynomesh_trust::client_from_pem(authority, cert, key)?.into())
    };
    read.await
        .with_context(|| format!("cannot read the operator's certificate from the Secret {name}"))
}
