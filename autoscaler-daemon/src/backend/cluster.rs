//! The Kubernetes backend: a set's AgentDeploys, and a ConfigMap for the saved state.

use std::{cell::RefCell, collections::HashMap, sync::Arc, time::Duration};

use futures::{StreamExt, future};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{
        WatchStreamExt,
        reflector::{self, Store},
        watcher::{self, Event, watcher},
    },
};
use kynomesh_api::{AgentDeploy, AutoscalerStatus, CardStatus, RolloutStatus, Verdict, names};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;
use tower::BoxError;
use tracing::warn;

use super::Backend;
use crate::rollout::judge::RolloutDecision;

const FIELD_MANAGER: &str = "kynomesh-daemon";
/// The least time between writes of the status or the saved state. Under load both change every
/// second, which would be too many writes.
const WRITE_PERIOD: Duration = Duration::from_secs(10);
/// A watch resumes with no event, so it counts as sound once it has not failed for this long. That
/// is longer than its backoff.
const RECOVERY_TIME: Duration = Duration::from_secs(70);

/// The backend on Kubernetes. It uses only the rights in the daemon's Role.
pub struct ClusterBackend {
    set: String,
    deploys: Api<AgentDeploy>,
    /// One watch for each agent, because the Role grants access to AgentDeploys by name.
    watched: Vec<Watch>,
    state: (Api<ConfigMap>, String),
    /// When each field of each agent's status was last written.
    written: RefCell<HashMap<(String, &'static str), Instant>>,
}

struct Watch {
    store: Store<AgentDeploy>,
    /// When it last failed, unless it has delivered the agent since.
    failed_at: Arc<Mutex<Option<Instant>>>,
}

impl ClusterBackend {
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
                .fields(&format!("metadata.name={}", names::child_name(set, agent)));
            let events = watcher(deploys.clone(), only_this).default_backoff().reflect(writer);
            let watch = Watch { store, failed_at: Arc::default() };
            let failed_at = watch.failed_at.clone();
            tokio::spawn(events.for_each(move |event| {
                match event {
                    Ok(Event::Init | Event::InitApply(_)) => {}
                    Ok(_) => *failed_at.lock() = None,
                    Err(error) => {
                        warn!(%error, "cannot watch an agent; trying again");
                        *failed_at.lock() = Some(Instant::now());
                    }
                }
                future::ready(())
            }));
            watch
        };
        Ok(Self {
            set: set.to_owned(),
            watched: agents.iter().map(watch).collect(),
            deploys,
            state: (Api::namespaced(client, namespace), names::child_name(set, names::DAEMON)),
            written: RefCell::default(),
        })
    }

    fn is_write_due(&self, agent: &AgentDeploy, field: &'static str) -> bool {
        let written = self.written.borrow().get(&(agent.name_any(), field)).copied();
        written.is_none_or(|at| at.elapsed() >= WRITE_PERIOD)
    }

    async fn write_status(
        &self,
        agent: &AgentDeploy,
        field: &'static str,
        value: Value,
    ) -> Result<(), BoxError> {
        let patch = Patch::Merge(json!({"status": {field: value}}));
        self.deploys.patch_status(&agent.name_any(), &patch_params(), &patch).await?;
        self.written.borrow_mut().insert((agent.name_any(), field), Instant::now());
        Ok(())
    }
}

fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() }
}

impl Backend for ClusterBackend {
    const STORE_PERIOD: Duration = WRITE_PERIOD;

    async fn agents(&self) -> Result<Vec<AgentDeploy>, BoxError> {
        let mut agents = Vec::new();
        for Watch { store, .. } in &self.watched {
            store.wait_until_ready().await?;
            // An AgentDeploy that has the right name but another owner is not this set's.
            let is_owned = |it: &AgentDeploy| {
                let mut owners = it.owner_references().iter();
                owners.any(|owner| owner.kind == "AgentSet" && owner.name == self.set)
            };
            agents.extend(store.find(is_owned).as_deref().cloned());
        }
        Ok(agents)
    }

    fn is_current(&self) -> bool {
        let mut failures = self.watched.iter().filter_map(|watch| *watch.failed_at.lock());
        failures.all(|at| at.elapsed() >= RECOVERY_TIME)
    }

    async fn scale(&self, agent: &AgentDeploy, replicas: u32) -> Result<(), BoxError> {
        let patch = Patch::Merge(json!({"spec": {"replicas": replicas}}));
        self.deploys.patch_scale(&agent.name_any(), &patch_params(), &patch).await?;
        Ok(())
    }

    async fn publish(
        &self,
        agent: &AgentDeploy,
        status: &AutoscalerStatus,
    ) -> Result<(), BoxError> {
        let old = agent.status.as_ref().and_then(|it| it.autoscaler.as_ref());
        let is_due = self.is_write_due(agent, "autoscaler");
        if old.is_none_or(|old| {
            old.desired_replicas != status.desired_replicas
                || old.cordoned != status.cordoned
                || is_due && old != status
        }) {
            self.write_status(agent, "autoscaler", json!(status)).await?;
        }
        Ok(())
    }

    async fn publish_rollout(
        &self,
        agent: &AgentDeploy,
        RolloutDecision { status, halted, .. }: &RolloutDecision,
    ) -> Result<(), BoxError> {
        let old = agent.status.clone().unwrap_or_default();
        if old.rollout.as_ref().map(RolloutStatus::stage)
            != status.as_ref().map(RolloutStatus::stage)
            || self.is_write_due(agent, "rollout") && old.rollout != *status
        {
            self.write_status(agent, "rollout", json!(status)).await?;
        }
        if old.halted != *halted {
            self.write_status(agent, "halted", json!(halted)).await?;
        }
        Ok(())
    }

    async fn publish_verdict(
        &self,
        agent: &AgentDeploy,
        verdict: &Verdict,
    ) -> Result<(), BoxError> {
        let old = agent.status.clone().unwrap_or_default();
        let is_due = self.is_write_due(agent, "verdict");
        if old.verdict.is_none_or(|old| old.state != verdict.state || is_due && old != *verdict) {
            self.write_status(agent, "verdict", json!(verdict)).await?;
        }
        Ok(())
    }

    async fn record_card(&self, agent: &AgentDeploy, card: &CardStatus) -> Result<(), BoxError> {
        self.write_status(agent, "card", json!(card)).await
    }

    async fn load(&self, name: &str) -> Result<Option<Vec<u8>>, BoxError> {
        let (api, state) = &self.state;
        let files = api.get(state).await?.data;
        Ok(files.and_then(|mut files| files.remove(name)).map(String::into_bytes))
    }

    async fn store(&self, name: &str, contents: &[u8]) -> Result<(), BoxError> {
        let (api, state) = &self.state;
        let patch = Patch::Merge(json!({"data": {name: str::from_utf8(contents)?}}));
        api.patch(state, &patch_params(), &patch).await?;
        Ok(())
    }
}
