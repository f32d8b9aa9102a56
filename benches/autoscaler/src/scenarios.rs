//! Situations that mislead a learner. The benchmark prints these figures, and tests bound them.

use kynomesh_daemon::Basis;

use crate::{Moment, Production, World, queue, simulate, trace::synthetic};

/// When an agent changes, in the scenarios where it does.
const CHANGE: usize = 1200;

fn run(
    seconds: usize,
    work: f64,
    seed: u64,
    load: impl Fn(f64) -> f64,
    world: World,
) -> Vec<Moment> {
    simulate(&synthetic(seconds as f64, work, seed, load), &world, &mut Production::default())
        .timeline
}

fn world<'a>(knee: &'a dyn Fn(f64) -> f64, seed: u64) -> World<'a> {
    World { knee, slowness: &|_| 1.0, startup: 15.0, seed }
}

/// How far the knee is from `truth`, as a share of it. A knee that is only assumed is not found.
fn error(moment: &Moment, truth: f64) -> f64 {
    let learned = moment.knee.filter(|knee| knee.basis == Basis::Learned);
    learned.map_or(f64::INFINITY, |knee| (knee.calls / truth - 1.0).abs())
}

/// The seconds until the knee is within 25% of `truth` and stays there for a minute.
fn settling_time(timeline: &[Moment], truth: f64) -> f64 {
    let is_settled = |minute: &[Moment]| minute.iter().all(|moment| error(moment, truth) <= 0.25);
    timeline.windows(60).position(is_settled).map_or(f64::INFINITY, |seconds| seconds as f64)
}

/// Calls of 0.3 s go from half of one replica's capacity to twice it: seconds to learn the knee.
pub fn overload(knee: f64, seed: u64) -> f64 {
    let load = |time| if time < 10.0 { knee / 2.0 } else { 2.0 * knee };
    settling_time(&run(240, 0.3, seed, load, world(&|_| knee, seed))[10..], knee)
}

/// A fixed number of callers, three to six times the seats of a queue: seconds to learn the knee.
pub fn fixed_callers(knee: f64, seed: u64) -> f64 {
    let callers = knee as usize * (3 + seed as usize % 4);
    settling_time(&queue::run(180, knee as usize, callers, seed, &mut Production::default()), knee)
}

/// Every replica is three times slower for ten minutes: the most that the knee moves, as a share,
/// then and in the ten minutes after.
pub fn slow_provider(knee: f64, seed: u64) -> f64 {
    let slowness = |time| if (CHANGE..CHANGE + 600).contains(&(time as usize)) { 3.0 } else { 1.0 };
    let truth = |_| knee;
    let world = World { slowness: &slowness, ..world(&truth, seed) };
    let timeline = run(CHANGE + 1200, 3.0, seed, |_| 4.0 * knee, world);
    let knees: Vec<_> = timeline[CHANGE - 1..].iter().filter_map(|moment| moment.knee).collect();
    knees.iter().map(|knee| (knee.calls / knees[0].calls - 1.0).abs()).fold(0.0, f64::max)
}

/// The true knee halves: seconds until the learned one has followed.
pub fn halving(knee: f64, seed: u64) -> f64 {
    let truth = |time| if time < CHANGE as f64 { knee } else { knee / 2.0 };
    let timeline = run(CHANGE + 1200, 3.0, seed, |_| 4.0 * knee, world(&truth, seed));
    settling_time(&timeline[CHANGE..], knee / 2.0)
}

/// An agent with no knee under 200 calls: its replicas in each second of twenty minutes.
pub fn no_knee(seed: u64) -> Vec<u32> {
    let timeline = run(1200, 3.0, seed, |_| 200.0, world(&|_| f64::INFINITY, seed));
    timeline.iter().map(|moment| moment.replicas).collect()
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
