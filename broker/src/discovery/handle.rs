//! What the rest of the broker holds, to read what is known of the agent and to ask for more.

use std::{sync::Arc, time::Duration};

use kynomesh_a2a::{Binding, card::Interface};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, timeout},
};

use super::{
    agent_view::AgentView,
    find_card::CardAnswer,
    health::{Health, Unhealthy},
    probe_queue::ProbeQueue,
};
use crate::{
    config::{AgentAddress, Config},
    drain::Drain,
};

/// All threads share it. `prober.rs` keeps it up to date.
pub(crate) struct Discovery {
    pub(super) view: watch::Sender<Arc<AgentView>>,
    pub(super) grpc_address: Mutex<Arc<AgentAddress>>,
    pub(super) card_probes: ProbeQueue<CardAnswer>,
    pub(super) health_probes: ProbeQueue<Health>,
    pub(super) last_health: Mutex<LastHealth>,
    /// Notified when that changes.
    pub(crate) health_changed: Notify,
    pub(super) config: Arc<Config>,
    pub(super) drain: Arc<Drain>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum LastHealth {
    Healthy,
    /// No probe since this time has been answered.
    SilentSince(Instant),
    Failing,
}

impl Discovery {
    pub(crate) fn view(&self) -> Arc<AgentView> {
        self.view.borrow().clone()
    }

    pub(crate) fn watch_view(&self) -> watch::Receiver<Arc<AgentView>> {
        self.view.subscribe()
    }

    /// Where the agent serves gRPC.
    pub(crate) fn grpc_address(&self) -> Arc<AgentAddress> {
        self.grpc_address.lock().clone()
    }

    /// The binding and the path of the first interface in the card that is not of A2A 0.3.
    pub(crate) fn endpoint_of_latest_version(&self) -> Option<(Binding, String)> {
        let view = self.view();
        let mut latest = view.interfaces().filter(|it| !it.version.starts_with('0'));
        latest.find_map(|it| {
            Some((*it.bindings().first()?, view.path_of(it, &self.config.frontend).into_owned()))
        })
    }

    /// Whether the agent was healthy at the last probe, and the replica is to stay.
    pub(crate) fn takes_new_work(&self) -> bool {
        *self.last_health.lock() == LastHealth::Healthy && !self.drain.retiring.is_cancelled()
    }

    /// Whether the agent may just be busy: it has failed no probe, except by a silence that is still
    /// shorter than `limit`.
    pub(crate) fn may_be_busy(&self, limit: Duration) -> bool {
        match *self.last_health.lock() {
            LastHealth::Healthy => true,
            LastHealth::SilentSince(since) => since.elapsed() < limit,
            LastHealth::Failing => false,
        }
    }

    /// The result of a probe that begins after now.
    pub(crate) async fn check_health(&self) -> Health {
        let stopping = || Err(Unhealthy::Failing("the broker is stopping".to_owned()));
        self.health_probes.fresh_result().await.unwrap_or_else(stopping)
    }

    /// Has the card fetched again, and waits for that as long as for a probe.
    pub(crate) async fn refresh_card(&self) {
        let _ = timeout(self.config.probe_time, self.card_probes.fresh_result()).await;
    }

    /// Has the card and the health probed soon, and does not wait.
    pub(crate) fn request_probes(&self) {
        self.card_probes.request();
        self.health_probes.request();
    }

    /// Takes note of the interfaces in a card that a caller fetched, and says whether any is new.
    pub(crate) fn learn(&self, interfaces: Vec<Interface>) -> bool {
        self.view.send_if_modified(|view| {
            let wider = view.with_seen(interfaces, &self.config.frontend);
            wider.map(|wider| *view = Arc::new(wider)).is_some()
        })
    }
}
