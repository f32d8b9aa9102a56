//! Brokers and the daemon are frozen, cut off, killed and restarted at random, some for good.
//!
//! `CAP_SEEDS=48..2000 cargo test --lib simulation::faults` runs other seeds.

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use kynomesh_proto::daemon::AdmissionRules;
use tokio::{
    task::{LocalSet, spawn_local},
    time::{Instant, sleep},
};

use super::{
    broker::{Broker, CHANGE_PERIOD},
    process::{Process, State},
    world::World,
};
use crate::slots::renewals::Renewer;

const FAULTY_TIME: Duration = Duration::from_secs(45);
const RECOVERY_TIME: Duration = Duration::from_secs(15);
/// For so long at the end of that time, calls that never end ask for every slot.
const PROBE_TIME: Duration = Duration::from_millis(1500);
const SAMPLE_PERIOD: Duration = Duration::from_millis(20);
/// A broker that is silent for less passes nothing.
const HARMLESS_SILENCE: Duration = Duration::from_millis(2800);
/// For brokers to hear of each other again, once the cause of an excess has gone.
const SETTLING_TIME: Duration = Duration::from_secs(2);

/// From the last plan until brokers divide the cap.
const DIVISION_TIME: Duration = Duration::from_secs(9);

/// The table "Calls beyond the cap" of `docs/limits.md`.
#[derive(Default)]
struct Manual {
    longest_call: Duration,
    silent_since: BTreeMap<u64, Instant>,
    /// Until when a broker is silent, or acts on messages that have waited for it.
    late_until: BTreeMap<u64, Instant>,
    /// By broker: how many calls it may add to the cap, and until when those can run.
    excess: BTreeMap<u64, (u32, Instant)>,
}

impl Manual {
    /// `calm` is the time since a process last failed or came back.
    fn allowed_excess(&mut self, world: &World, calm: Duration) -> u32 {
        let (now, mut brokers) = (Instant::now(), world.brokers());
        brokers.retain(|it| !it.process.is(State::Killed));
        let is_daemon_away = !world.daemon().process.is(State::Running);
        for broker in &brokers {
            let is_new = !self.silent_since.contains_key(&broker.id);
            let since = self.silent_since.entry(broker.id).or_insert(now);
            let silence = now - *since;
            *since = if broker.process.is(State::Running) { now } else { *since };
            if silence >= HARMLESS_SILENCE {
                self.late_until.insert(broker.id, now + CHANGE_PERIOD);
            }
            let is_late = self.late_until.get(&broker.id).is_some_and(|until| *until > now);
            let (cap, known) = (&broker.admission.cap, broker.network.sibling_ids());
            let is_stranger = |it: &Rc<Broker>| {
                it.id != broker.id && it.admission.cap.is_shared() && !known.contains(&it.id)
            };
            let borrowed = world.running(|it| it.broker == broker.id && it.has_borrowed.get());
            let calls = match () {
                () if is_new || !cap.is_shared() => 1,
                () if is_late => cap.held() + borrowed,
                () if is_daemon_away && brokers.iter().any(is_stranger) => cap.held() + borrowed,
                () if is_daemon_away && world.rules.per_caller > 0 && !has_leader(&brokers) => 1,
                () => continue,
            };
            let (most, until) = self.excess.entry(broker.id).or_insert((0, now));
            (*most, *until) = (calls.max(*most), now + self.longest_call + SETTLING_TIME);
        }
        // A share that is too large stays until a plan comes, or the brokers divide the cap.
        if is_daemon_away && calm < DIVISION_TIME {
            let renewed = now + self.longest_call + SETTLING_TIME;
            self.excess.values_mut().for_each(|(_, until)| *until = renewed);
        }
        self.excess.retain(|_, (_, until)| *until > now);
        self.excess.values().map(|(calls, _)| calls).sum()
    }
}

fn has_leader(brokers: &[Rc<Broker>]) -> bool {
    brokers.iter().any(|it| it.leads() && it.process.is(State::Running))
}

/// The brokers that run, and have had a share.
fn working_brokers(world: &World) -> Vec<Rc<Broker>> {
    let mut brokers = world.brokers();
    brokers.retain(|it| it.process.is(State::Running) && it.admission.cap.is_shared());
    brokers
}

/// Faults follow each other at one address. Port 0 stands for the daemon.
async fn break_and_mend(world: Rc<World>, port: u64, until: Instant) {
    let process_now = || -> Rc<Process> {
        match port {
            0 => world.daemon().process.clone(),
            _ => world.brokers()[port as usize - 1].process.clone(),
        }
    };
    loop {
        sleep(world.random_time(0..40_000)).await;
        let (process, others) = (process_now(), working_brokers(&world));
        if Instant::now() >= until {
            return;
        }
        // Somebody has to be left who knows the cap.
        if others.iter().all(|it| Rc::ptr_eq(&it.process, &process)) {
            continue;
        }
        let fault = [State::Frozen, State::CutOff, State::Killed][world.random(0..3) as usize];
        process.state.send_replace(fault);
        let longest = [3000, 8000, 30_000][world.random(0..3) as usize];
        sleep(world.random_time(0..longest)).await;
        match (fault, port) {
            _ if Instant::now() >= until => return,
            (State::Killed, 0) => world.start_daemon(),
            (State::Killed, _) => _ = world.start_broker(port),
            _ => _ = process.state.send_replace(State::Running),
        }
    }
}

/// Offers twice what the cap can serve, also to brokers that are cut off.
async fn send_calls(world: Rc<World>, longest_call: Duration) {
    let millis = longest_call.as_millis() as u64;
    loop {
        sleep(world.random_time(0..millis / u64::from(2 * world.cap))).await;
        let brokers = world.brokers();
        let broker = &brokers[world.random(0..brokers.len() as u64) as usize];
        if !broker.process.is(State::Frozen) {
            let (caller, work) = (world.random(0..50), world.random_time(0..millis));
            world.call(broker, caller, work, Duration::MAX);
        }
    }
}

/// With a limit for each caller and no leader, nothing is borrowed. Otherwise one broker can use it all.
async fn ask_for_every_slot(world: Rc<World>) {
    let mut brokers = working_brokers(&world);
    brokers.truncate(if world.rules.per_caller > 0 { usize::MAX } else { 1 });
    for caller in (100..).step_by(100) {
        for (broker, number) in brokers.iter().flat_map(|it| (0..world.cap).map(move |n| (it, n))) {
            world.call(broker, caller + u64::from(number), RECOVERY_TIME, PROBE_TIME / 3);
        }
        sleep(PROBE_TIME / 3).await;
    }
}

/// Returns the samples at which the cap had to hold exactly, and all samples.
async fn run(seed: u64) -> (u32, u32) {
    let cap = [1, 4, 10, 20][seed as usize % 4];
    let (per_caller, wait_seconds) = [(0, 0), (0, 8), (3, 8), (3, 0)][seed as usize / 4 % 4];
    let longest_call = Duration::from_secs([3, 3, 40][seed as usize % 3]);
    let (brokers, rules) =
        (2 + seed % 5 % 3, AdmissionRules::new(cap, per_caller, wait_seconds, None));
    let world = World::start(seed, brokers, cap, rules).await;
    let last_fault = Instant::now() + FAULTY_TIME;
    (0..=brokers).for_each(|port| _ = spawn_local(break_and_mend(world.clone(), port, last_fault)));
    spawn_local(send_calls(world.clone(), longest_call));

    let (mut manual, mut samples) = (Manual { longest_call, ..Manual::default() }, (0, 0));
    let (mut states, mut changed_at, mut probed_since) = (Vec::new(), Instant::now(), None);
    loop {
        sleep(SAMPLE_PERIOD).await;
        let at = SAMPLE_PERIOD * samples.1;
        let brokers = world.brokers();
        let processes =
            brokers.iter().map(|it| it.process.clone()).chain([world.daemon().process.clone()]);
        let now: Vec<_> = processes.map(|it| *it.state.borrow()).collect();
        if std::mem::replace(&mut states, now) != states {
            changed_at = Instant::now();
            let usage: Vec<_> = brokers.iter().map(|it| it.admission.cap.usage()).collect();
            println!("seed {seed}, {at:?}: {states:?} {usage:?}");
        }
        let calm = changed_at.elapsed();

        let (running, excess) = (world.running(|_| true), manual.allowed_excess(&world, calm));
        assert!(
            running <= cap + excess,
            "seed {seed}, {at:?}: {running} calls of {cap} + {excess}"
        );
        samples = (samples.0 + u32::from(excess == 0), samples.1 + 1);

        if Instant::now() >= last_fault && calm >= RECOVERY_TIME - PROBE_TIME {
            let since = *probed_since.get_or_insert_with(|| {
                spawn_local(ask_for_every_slot(world.clone()));
                Instant::now()
            });
            let working = working_brokers(&world);
            let used = world.running(|call| working.iter().any(|it| it.id == call.broker));
            if used * 100 >= cap * 95 {
                return samples;
            }
            assert!(since.elapsed() < PROBE_TIME, "seed {seed}: {used} of {cap} slots are usable");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_cap_is_passed_only_as_the_manual_says_and_is_usable_15_s_after_the_last_fault() {
    let (mut exact, mut all) = (0, 0);
    let seeds = std::env::var("CAP_SEEDS").unwrap_or("0..48".into());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let samples = LocalSet::new().run_until(run(seed)).await;
        (exact, all) = (exact + samples.0, all + samples.1);
    }
    assert!(exact * 5 > all, "the manual allowed an excess at all but {exact} of {all} samples");
}
