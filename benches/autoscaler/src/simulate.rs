//! Plays a trace against replicas that a policy adds and removes.

use fastrand::Rng;
use kynomesh_daemon::Knee;

use crate::{
    Policy,
    fleet::Fleet,
    replica::{Conditions, Quirks},
    trace::Call,
};

/// The simulated agent's true behaviour, which a policy cannot see.
pub struct Environment<'a> {
    /// The true knee at each time.
    pub knee: &'a dyn Fn(f64) -> f64,
    /// How many times slower than usual every replica is at each time.
    pub slowness: &'a dyn Fn(f64) -> f64,
    /// The seconds until a new replica serves.
    pub startup: f64,
    /// The seed for choosing each call's replica.
    pub seed: u64,
}

/// The state at the end of one second.
pub struct Sample {
    /// Calls in flight.
    pub inflight: usize,
    /// The replicas that the policy asked for, with those that are cordoned.
    pub replicas: u32,
    /// The policy's knee, if it learns one.
    pub knee: Option<Knee>,
}

/// The result of one simulation.
#[derive(Default)]
pub struct Outcome {
    /// The percentage of calls that took over twice their work, or were refused.
    pub misses: f64,
    /// Replica-seconds.
    pub cost: f64,
    /// The calls that were running on a replica when it was removed. A deadline could have cut them.
    pub calls_on_removed: usize,
    /// Each second until the last call arrived.
    pub timeline: Vec<Sample>,
}

/// Starts with one replica, and runs until every call has ended.
pub fn simulate(trace: &[Call], environment: &Environment, policy: &mut dyn Policy) -> Outcome {
    simulate_with(Quirks::NONE, trace, environment, policy)
}

pub(crate) fn simulate_with(
    quirks: Quirks,
    trace: &[Call],
    environment: &Environment,
    policy: &mut dyn Policy,
) -> Outcome {
    let mut rng = Rng::with_seed(environment.seed);
    let (mut fleet, mut timeline) = (Fleet::new(quirks, environment.startup), Vec::new());
    let mut arrivals = trace.iter().copied().zip(0..).peekable();
    let mut now = 0.0;
    while arrivals.peek().is_some() || fleet.inflight() > 0 {
        let conditions =
            Conditions { knee: (environment.knee)(now), slowness: (environment.slowness)(now) };
        fleet.begin_second(now, policy);
        now += 1.0;
        while let Some(arrival) = arrivals.next_if(|(call, _)| call.at < now) {
            fleet.place(arrival, conditions, policy, &mut rng);
        }
        fleet.run_until(now, conditions);
        fleet.scale(now, policy);
        if arrivals.peek().is_some() {
            let (inflight, replicas) = (fleet.inflight(), fleet.counts.desired);
            timeline.push(Sample { inflight, replicas, knee: policy.knee() });
        }
    }
    let Fleet { misses, cost, calls_on_removed, .. } = fleet;
    Outcome { misses: 100.0 * misses as f64 / trace.len() as f64, cost, calls_on_removed, timeline }
}
