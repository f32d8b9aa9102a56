//! One agent that may sleep: where its brokers are, and the calls that wait for one.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use kynomesh_proto::daemon::ActivatorPlan;
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;

use super::held_calls::HeldCalls;
use crate::{
    config::{AgentAddress, Frontend, Membership, limits},
    discovery::AgentView,
    net::{ProxyResult, Request},
    telemetry::{CallerCounts, UnservedCounts},
    upstream::{Http1Client, Http2Client, OfferUpgrade},
};

/// How long a new activator waits for the daemon, before it does without the agent's card.
const JOIN_TIME: Duration = Duration::from_secs(5);

pub(crate) struct Sleeper {
    pub(crate) membership: Membership,
    pub(crate) frontend: Frontend,
    /// What follows from the card that the agent last gave.
    pub(crate) view: watch::Sender<Arc<AgentView>>,
    pub(crate) held: Arc<HeldCalls>,
    pub(crate) callers: Arc<CallerCounts>,
    pub(crate) unserved: Arc<UnservedCounts>,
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
        frontend: Frontend,
        callers: CallerCounts,
        drain_deadline: CancellationToken,
    ) -> Self {
        Self {
            membership,
            view: watch::Sender::new(AgentView::new(&frontend).into()),
            frontend,
            held: Arc::new(HeldCalls::new()),
            callers: callers.into(),
            unserved: Arc::default(),
            brokers: watch::Sender::default(),
            awake_since: Cell::default(),
            clients: RefCell::default(),
            has_plan: CancellationToken::new(),
            drain_deadline,
        }
    }

    pub(super) fn apply_plan(&self, ActivatorPlan { brokers, card }: ActivatorPlan) {
        self.view.send_replace(
            AgentView::of_known_card(card.unwrap_or_default(), &self.frontend).into(),
        );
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

    /// One of the brokers that take work, as soon as there is one.
    pub(crate) async fn next_broker(&self) -> AgentAddress {
        let mut brokers = self.brokers.subscribe();
        loop {
            if let Some(address) = fastrand::choice(brokers.borrow_and_update().iter()) {
                return address.clone();
            }
            let _ = brokers.changed().await;
        }
    }

    /// Sends a request to the sibling port of a broker.
    pub(crate) async fn send(&self, address: &AgentAddress, request: Request) -> ProxyResult {
        let Membership { agent, identity, .. } = &self.membership;
        // An upgrade takes over its connection, so it gets one of its own.
        if request.extensions().get::<OfferUpgrade>().is_some() {
            let closing = self.drain_deadline.child_token();
            let client = Http1Client::for_broker_of(
                agent,
                identity.clone(),
                address.clone(),
                closing.clone(),
            );
            let closes = closing.drop_guard();
            return Ok(client.send(request).await?.map(|body| body.hold(closes)));
        }
        let (time, deadline) = (limits::SIBLING_CONNECT_TIME, self.drain_deadline.clone());
        let new = || Http2Client::for_broker_of(agent, identity.clone(), time, deadline).into();
        let authority = address.authority().to_string();
        let client = self.clients.borrow_mut().entry(authority).or_insert_with(new).clone();
        client.send(address, request).await
    }
}
