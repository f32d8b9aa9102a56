//! Scenarios that could mislead the learner. The benchmark prints their results, and tests set
//! limits on them.

use kynomesh_daemon::KneeBasis;

use crate::{
    Environment, Outcome, Production, Sample, queue,
    replica::Quirks,
    simulate::{simulate, simulate_with},
    trace::{Call, synthetic},
};

/// The second at which the agent's behaviour changes, in the scenarios where it does.
const CHANGE_AT: usize = 1200;

fn run(
    seconds: usize,
    work: f64,
    seed: u64,
    load: impl Fn(f64) -> f64,
    environment: Environment,
) -> Vec<Sample> {
    simulate(&synthetic(seconds as f64, work, seed, load), &environment, &mut Production::default())
        .timeline
}

fn environment<'a>(knee: &'a dyn Fn(f64) -> f64, seed: u64) -> Environment<'a> {
    Environment { knee, slowness: &|_| 1.0, startup: 15.0, seed }
}

/// The relative error of the learned knee. It is infinite while the knee is only assumed.
fn error(sample: &Sample, truth: f64) -> f64 {
    let learned = sample.knee.filter(|knee| knee.basis == KneeBasis::Learned);
    learned.map_or(f64::INFINITY, |knee| (knee.calls / truth - 1.0).abs())
}

/// The seconds until the knee is within 25% of `truth` and stays there for a minute.
fn settling_time(timeline: &[Sample], truth: f64) -> f64 {
    let is_settled = |minute: &[Sample]| minute.iter().all(|sample| error(sample, truth) <= 0.25);
    timeline.windows(60).position(is_settled).map_or(f64::INFINITY, |seconds| seconds as f64)
}

/// Calls of 0.3 s go from half of one replica's capacity to twice it. Returns the seconds taken to
/// learn the knee.
pub fn overload(knee: f64, seed: u64) -> f64 {
    // By then the replica has been warm for some seconds.
    let load = |time| if time < 20.0 { knee / 2.0 } else { 2.0 * knee };
    settling_time(&run(240, 0.3, seed, load, environment(&|_| knee, seed))[20..], knee)
}

/// A fixed number of callers, three to six times the workers of a queueing agent. Returns the
/// seconds taken to learn the knee.
pub fn fixed_callers(knee: f64, seed: u64) -> f64 {
    let callers = knee as usize * (3 + seed as usize % 4);
    settling_time(&queue::run(180, knee as usize, callers, seed, &mut Production::default()), knee)
}

/// Every replica is three times slower for ten minutes. Returns the largest relative change of the
/// learned knee, during that time and the ten minutes after.
pub fn slow_provider(knee: f64, seed: u64) -> f64 {
    let slowness =
        |time| if (CHANGE_AT..CHANGE_AT + 600).contains(&(time as usize)) { 3.0 } else { 1.0 };
    let truth = |_| knee;
    let environment = Environment { slowness: &slowness, ..environment(&truth, seed) };
    let timeline = run(CHANGE_AT + 1200, 3.0, seed, |_| 4.0 * knee, environment);
    let knees: Vec<_> = timeline[CHANGE_AT - 1..].iter().filter_map(|sample| sample.knee).collect();
    knees.iter().map(|knee| (knee.calls / knees[0].calls - 1.0).abs()).fold(0.0, f64::max)
}

/// The true knee halves. Returns the seconds until the learned knee matches it.
pub fn halving(knee: f64, seed: u64) -> f64 {
    let truth = |time| if time < CHANGE_AT as f64 { knee } else { knee / 2.0 };
    let timeline = run(CHANGE_AT + 1200, 3.0, seed, |_| 4.0 * knee, environment(&truth, seed));
    settling_time(&timeline[CHANGE_AT..], knee / 2.0)
}

/// An agent with no knee has 200 calls in flight. Returns its replica count in each second of
/// twenty minutes.
pub fn no_knee(seed: u64) -> Vec<u32> {
    run_with_no_knee(seed).iter().map(|sample| sample.replicas).collect()
}

fn run_with_no_knee(seed: u64) -> Vec<Sample> {
    run(1200, 3.0, seed, |_| 200.0, environment(&|_| f64::INFINITY, seed))
}

/// Ten minutes of a steady `load`, in calls of `work` seconds, on an agent with quirks.
fn run_quirky(quirks: Quirks, knee: f64, (load, work): (f64, f64), seed: u64) -> Outcome {
    let (trace, truth) = (synthetic(600.0, work, seed, |_| load), |_| knee);
    let environment = Environment { startup: 10.0, ..environment(&truth, seed) };
    simulate_with(quirks, &trace, &environment, &mut Production::default())
}

/// The agent never slows down, but refuses calls beyond `limit`, under five times that load. Returns
/// the percentage that are refused.
pub fn shedding(limit: f64, seed: u64) -> f64 {
    let quirks = Quirks { limit: limit as usize, ..Quirks::NONE };
    run_quirky(quirks, f64::INFINITY, (5.0 * limit, 1.0), seed).misses
}

/// Each replica queues the calls beyond `knee` and is five times slower for its first 10 s, under
/// twice its capacity. Returns the highest knee that is ever taken for learned, over the true one.
pub fn cold_start(knee: f64, seed: u64) -> f64 {
    let quirks = Quirks { cold_start: (10.0, 5.0), workers: Some(knee as usize), ..Quirks::NONE };
    let timeline = run_quirky(quirks, f64::INFINITY, (2.0 * knee, 0.5), seed).timeline;
    let learned =
        timeline.iter().filter_map(|it| it.knee).filter(|it| it.basis == KneeBasis::Learned);
    learned.map(|it| it.calls / knee).reduce(f64::max).unwrap_or(f64::INFINITY)
}

/// Plays `trace` against an agent like the sample agent, which queues the calls beyond its `workers`.
pub fn queueing(trace: &[Call], workers: usize, startup: f64, seed: u64) -> Outcome {
    let quirks = Quirks { workers: Some(workers), ..Quirks::NONE };
    let environment = Environment { startup, ..environment(&|_| f64::INFINITY, seed) };
    simulate_with(quirks, trace, &environment, &mut Production::default())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use fastrand::Rng;
    use kynomesh_api::Agent;
    use kynomesh_daemon::{Autoscaler, ReplicaCounts};

    use super::*;
    use crate::{
        Knative, Policy,
        families::FAMILIES,
        replica::{Conditions, Replica},
    };

    fn worst(scenario: fn(f64, u64) -> f64) -> f64 {
        (1..=3).map(|seed| scenario(16.0, seed)).fold(0.0, f64::max)
    }

    #[test]
    fn short_work_shows_its_knee_within_half_a_minute() {
        assert!(worst(overload) <= 30.0);
        assert!(worst(fixed_callers) <= 30.0);
        assert!(fixed_callers(64.0, 1) <= 30.0, "a large knee takes more steps");
    }

    #[test]
    fn a_slow_provider_does_not_move_the_knee() {
        assert!(worst(slow_provider) < 0.25);
        // In these, many replicas go on reporting slow calls after the provider has recovered.
        for (knee, seed) in [(16.0, 44), (64.0, 7), (64.0, 38)] {
            assert!(slow_provider(knee, seed) < 0.25, "{knee}, {seed}");
        }
    }

    #[test]
    fn a_knee_that_halves_is_followed_within_five_minutes() {
        assert!(worst(halving) <= 300.0);
    }

    #[test]
    fn an_agent_that_sheds_is_scaled_and_one_that_refuses_at_random_is_not() {
        for seed in 1..=5 {
            assert!(shedding(4.0, seed) < 20.0, "{}", shedding(4.0, seed));
            for (refused_share, load) in [(0.1, 3.0), (0.3, 20.0), (0.8, 20.0), (1.0, 20.0)] {
                let quirks = Quirks { refused_share, ..Quirks::NONE };
                let timeline = run_quirky(quirks, f64::INFINITY, (load, 1.0), seed).timeline;
                let is_limit = |it: &Sample| it.knee.is_some_and(|knee| knee.confidence == 1.0);
                assert!(!timeline.iter().any(is_limit), "{refused_share}");
                assert!(timeline.last().unwrap().replicas <= 2, "{refused_share}");
            }
        }
    }

    /// The mean ratio of costs to the baseline's, over the first `minutes` of a family's traces.
    fn cost_ratio(family: &str, knee: f64, minutes: f64) -> f64 {
        let family = FAMILIES.iter().find(|it| it.name == family).unwrap();
        let ratio = |seed| {
            let mut trace = family.trace(seed);
            trace.retain(|call| call.at < 60.0 * minutes);
            let cost = |policy: &mut dyn Policy| {
                simulate(&trace, &environment(&|_| knee, seed), policy).cost
            };
            cost(&mut Production::default()) / cost(&mut Knative::new(0.8 * knee))
        };
        (1..=10).map(ratio).sum::<f64>() / 10.0
    }

    #[test]
    fn a_large_knee_costs_little_more_than_if_it_were_known_even_at_first() {
        for (family, minutes, most) in
            [("long calls", 15.0, 1.4), ("long calls", 60.0, 1.2), ("minutes", 60.0, 1.6)]
        {
            let ratio = cost_ratio(family, 64.0, minutes);
            assert!(ratio < most, "{family}: {ratio}");
        }
    }

    #[test]
    fn a_backlog_from_the_start_keeps_no_replicas() {
        let ratio = cost_ratio("steep fall", 16.0, 15.0);
        assert!(ratio < 1.25, "{ratio}");
    }

    #[test]
    fn no_replica_is_removed_with_a_call_on_it() {
        let trace =
            synthetic(1800.0, 60.0, 1, |time| if time % 600.0 < 200.0 { 60.0 } else { 5.0 });
        let run = |policy: &mut dyn Policy| simulate(&trace, &environment(&|_| 8.0, 1), policy);
        let cordoning = run(&mut Production::default());
        assert!(cordoning.timeline.windows(2).any(|it| it[1].replicas < it[0].replicas));
        assert_eq!(cordoning.calls_on_removed, 0);
        assert!(run(&mut Knative::new(0.8 * 8.0)).calls_on_removed > 0);
    }

    #[test]
    fn a_cold_start_teaches_no_false_knee() {
        let worst = (1..=10).map(|seed| cold_start(4.0, seed)).fold(0.0, f64::max);
        assert!(worst < 2.0, "{worst}");
    }

    /// The supervisor has no knee. Its calls take as long as those of its peer, which has one replica.
    #[test]
    fn a_supervisor_that_only_waits_for_its_peer_gets_no_knee_from_that() {
        let has_knee = |is_told: bool, seed| {
            let (mut supervisor, mut peer) = (Autoscaler::default(), Autoscaler::default());
            let (mut replica, mut rng) =
                (Replica::new(0, 0.0, 0.0, Quirks::NONE), Rng::with_seed(seed));
            let mut calls =
                synthetic(600.0, 0.5, seed, |time| if time % 60.0 < 45.0 { 4.0 } else { 10.0 })
                    .into_iter()
                    .peekable();
            let (conditions, counts) =
                (Conditions { knee: 8.0, slowness: 1.0 }, ReplicaCounts { desired: 1, ready: 1 });
            (1..600).map(f64::from).any(|second| {
                while let Some(call) = calls.next_if(|call| call.at < second) {
                    replica.run_until(call.at, conditions);
                    replica.begin(call, 0, &mut rng);
                }
                replica.run_until(second, conditions);
                let now = Duration::from_secs_f64(second);
                peer.on_report(replica.report(), now);
                supervisor.on_report(replica.report(), now);
                supervisor.has_slow_peer =
                    peer.assess(&Agent::default(), counts, now).may_be_slow && is_told;
                supervisor.assess(&Agent::default(), counts, now).knee.basis == KneeBasis::Learned
            })
        };
        for seed in 1..=8 {
            assert_eq!([has_knee(false, seed), has_knee(true, seed)], [true, false], "{seed}");
        }
    }

    #[test]
    fn an_agent_with_no_knee_is_trusted_with_more_only_on_evidence() {
        let timeline = run_with_no_knee(1);
        for Sample { inflight, replicas, knee } in &timeline[5..] {
            let Some(KneeBasis::AtLeast(proven)) = knee.map(|it| it.basis) else {
                panic!("{knee:?}");
            };
            // Until there is any evidence, a replica's load is near the first guess of 6.
            assert!(*inflight as f64 / f64::from(*replicas) < (2.0 * proven).max(8.0), "{knee:?}");
        }
        let replicas: Vec<_> = timeline.iter().map(|sample| sample.replicas).collect();
        assert!(replicas.iter().all(|count| *count < 50), "{replicas:?}");
        assert!(replicas[600..].iter().all(|count| *count <= 3), "{replicas:?}");
    }
}
