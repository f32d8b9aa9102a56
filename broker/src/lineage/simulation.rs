//! Runs requests through the brokers of a set whose agents all call each other.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
    sync::Arc,
};

use fastrand::Rng;
use kynomesh_proto::journal::Lineage;

use super::{RunningSend, RunningSends, TraceContext, running_sends::PeerCall};

const MAX_HOPS: u32 = 16;
const AGENTS: usize = 4;

/// What an agent passes on to its peers.
#[derive(Clone, Copy, PartialEq)]
enum Passes {
    Nothing,
    TraceId,
    Baggage,
}

struct Send {
    broker: usize,
    /// The sends that have really led to it, and itself.
    path: Vec<u64>,
    lineage: Lineage,
    trace_id: Option<u128>,
    /// Its own steps that are yet to come, and the calls that it waits for.
    pending: u32,
    _guards: (RunningSend, Option<PeerCall>),
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Enter,
    Call(u64),
    Work(u64),
}

struct World {
    random: Rng,
    brokers: Vec<Arc<RunningSends>>,
    passes: [Passes; AGENTS],
    sends: HashMap<u64, Send>,
    steps: BinaryHeap<Reverse<(u64, Step)>>,
    /// How deep a request goes, and into how many calls a send fans out at most.
    depth: usize,
    fan_out: u32,
    begun: u64,
    refused: u64,
    wrongly_certain: u64,
}

impl World {
    fn new(
        seed: u64,
        passes: [Passes; AGENTS],
        replicas: usize,
        (depth, fan_out): (usize, u32),
    ) -> Self {
        let brokers = (0..AGENTS * replicas).map(|_| RunningSends::new(MAX_HOPS).into()).collect();
        let (random, (sends, steps)) = (Rng::with_seed(seed), Default::default());
        Self {
            random,
            brokers,
            passes,
            sends,
            steps,
            depth,
            fan_out,
            begun: 0,
            refused: 0,
            wrongly_certain: 0,
        }
    }

    /// The requests come at random times, with this mean pause. A send's own work takes about 500.
    fn run(&mut self, requests: u64, pause: u64) {
        for _ in 0..requests {
            self.steps.push(Reverse((self.random.u64(..=requests * pause), Step::Enter)));
        }
        while let Some(Reverse((now, step))) = self.steps.pop() {
            match step {
                Step::Enter => self.begin(0, None, now),
                Step::Call(id) => self.call(id, now),
                Step::Work(id) => self.finish_one(id),
            }
        }
    }

    fn begin(&mut self, agent: usize, from: Option<(u64, Lineage, PeerCall)>, now: u64) {
        self.begun += 1;
        let (id, broker) =
            (self.begun, agent + AGENTS * self.random.usize(..self.brokers.len() / AGENTS));
        let parent = from.as_ref().map(|(parent, ..)| &self.sends[parent]);
        let path: Vec<_> = parent.iter().flat_map(|it| it.path.clone()).chain([id]).collect();
        let passed =
            |it: &Send| it.trace_id.filter(|_| self.passes[it.broker % AGENTS] != Passes::Nothing);
        let trace_id = parent.map_or(Some(id.into()), passed);
        let (cause, call) = from.map(|(_, cause, call)| (("peer", cause), call)).unzip();
        let (running, lineage) =
            self.brokers[broker].begin(id, cause, TraceContext { send: None, trace_id });
        self.wrongly_certain +=
            u64::from(lineage.certain_ancestors().iter().any(|it| !path.contains(it)));
        let calls = match self.fan_out {
            _ if path.len() > self.depth => 0,
            1 => 1,
            // Wide at the entry, and narrow below it.
            most => self.random.u32(..=if path.len() == 1 { most } else { 1 }),
        };
        let steps = (0..calls).map(|_| Step::Call(id)).chain([Step::Work(id)]);
        self.steps.extend(steps.map(|step| Reverse((now + self.random.u64(1..1000), step))));
        let send =
            Send { broker, path, lineage, trace_id, pending: calls + 1, _guards: (running, call) };
        self.sends.insert(id, send);
    }

    fn call(&mut self, id: u64, now: u64) {
        let Send { broker, lineage, trace_id, .. } = &self.sends[&id];
        let passes = self.passes[broker % AGENTS];
        let context = TraceContext {
            send: (passes == Passes::Baggage).then(|| lineage.clone()),
            trace_id: trace_id.filter(|_| passes != Passes::Nothing),
        };
        let (call, cause) = self.brokers[*broker].call_peer(context);
        let peer = (broker + self.random.usize(1..AGENTS)) % AGENTS;
        if self.brokers[peer].allows("peer", &cause) {
            return self.begin(peer, Some((id, cause, call)), now);
        }
        self.refused += 1;
        self.finish_one(id);
    }

    fn finish_one(&mut self, id: u64) {
        let send = self.sends.get_mut(&id).unwrap();
        send.pending -= 1;
        if send.pending == 0
            && let [.., parent, _] = self.sends.remove(&id).unwrap().path[..]
        {
            self.finish_one(parent);
        }
    }
}

/// `REQUESTS=1000000` gives the figures of the manual.
#[test]
fn no_honest_send_is_refused_or_tied_to_one_that_has_not_caused_it() {
    let requests: u64 = std::env::var("REQUESTS").map_or(20_000, |it| it.parse().unwrap());
    let (mut sends, mut refused, mut wrongly_certain) = (0, 0, 0);
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let kinds = [Passes::Nothing, Passes::TraceId, Passes::Baggage];
        let passes =
            [(); AGENTS].map(|()| kinds[if seed % 2 == 0 { 0 } else { random.usize(..3) }]);
        let mut world = World::new(seed, passes, random.usize(1..=3), (4, 8));
        world.run(requests / 200, 10 << random.u32(..11));
        (sends, refused) = (sends + world.begun, refused + world.refused);
        wrongly_certain += world.wrongly_certain;
    }
    println!(
        "{requests} requests, {sends} sends, {refused} refused, {wrongly_certain} wrongly certain"
    );
    assert_eq!((refused, wrongly_certain), (0, 0));
}

#[test]
fn a_loop_stops_at_the_limit_with_baggage_under_any_load_and_without_it_on_a_quiet_set() {
    for (passes, requests, pause) in [(Passes::Baggage, 300, 1), (Passes::Nothing, 1, 1)] {
        let mut world = World::new(1, [passes; AGENTS], 2, (100, 1));
        world.run(requests, pause);
        assert_eq!((world.begun, world.refused), (requests * u64::from(MAX_HOPS + 1), requests));
    }
}
