//! Scenarios that could mislead the learner. The benchmark prints their results, and tests set
//! limits on them.

use kynomesh_daemon::KneeBasis;

use crate::{Environment, Production, Sample, queue, simulate, trace::synthetic};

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
    let load = |time| if time < 10.0 { knee / 2.0 } else { 2.0 * knee };
    settling_time(&run(240, 0.3, seed, load, environment(&|_| knee, seed))[10..], knee)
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
    let timeline = run(1200, 3.0, seed, |_| 200.0, environment(&|_| f64::INFINITY, seed));
    timeline.iter().map(|sample| sample.replicas).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn worst(scenario: fn(f64, u64) -> f64) -> f64 {
        (1..=3).map(|seed| scenario(16.0, seed)).fold(0.0, f64::max)
    }

    #[test]
    fn short_work_shows_its_knee_within_half_a_minute() {
        assert!(worst(overload) <= 30.0);
        assert!(worst(fixed_callers) <= 30.0);
    }

    #[test]
    fn a_slow_provider_does_not_move_the_knee() {
        assert!(worst(slow_provider) < 0.25);
    }

    #[test]
    fn a_knee_that_halves_is_followed_within_five_minutes() {
        assert!(worst(halving) <= 300.0);
    }

    #[test]
    fn an_agent_with_no_knee_is_trusted_with_more_only_step_by_step() {
        let replicas = no_knee(1);
        assert!(replicas.iter().all(|count| *count < 50), "{replicas:?}");
        assert!(replicas[5..120].iter().all(|count| *count > 1), "{replicas:?}");
        assert!(replicas[600..].iter().all(|count| *count <= 3), "{replicas:?}");
    }
}
