//! The queue while nothing fails. Brokers join and drain, and callers come in bursts and give up.

use std::{cell::Cell, rc::Rc, time::Duration};

use futures::{
    StreamExt,
    future::join_all,
    stream::{self, FuturesUnordered},
};
use kynomesh_proto::daemon::AdmissionRules;
use tokio::{
    task::{LocalSet, spawn_local},
    time::{Instant, sleep, timeout},
};

use super::{
    broker::{Broker, CHANGE_PERIOD},
    process::State,
    world::World,
};
use crate::config::limits;

const CALLERS: u64 = 4;
const MAX_WAIT_SECONDS: u32 = 8;
const SAMPLE_PERIOD: Duration = Duration::from_millis(10);

struct Callers {
    world: Rc<World>,
    served: [Cell<u32>; CALLERS as usize],
}

impl Callers {
    async fn start(seed: u64, cap: u32, per_caller: u32) -> Self {
        let rules = AdmissionRules::new(cap, per_caller, MAX_WAIT_SECONDS, Some(60));
        Self { world: World::start(seed, 3, cap, rules).await, served: Default::default() }
    }

    async fn call(&self, broker: Rc<Broker>, caller: u64, work: Duration, patience: Duration) {
        let world = &self.world;
        let (waited, is_admitted) = world.call(&broker, caller, work, patience).await.unwrap();
        assert!(waited <= world.rules.max_wait() + limits::LEADER_TIME, "a wait is too long");
        self.served[caller as usize].update(|count| count + u32::from(is_admitted));
        assert!(world.running(|_| true) <= world.cap, "the cap is passed");
        assert!(self.room_of(caller) >= 0, "a caller's limit is passed");
        sleep(work).await;
    }

    /// How many more calls of that caller may run.
    fn room_of(&self, caller: u64) -> i64 {
        let limit = Some(self.world.rules.per_caller).filter(|it| *it > 0).unwrap_or(u32::MAX);
        i64::from(limit) - i64::from(self.world.running(|it| it.caller == caller))
    }

    /// The longest time for which a slot was free and unused though a waiting call could have had it.
    async fn longest_waste(&self, span: Duration) -> Duration {
        let (began, mut since, mut longest) = (Instant::now(), Instant::now(), Duration::ZERO);
        while began.elapsed() < span {
            sleep(SAMPLE_PERIOD).await;
            let calls = self.world.calls.borrow();
            let could_run = |caller| {
                calls.iter().any(|it| it.caller == caller && !it.is_running.get())
                    && self.room_of(caller) > 0
            };
            if self.world.running(|_| true) == self.world.cap || !(0..CALLERS).any(could_run) {
                since = Instant::now();
            }
            longest = longest.max(since.elapsed());
        }
        longest
    }

    async fn send_bursts(&self) {
        let (world, mut calls) = (&self.world, FuturesUnordered::new());
        loop {
            let serve = calls.by_ref().chain(stream::pending()).count();
            let _ = timeout(world.random_time(0..15_000), serve).await;
            for _ in 0..world.random(1..40) {
                let [work, patience] = [500..3000, 0..40_000].map(|it| world.random_time(it));
                calls.push(self.call(any_ready(world), world.random(0..CALLERS), work, patience));
            }
        }
    }
}

/// One that has joined and does not drain.
fn any_ready(world: &World) -> Rc<Broker> {
    let mut brokers = world.brokers();
    brokers.retain(|it| it.admission.cap.is_shared() && !it.is_draining.get());
    brokers.swap_remove(world.random(0..brokers.len() as u64) as usize)
}

async fn replace_brokers(world: Rc<World>) {
    for port in 4.. {
        sleep(world.random_time(5000..30_000)).await;
        any_ready(&world).is_draining.set(true);
        world.start_broker(port);
    }
}

#[tokio::test(start_paused = true)]
async fn no_limit_is_passed_every_wait_ends_and_no_slot_stays_free_while_a_call_waits() {
    for seed in 0..24 {
        let (cap, per_caller) = [(1, 0), (4, 0), (6, 0), (5, 2)][seed as usize % 4];
        let run = async {
            let callers = Callers::start(seed, cap, per_caller).await;
            match seed % 3 {
                0 => _ = callers.world.daemon().process.state.send_replace(State::Killed),
                _ => drop(spawn_local(replace_brokers(callers.world.clone()))),
            }
            tokio::select! {
                biased;
                () = callers.send_bursts() => {}
                waste = callers.longest_waste(Duration::from_secs(90)) => {
                    assert!(waste <= 6 * CHANGE_PERIOD, "seed {seed}: a slot was free for {waste:?}");
                }
            }
            assert!(callers.served.iter().all(|calls| calls.get() > 0), "seed {seed}");
        };
        LocalSet::new().run_until(run).await;
    }
}

#[tokio::test(start_paused = true)]
async fn callers_get_equal_shares_wherever_they_arrive_and_however_many_calls_they_have_open() {
    for (seed, cap) in [1, 3, 4, 6].into_iter().enumerate() {
        let run = async {
            let callers = Callers::start(seed as u64, cap, 0).await;
            let brokers = callers.world.brokers();
            let connections = [(0, 0), (0, 1), (0, 2), (0, 2), (0, 0), (1, 0), (2, 1), (3, 1)];
            let keep_calling = async |(caller, broker): (u64, usize)| loop {
                let work = callers.world.random_time(100..300);
                callers.call(brokers[broker].clone(), caller, work, Duration::MAX).await;
            };
            let calling = connections.repeat(3).into_iter().map(keep_calling);
            let _ = timeout(Duration::from_secs(200), join_all(calling)).await;
            let mut served = callers.served.each_ref().map(Cell::get);
            served.sort_unstable();
            assert!(served[0] * 11 >= served[3] * 10, "a cap of {cap}: {served:?}");
        };
        LocalSet::new().run_until(run).await;
    }
}
