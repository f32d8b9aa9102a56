//! The fleet on Kubernetes: a set's AgentDeploys, and a ConfigMap for the daemon's state.

use std::{cell::RefCell, collections::HashMap, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{
        WatchStreamExt,
        reflector::{self, Store},
        watcher,
    },
};
use kynomesh_api::{AgentDeploy, AutoscalerStatus, CardStatus, names};
use serde_json::json;
use tokio::time::Instant;
use tower::BoxError;
use tracing::warn;

use crate::Fleet;

const MANAGER: &str = "kynomesh-daemon";
/// Under load, the reason and what is learned change all the time. They are written no more often.
const WRITE_PERIOD: Duration = Duration::from_secs(10);

/// It can do no more than the daemon's Role allows.
pub struct Cluster {
    set: String,
    deploys: Api<AgentDeploy>,
    /// One for each agent, since the Role names them one by one.
    watched: Vec<Store<AgentDeploy>>,
    state: (Api<ConfigMap>, String),
    published: RefCell<HashMap<String, Instant>>,
}

impl Cluster {
    /// Starts to watch the set's agents, which are given by their short names.
    pub async fn connect(
        namespace: &str,
        set: &str,
        agents: &[String],
    ) -> Result<Self, kube::Error> {
        let client = Client::try_default().await?;
        let deploys = Api::namespaced(client.clone(), namespace);
        let watch = |agent: &String| {
            let (store, writer) = reflector::store();
            let only_this = watcher::Config::default()
                .fields(&format!("metadata.name={}", names::within(set, agent)));
            let events = watcher(deploys.clone(), only_this).default_backoff().reflect(writer);
            tokio::spawn(events.for_each(async |event| {
                if let Err(error) = event {
                    warn!(%error, "cannot watch an agent; trying again");
                }
            }));
            store
        };
        Ok(Self {
            set: set.to_owned(),
            watched: agents.iter().map(watch).collect(),
            deploys,
            state: (Api::namespaced(client, namespace), names::within(set, names::DAEMON)),
            published: RefCell::default(),
        })
    }
}

fn params() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() }
}

impl Fleet for Cluster {
    const STORE_PERIOD: Duration = WRITE_PERIOD;

    async fn agents(&self) -> Result<Vec<AgentDeploy>, BoxError> {
        let mut agents = Vec::new();
        for store in &self.watched {
            store.wait_until_ready().await?;
            // One that only has the name of the set's agent is someone else's.
            let is_owned = |it: &AgentDeploy| {
                it.owner_references()
                    .iter()
                    .any(|owner| owner.kind == "AgentSet" && owner.name == self.set)
            };
            agents.extend(store.find(is_owned).as_deref().cloned());
        }
        Ok(agents)
    }

    async fn scale(&self, agent: &AgentDeploy, replicas: u32) -> Result<(), BoxError> {
        let patch = Patch::Merge(json!({"spec": {"replicas": replicas}}));
        self.deploys.patch_scale(&agent.name_any(), &params(), &patch).await?;
        Ok(())
    }

    async fn publish(
        &self,
        agent: &AgentDeploy,
        status: &AutoscalerStatus,
    ) -> Result<(), BoxError> {
        let (name, old) =
            (agent.name_any(), agent.status.as_ref().and_then(|it| it.autoscaler.as_ref()));
        let is_due =
            self.published.borrow().get(&name).is_none_or(|at| at.elapsed() >= WRITE_PERIOD);
        if old.is_none_or(|old| {
            old.desired_replicas != status.desired_replicas || is_due && old != status
        }) {
            let patch = Patch::Merge(json!({"status": {"autoscaler": status}}));
            self.deploys.patch_status(&name, &params(), &patch).await?;
            self.published.borrow_mut().insert(name, Instant::now());
        }
        Ok(())
    }

    async fn record_card(&self, agent: &AgentDeploy, card: &CardStatus) -> Result<(), BoxError> {
        let patch = Patch::Merge(json!({"status": {"card": card}}));
        self.deploys.patch_status(&agent.name_any(), &params(), &patch).await?;
        Ok(())
    }

    async fn load(&self, name: &str) -> Result<Option<Vec<u8>>, BoxError> {
        let (api, state) = &self.state;
        Ok(api
            .get(state)
            .await?
            .data
            .and_then(|mut data| data.remove(name))
            .map(String::into_bytes))
    }

    async fn store(&self, name: &str, contents: &[u8]) -> Result<(), BoxError> {
        let (api, state) = &self.state;
        api.patch(
            state,
            &params(),
            &Patch::Merge(json!({"data": {name: str::from_utf8(contents)?}})),
        )
        .await?;
        Ok(())
    }
}
