//! A second simulation: a fixed number of callers, and an agent that queues calls of equal length
//! for a fixed number of workers. The load on a replica then changes only with the replica count.

use std::{collections::VecDeque, time::Duration};

use fastrand::Rng;
use kynomesh_daemon::ReplicaCounts;
use kynomesh_load::meter::{Meter, StartedCall};
use kynomesh_proto::daemon::LoadReport;

use crate::{Policy, Sample};

const STEPS_A_SECOND: u32 = 100;
const WORK_STEPS: std::ops::Range<u32> = 28..32;
const STARTUP_SECONDS: u32 = 2;

struct Replica {
    serves_from: u32,
    /// Each call with its remaining steps. The first few are being worked on, and the rest wait.
    calls: VecDeque<(u32, StartedCall)>,
    meter: Meter,
}

impl Replica {
    fn new(serves_from: u32) -> Self {
        Self { serves_from, calls: VecDeque::new(), meter: Meter::for_new_replica() }
    }
}

/// Each caller sends its next call as soon as it gets a reply, to the least loaded replica.
pub(crate) fn run(
    seconds: u32,
    workers: usize,
    callers: usize,
    seed: u64,
    policy: &mut dyn Policy,
) -> Vec<Sample> {
    let (mut rng, mut replicas, mut desired) = (Rng::with_seed(seed), vec![Replica::new(0)], 1);
    let mut timeline = Vec::new();
    for second in 0..seconds {
        let at = |step| {
            Duration::from_secs(second.into()) + Duration::from_secs(1) * step / STEPS_A_SECOND
        };
        let ready = replicas.iter().take(desired).filter(|it| it.serves_from <= second).count();
        let extra_of =
            |at: usize| policy.capacity_test().map_or(0, |it| it.extra_load_of(&at.to_string()));
        let extra: Vec<_> = (0..ready).map(|at| extra_of(at) as usize).collect();
        for step in 0..STEPS_A_SECOND {
            for _ in replicas.iter().map(|it| it.calls.len()).sum()..callers {
                let advertised =
                    |(at, it): &(usize, &mut Replica)| it.calls.len().saturating_sub(extra[*at]);
                if let Some((_, least_loaded)) =
                    replicas[..ready].iter_mut().enumerate().min_by_key(advertised)
                {
                    least_loaded
                        .calls
                        .push_back((rng.u32(WORK_STEPS), least_loaded.meter.begin(at(step))));
                }
            }
            for Replica { calls, meter, .. } in &mut replicas {
                calls.iter_mut().take(workers).for_each(|(left, _)| *left -= 1);
                while let Some((_, call)) =
                    calls.iter().position(|it| it.0 == 0).and_then(|done| calls.remove(done))
                {
                    meter.end(call, at(step + 1), true);
                }
            }
        }
        let now = at(STEPS_A_SECOND);
        let reports = replicas.iter_mut().enumerate().map(|(index, replica)| LoadReport {
            replica: index.to_string(),
            ready: index < ready,
            uptime_seconds: now.as_secs_f64(),
            work: Some(replica.meter.read(now)),
            ..LoadReport::default()
        });
        let counts = ReplicaCounts { desired: desired as u32, ready: ready as u32 };
        desired = policy.decide(now.as_secs_f64(), reports.collect(), counts) as usize;
        let new = || Replica::new(second + 1 + STARTUP_SECONDS);
        replicas.resize_with(desired.max(replicas.len()), new);
        timeline.push(Sample { inflight: callers, replicas: desired as u32, knee: policy.knee() });
    }
    timeline
}
