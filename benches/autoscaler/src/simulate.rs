//! Plays a trace against replicas that a policy adds and removes.

use fastrand::Rng;
use kynomesh_daemon::{Knee, ReplicaCounts};

use crate::{
    Policy,
    balance::Balancer,
    replica::{Conditions, Quirks, Replica},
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
    let (mut replicas, mut started) = (vec![Replica::new(0, 0.0, 0.0, quirks)], 1);
    let (mut outcome, mut misses, mut desired) = (Outcome::default(), 0, 1);
    let mut arrivals = trace.iter().copied().peekable();
    let mut now = 0.0;
    while arrivals.peek().is_some() || replicas.iter().any(|replica| replica.inflight() > 0) {
        let conditions =
            Conditions { knee: (environment.knee)(now), slowness: (environment.slowness)(now) };
        let serves = |replica: &Replica| !replica.is_draining && replica.serves_from <= now;
        let mut serving: Vec<_> = replicas.iter_mut().filter(|replica| serves(replica)).collect();
        let ready = serving.len();
        // A cordoned replica passes each call on, unless no other serves.
        if serving.iter().any(|it| !it.is_cordoned) {
            serving.retain(|it| !it.is_cordoned);
        }
        let test = policy.capacity_test();
        let mut balancer =
            Balancer::new(serving.iter().map(|it| it.advertised_load(test)).collect());
        while let Some(call) = arrivals.next_if(|call| call.at < now + 1.0) {
            let chosen = balancer.place(&mut rng, |at| {
                misses += serving[at].run_until(call.at, conditions);
                serving[at].advertised_load(test)
            });
            misses += usize::from(!serving[chosen].begin(call, &mut rng));
        }
        now += 1.0;
        outcome.cost += replicas.len() as f64;
        misses +=
            replicas.iter_mut().map(|replica| replica.run_until(now, conditions)).sum::<usize>();

        let reports = replicas.iter_mut().filter(|it| it.serves_from <= now).map(Replica::report);
        let wanted =
            policy.decide(now, reports.collect(), ReplicaCounts { desired, ready: ready as u32 });
        for _ in desired..wanted {
            replicas.push(Replica::new(started, now, now + environment.startup, quirks));
            started += 1;
        }
        for replica in &mut replicas {
            replica.is_cordoned = policy.cordoned().iter().any(|it| it.name == replica.name);
        }
        // Replicas that are still starting are removed first, then those that are cordoned, and then
        // the least loaded.
        let mut kept: Vec<_> = replicas.iter_mut().filter(|replica| !replica.is_draining).collect();
        kept.sort_by_key(|replica| {
            (
                replica.serves_from.max(now) as u64,
                replica.is_cordoned,
                usize::MAX - replica.inflight(),
            )
        });
        for removed in kept.into_iter().skip(wanted as usize) {
            removed.is_draining = true;
            outcome.calls_on_removed += removed.inflight();
        }
        replicas.retain(|replica| !replica.is_draining || replica.inflight() > 0);
        desired = wanted;

        if arrivals.peek().is_some() {
            let inflight = replicas.iter().map(Replica::inflight).sum();
            outcome.timeline.push(Sample { inflight, replicas: desired, knee: policy.knee() });
        }
    }
    Outcome { misses: 100.0 * misses as f64 / trace.len() as f64, ..outcome }
}
