//! One agent that may sleep: where its brokers are, and the calls that wait for one.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    future::pending,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use kynomesh_proto::daemon::{ActivatorPlan, AdmissionRules, plan};
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    admission::{Applicant, Cap, Refusal},
    config::{AgentAddress, Membership, limits},
    discovery::Discovery,
    upstream::Http2Client,
};

/// How long a new activator waits for the daemon, before it does without the agent's card.
const JOIN_TIME: Duration = Duration::from_secs(5);

pub(crate) struct Sleeper {
    pub(super) membership: Membership,
    pub(crate) discovery: Arc<Discovery>,
    /// A cap with no slots, whose fair queue bounds the calls that are held.
    pub(crate) held: Arc<Cap>,
    /// Changes whenever a call joins that queue.
    pub(super) arrivals: watch::Sender<()>,
    /// The sibling addresses of the brokers that take work.
    brokers: watch::Sender<Vec<AgentAddress>>,
    /// Since when there has been one.
    awake_since: Cell<Option<Instant>>,
    clients: RefCell<HashMap<String, Rc<Http2Client>>>,
    has_plan: CancellationToken,
    drain_deadline: CancellationToken,
}

impl Sleeper {
    pub(crate) fn new(
        membership: Membership,
        discovery: Discovery,
        drain_deadline: CancellationToken,
    ) -> Self {
        let held = Cap::new(None);
        held.apply_plan(0, plan::Cap::Own(0));
        held.set_rules(AdmissionRules::new(0, 0, u32::MAX, Some(limits::HELD_CALLS)));
        Self {
            membership,
            discovery: Arc::new(discovery),
            held: Arc::new(held),
            arrivals: watch::Sender::default(),
            brokers: watch::Sender::default(),
            awake_since: Cell::default(),
            clients: RefCell::default(),
            has_plan: CancellationToken::new(),
            drain_deadline,
        }
    }

    pub(super) fn apply_plan(&self, ActivatorPlan { brokers, card }: ActivatorPlan) {
        self.discovery.set_known_card(card.unwrap_or_default());
        self.clients.borrow_mut().retain(|address, _| brokers.contains(address));
        self.brokers.send_replace(brokers.iter().flat_map(|address| address.parse()).collect());
        self.awake_since
            .update(|since| self.is_awake().then(|| since.unwrap_or_else(Instant::now)));
        self.has_plan.cancel();
    }

    /// Returns when it has the daemon's first plan, or has waited long enough for that.
    pub(crate) async fn wait_for_daemon(&self) {
        let _ = timeout(JOIN_TIME, self.has_plan.cancelled()).await;
    }

    pub(crate) fn is_awake(&self) -> bool {
        !self.brokers.borrow().is_empty()
    }

    pub(crate) fn awake_for(&self) -> Option<Duration> {
        self.awake_since.get().map(|since| since.elapsed())
    }

    /// One of the brokers that take work, as soon as there is one, and the client for it.
    pub(crate) async fn next_broker(&self) -> (AgentAddress, Rc<Http2Client>) {
        let mut brokers = self.brokers.subscribe();
        let address = loop {
            if let Some(address) = fastrand::choice(brokers.borrow_and_update().iter()) {
                break address.clone();
            }
            let _ = brokers.changed().await;
        };
        let Membership { agent, identity, .. } = &self.membership;
        let (time, deadline) = (limits::SIBLING_CONNECT_TIME, self.drain_deadline.clone());
        let new = || Http2Client::for_broker_of(agent, identity.clone(), time, deadline).into();
        let client = self
            .clients
            .borrow_mut()
            .entry(address.authority().to_string())
            .or_insert_with(new)
            .clone();
        (address, client)
    }

    /// Counts a call as held, which wakes the agent. Returns if it may be held no longer.
    pub(crate) async fn hold(&self, applicant: &Applicant) -> Refusal {
        self.arrivals.send_replace(());
        match self.held.wait_for_slot(applicant).await {
            Err(refusal) => refusal,
            Ok(_) => pending().await,
        }
    }
}
