//! The state that the controller's loops share.

use std::{cell::RefCell, collections::HashMap, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use kube::{Api, Client, api::DynamicObject, runtime::events::Recorder};
use kynomesh_api::Configuration;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    cache::{Cache, Writers},
    credential_checks::CredentialChecks,
};
use crate::{
    metrics::Metrics,
    render::{Image, meta::Kind},
};

/// The field manager, and the source of events.
pub(super) const FIELD_MANAGER: &str = "kynomesh-controller";
/// The time limit for one reconcile, or one pass of the gate.
pub(super) const RECONCILE_TIMEOUT: Duration = Duration::from_secs(60);

/// For each of an owner's objects: the digests of what was last applied, and of the object that
/// resulted.
pub(super) type Applied = HashMap<(Kind, String), (u64, Value)>;

pub(crate) struct Context {
    client: Client,
    pub(super) config: Configuration,
    pub(super) image: Image,
    pub(crate) cache: Cache,
    pub(super) events: Recorder,
    pub(super) metrics: Metrics,
    /// By the owner's UID: what was last applied, and since when its reconciles have been failing.
    pub(super) applied: RefCell<HashMap<String, Applied>>,
    pub(super) failing_since: RefCell<HashMap<String, Instant>>,
    pub(super) credential_checks: CredentialChecks,
}

impl Context {
    pub(crate) fn new(
        client: Client,
        config: Configuration,
        image: Image,
        metrics: Metrics,
    ) -> (Self, Writers) {
        let selector = &config.integrations.pod_options.namespace_selector;
        let (cache, writers) =
            Cache::new(config.has_gate(), config.has_gate() && *selector != Default::default());
        let events = Recorder::new(client.clone(), FIELD_MANAGER.into());
        let context = Self {
            client,
            config,
            image,
            cache,
            events,
            metrics,
            applied: RefCell::default(),
            failing_since: RefCell::default(),
            credential_checks: CredentialChecks::default(),
        };
        (context, writers)
    }

    /// Fills the cache and keeps it current, also while another replica leads.
    pub(crate) async fn watch(&self, writers: Writers, namespace: Option<&str>) {
        let watches = writers.into_iter().map(|(kind, writer)| {
            let api = match namespace.filter(|_| kind != Kind::Namespace) {
                Some(namespace) => self.api(kind, namespace),
                None => Api::all_with(self.client.clone(), &kind.resource()),
            };
            self.cache.watch(api, kind, writer)
        });
        // Unlike `join_all`, this polls only the watch that has an event.
        FuturesUnordered::from_iter(watches).collect().await
    }

    pub(super) fn api(&self, kind: Kind, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), namespace, &kind.resource())
    }
}
