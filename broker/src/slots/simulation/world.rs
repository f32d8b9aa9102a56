//! One agent's brokers and daemon, and the calls that they have admitted.

use std::{
    cell::{Cell, RefCell},
    ops::Range,
    rc::Rc,
    time::Duration,
};

use fastrand::Rng;
use kynomesh_a2a::CallInfo;
use kynomesh_load::cap_planner::Limit;
use kynomesh_proto::daemon::AdmissionRules;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout},
};

use super::{
    broker::{Addresses, Broker},
    daemon::Daemon,
};
use crate::admission::{Applicant, CallerKey, Permit};

pub(super) struct World {
    pub(super) cap: u32,
    pub(super) rules: AdmissionRules,
    pub(super) addresses: Rc<Addresses>,
    /// Those that wait for a slot or run.
    pub(super) calls: RefCell<Vec<Rc<Call>>>,
    rng: RefCell<Rng>,
    last_id: Cell<u64>,
}

pub(super) struct Call {
    pub(super) broker: u64,
    pub(super) caller: u64,
    pub(super) is_running: Cell<bool>,
    pub(super) has_borrowed: Cell<bool>,
}

/// Takes a call off the list when it ends, or its broker is killed.
struct Listed(Rc<World>, Rc<Call>);

impl Drop for Listed {
    fn drop(&mut self) {
        self.0.calls.borrow_mut().retain(|it| !Rc::ptr_eq(it, &self.1));
    }
}

impl World {
    /// Returns when the brokers have their shares.
    pub(super) async fn start(
        seed: u64,
        brokers: u64,
        cap: u32,
        rules: AdmissionRules,
    ) -> Rc<Self> {
        let daemon = Daemon::start(Limit { cap: Some(cap), is_shared: true, rules }).into();
        let world = Rc::new(Self {
            cap,
            rules,
            addresses: Rc::new(Addresses { daemon, brokers: RefCell::default() }),
            calls: RefCell::default(),
            rng: Rng::with_seed(seed).into(),
            last_id: 0.into(),
        });
        (1..=brokers).for_each(|port| _ = world.start_broker(port));
        sleep(Duration::from_secs(5)).await;
        world
    }

    pub(super) fn random(&self, range: Range<u64>) -> u64 {
        self.rng.borrow_mut().u64(range)
    }

    pub(super) fn random_time(&self, millis: Range<u64>) -> Duration {
        Duration::from_millis(self.random(millis))
    }

    pub(super) fn start_broker(&self, port: u64) -> Rc<Broker> {
        self.last_id.update(|id| id + 1);
        Broker::start(self.last_id.get(), port, self.rules, &self.addresses)
    }

    pub(super) fn start_daemon(&self) {
        let limit = Limit { cap: Some(self.cap), is_shared: true, rules: self.rules };
        self.addresses.daemon.replace(Daemon::start(limit));
    }

    pub(super) fn daemon(&self) -> Rc<Daemon> {
        self.addresses.daemon.borrow().clone()
    }

    pub(super) fn brokers(&self) -> Vec<Rc<Broker>> {
        self.addresses.brokers.borrow().values().cloned().collect()
    }

    pub(super) fn running(&self, filter: impl Fn(&Call) -> bool) -> u32 {
        self.calls.borrow().iter().filter(|it| it.is_running.get() && filter(it)).count() as u32
    }

    /// Starts a call, whose caller gives up after `patience` if it has no slot by then. The receiver
    /// gets the time that it has waited when it is admitted or refused, and which of the two.
    pub(super) fn call(
        self: &Rc<Self>,
        broker: &Rc<Broker>,
        caller: u64,
        work: Duration,
        patience: Duration,
    ) -> oneshot::Receiver<(Duration, bool)> {
        let (world, at, (outcome, told)) = (self.clone(), broker.clone(), oneshot::channel());
        broker.process.spawn(async move {
            let (is_running, has_borrowed) = Default::default();
            let call = Rc::new(Call { broker: at.id, caller, is_running, has_borrowed });
            world.calls.borrow_mut().push(call.clone());
            let (rules, began, info) = (world.rules, Instant::now(), CallInfo::default());
            let _listed = Listed(world, call.clone());
            let key =
                if rules.tells_callers_apart() { CallerKey(caller + 1) } else { CallerKey::NOBODY };
            let applicant = Applicant::new(key, Duration::ZERO, rules.max_wait(), None);
            let result = timeout(patience, at.admission.acquire(&info, &applicant)).await;
            let permit = result.ok().and_then(Result::ok);
            let _ = outcome.send((began.elapsed(), permit.is_some()));
            if let Some(permit) = permit {
                call.is_running.set(true);
                call.has_borrowed.set(matches!(permit, Permit::Borrowed { .. }));
                sleep(work).await;
            }
        });
        told
    }
}
