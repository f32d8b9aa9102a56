//! Brokers with their real queues, and a daemon's real sharing, on a paused clock. Messages are
//! late, brokers join and drain, and callers come in bursts and give up.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use fastrand::Rng;
use futures::{
    StreamExt,
    future::join_all,
    stream::{self, FuturesUnordered},
};
use kynomesh_a2a::CallInfo;
use kynomesh_load::{leader::LeaderChoice, share::ShareAllocator};
use kynomesh_proto::daemon::{AdmissionRules, LoadReport, plan};
use tokio::{
    task::{LocalSet, spawn_local},
    time::{Instant, sleep, timeout},
};

use super::{
    acquire::{Admission, Lender},
    applicant::{Applicant, CallerKey, Refusal},
    cap::{Cap, Leader, Permit},
};
use crate::config::limits;

const CALLERS: usize = 4;
const MAX_WAIT_SECONDS: u32 = 8;
const REPORT_PERIOD: Duration = Duration::from_millis(100);
const SAMPLE_PERIOD: Duration = Duration::from_millis(10);

struct World {
    cap: u32,
    rules: AdmissionRules,
    rng: RefCell<Rng>,
    started: Instant,
    brokers: RefCell<BTreeMap<u64, Broker>>,
    daemon: RefCell<Option<(ShareAllocator, LeaderChoice)>>,
    /// These three are by caller.
    running: [Cell<u32>; CALLERS],
    waiting: [Cell<u32>; CALLERS],
    served: [Cell<u32>; CALLERS],
}

struct Broker {
    admission: Rc<Admission<Network>>,
    is_draining: bool,
}

/// One broker's way to the others.
struct Network(Rc<World>, u64);

impl Lender for Network {
    async fn borrow(&self) -> Option<Permit> {
        self.0.pause(1..4).await;
        let brokers = self.0.brokers.borrow();
        let mut others = brokers.iter().filter(|(id, _)| **id != self.1);
        others.find_map(|(_, it)| it.admission.cap.try_take())
    }

    async fn ask_leader(&self, id: u64, applicant: &Applicant) -> Option<Result<Permit, Refusal>> {
        self.0.pause(1..4).await;
        let cap = self.0.brokers.borrow().get(&id)?.admission.cap.clone();
        (cap.leader() == Leader::ThisBroker).then_some(())?;
        Some(cap.wait_for_slot(applicant).await)
    }
}

impl World {
    async fn start(seed: u64, cap: u32, per_caller: u32) -> Rc<Self> {
        let world = Rc::new(Self {
            cap,
            rules: AdmissionRules::new(cap, per_caller, MAX_WAIT_SECONDS, Some(60)),
            rng: Rng::with_seed(seed).into(),
            started: Instant::now(),
            brokers: RefCell::default(),
            daemon: Some(Default::default()).into(),
            running: Default::default(),
            waiting: Default::default(),
            served: Default::default(),
        });
        (1..=3).for_each(|id| world.add_broker(id));
        sleep(Duration::from_secs(4)).await;
        world
    }

    fn random(&self, range: std::ops::Range<u64>) -> u64 {
        self.rng.borrow_mut().u64(range)
    }

    async fn pause(&self, millis: std::ops::Range<u64>) {
        sleep(Duration::from_millis(self.random(millis))).await;
    }

    fn add_broker(self: &Rc<Self>, id: u64) {
        let cap = Arc::new(Cap::new(None));
        cap.apply_plan(0, plan::Cap::Share(0));
        cap.set_rules(self.rules);
        let admission = Rc::new(Admission::new(cap, Some(Network(self.clone(), id))));
        self.brokers.borrow_mut().insert(id, Broker { admission, is_draining: false });
        let world = self.clone();
        spawn_local(async move {
            loop {
                world.report(id);
                sleep(REPORT_PERIOD).await;
            }
        });
    }

    fn report(self: &Rc<Self>, id: u64) {
        let Some((allocator, choice)) = &mut *self.daemon.borrow_mut() else { return };
        let (brokers, now) = (self.brokers.borrow(), self.started.elapsed());
        let Broker { admission, is_draining } = &brokers[&id];
        let (number, held, queue) = admission.cap.next_report();
        allocator.on_report(id, (number, held), *is_draining, now);
        let report = LoadReport { id, held, queue: Some(queue), ..LoadReport::default() };
        choice.on_report(&report, *is_draining, now);
        let leader = choice.choose(self.rules, now);
        allocator.set_leader(leader);
        for (to, (answers, share)) in allocator.shares(self.cap, 1, now) {
            let cap = brokers[&to].admission.cap.clone();
            let (leader, held_elsewhere) = match leader {
                Some(id) if id == to => (Leader::ThisBroker, choice.held_elsewhere()),
                other => (other.map_or(Leader::Nobody, Leader::Sibling), Default::default()),
            };
            spawn_local(async move {
                // Each broker has its own fixed delay, so that its plans arrive in order.
                sleep(Duration::from_millis(1 + to % 5)).await;
                cap.set_leader(leader, held_elsewhere);
                cap.apply_plan(answers, plan::Cap::Share(share));
            });
        }
    }

    fn serving_brokers(&self) -> Vec<u64> {
        self.brokers.borrow().iter().filter(|it| !it.1.is_draining).map(|it| *it.0).collect()
    }

    /// One call, whose caller gives up after `patience` if it has no slot by then.
    async fn call(&self, broker: u64, caller: usize, work: Duration, patience: Duration) {
        let admission = self.brokers.borrow()[&broker].admission.clone();
        let key = CallerKey(caller as u64 + 1);
        let applicant = Applicant::new(key, Duration::ZERO, self.rules.max_wait(), None);
        self.waiting[caller].update(|count| count + 1);
        let result = timeout(patience, admission.acquire(&CallInfo::default(), &applicant)).await;
        self.waiting[caller].update(|count| count - 1);
        assert!(Instant::now() <= applicant.until + limits::LEADER_TIME, "a wait is too long");
        let Ok(Ok(_permit)) = result else { return sleep(work).await };
        self.running[caller].update(|count| count + 1);
        self.served[caller].update(|count| count + 1);
        assert!(self.all_running() <= self.cap, "the cap is passed");
        assert!(self.running[caller].get() <= self.caller_limit(), "a caller's limit is passed");
        sleep(work).await;
        self.running[caller].update(|count| count - 1);
    }

    fn all_running(&self) -> u32 {
        self.running.iter().map(Cell::get).sum()
    }

    fn caller_limit(&self) -> u32 {
        if self.rules.per_caller == 0 { u32::MAX } else { self.rules.per_caller }
    }

    /// The longest time for which a slot was free and unused though a waiting call could have had it.
    async fn longest_waste(&self, span: Duration) -> Duration {
        let (began, mut since, mut longest) = (Instant::now(), Instant::now(), Duration::ZERO);
        while began.elapsed() < span {
            sleep(SAMPLE_PERIOD).await;
            let could_run = |caller: usize| {
                self.waiting[caller].get() > 0 && self.running[caller].get() < self.caller_limit()
            };
            if self.all_running() == self.cap || !(0..CALLERS).any(could_run) {
                since = Instant::now();
            }
            longest = longest.max(since.elapsed());
        }
        longest
    }

    async fn send_bursts(&self) {
        let mut calls = FuturesUnordered::new();
        loop {
            let serve = calls.by_ref().chain(stream::pending()).count();
            let _ = timeout(Duration::from_millis(self.random(0..15_000)), serve).await;
            for _ in 0..self.random(1..40) {
                let broker = self.serving_brokers()[self.random(0..3) as usize];
                let caller = self.random(0..CALLERS as u64) as usize;
                let [work, patience] =
                    [500..3000, 0..40_000].map(|it| Duration::from_millis(self.random(it)));
                calls.push(self.call(broker, caller, work, patience));
            }
        }
    }

    async fn replace_brokers(self: Rc<Self>) {
        for id in 4.. {
            self.pause(5000..30_000).await;
            let leaving = self.serving_brokers()[self.random(0..3) as usize];
            self.add_broker(id);
            self.brokers.borrow_mut().entry(leaving).and_modify(|it| it.is_draining = true);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn no_limit_is_passed_every_wait_ends_and_no_slot_stays_free_while_a_call_waits() {
    for seed in 0..24 {
        let (cap, per_caller) = [(1, 0), (4, 0), (6, 0), (5, 2)][seed as usize % 4];
        let run = async {
            let world = World::start(seed, cap, per_caller).await;
            match seed % 3 {
                0 => drop(world.daemon.take()),
                _ => drop(spawn_local(world.clone().replace_brokers())),
            }
            tokio::select! {
                () = world.send_bursts() => {}
                waste = world.longest_waste(Duration::from_secs(90)) => {
                    assert!(waste <= 6 * REPORT_PERIOD, "seed {seed}: a slot was free for {waste:?}");
                }
            }
            assert!(world.served.iter().all(|calls| calls.get() > 0), "seed {seed}");
        };
        LocalSet::new().run_until(run).await;
    }
}

#[tokio::test(start_paused = true)]
async fn callers_get_equal_shares_wherever_they_arrive_and_however_many_calls_they_have_open() {
    for (seed, cap) in [1, 3, 4, 6].into_iter().enumerate() {
        let run = async {
            let world = World::start(seed as u64, cap, 0).await;
            let connections = [(0, 1), (0, 2), (0, 3), (0, 3), (0, 1), (1, 1), (2, 2), (3, 2)];
            let keep_calling = async |(caller, broker)| loop {
                let work = Duration::from_millis(world.random(100..300));
                world.call(broker, caller, work, Duration::MAX).await;
            };
            let callers = connections.repeat(3).into_iter().map(keep_calling);
            let _ = timeout(Duration::from_secs(200), join_all(callers)).await;
            let mut served = world.served.each_ref().map(Cell::get);
            served.sort_unstable();
            assert!(served[0] * 11 >= served[CALLERS - 1] * 10, "a cap of {cap}: {served:?}");
        };
        LocalSet::new().run_until(run).await;
    }
}
