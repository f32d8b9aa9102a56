//! The production autoscaler, and the baselines.

use std::time::Duration;

use kynomesh_api::{Agent, CordonedReplica, Scale};
use kynomesh_daemon::{Autoscaler, CapacityTest, Knee, ReplicaCounts};
use kynomesh_proto::daemon::LoadReport;

/// Decides each second, from what brokers report and nothing else.
pub trait Policy {
    /// The count to have.
    fn decide(&mut self, now: f64, reports: Vec<LoadReport>, counts: ReplicaCounts) -> u32;

    /// Tells one agent's policy what it may know of the rest of its team, whose entry is first.
    fn inform(_team: &mut [Self], _agent: usize, _peers: &[usize])
    where
        Self: Sized,
    {
    }

    /// The knee that it has learned, if it learns.
    fn knee(&self) -> Option<Knee> {
        None
    }

    /// The replica that should carry more than the others, if any should.
    fn capacity_test(&self) -> Option<&CapacityTest> {
        None
    }

    /// The replicas that it waits to remove, if it cordons any.
    fn cordoned(&self) -> &[CordonedReplica] {
        &[]
    }
}

/// The daemon's learner and decider, with every setting at its default.
#[derive(Default)]
pub struct Production {
    autoscaler: Autoscaler,
    agent: Agent,
    knee: Option<Knee>,
    capacity_test: Option<CapacityTest>,
    cordoned: Vec<CordonedReplica>,
    may_be_slow: bool,
}

impl Policy for Production {
    fn decide(&mut self, now: f64, reports: Vec<LoadReport>, counts: ReplicaCounts) -> u32 {
        let now = Duration::from_secs_f64(now);
        self.autoscaler.status.replica_names =
            Some(reports.iter().map(|report| report.replica.clone()).collect());
        for report in reports {
            self.autoscaler.on_report(report, now);
        }
        let assessment = self.autoscaler.assess(&self.agent, counts, now);
        if assessment.decision.replicas != counts.desired {
            self.autoscaler.on_scaled(now);
        }
        (self.knee, self.capacity_test) = (Some(assessment.knee), assessment.capacity_test);
        (self.cordoned, self.may_be_slow) = (assessment.cordoned, assessment.may_be_slow);
        assessment.decision.replicas
    }

    fn inform(team: &mut [Self], agent: usize, peers: &[usize]) {
        team[agent].autoscaler.has_slow_peer = peers.iter().any(|peer| team[*peer].may_be_slow);
        let peers = Vec::from_iter(peers.iter().map(|peer| &team[*peer].autoscaler));
        let entry = (agent > 0).then_some(&team[0].autoscaler);
        team[agent].autoscaler.team = team[agent].autoscaler.team_view(entry, &peers);
    }

    fn cordoned(&self) -> &[CordonedReplica] {
        &self.cordoned
    }

    fn knee(&self) -> Option<Knee> {
        self.knee
    }

    fn capacity_test(&self) -> Option<&CapacityTest> {
        self.capacity_test.as_ref()
    }
}

fn inflight(reports: &[LoadReport]) -> f64 {
    let work = reports.iter().filter_map(|report| report.work.as_ref());
    work.map(|work| f64::from(work.inflight)).sum()
}

fn bounded(replicas: u32) -> u32 {
    replicas.clamp(Scale::default().min(), Scale::default().max())
}

/// Knative's rule: a 60 s mean, and a 6 s one that takes over when it asks for twice the replicas.
pub struct Knative {
    target: f64,
    samples: Vec<f64>,
    panic_until: f64,
}

impl Knative {
    /// `target` is the calls that each replica should have.
    pub fn new(target: f64) -> Self {
        Self { target, samples: Vec::new(), panic_until: 0.0 }
    }

    fn need(&self, seconds: usize) -> u32 {
        let recent = &self.samples[self.samples.len().saturating_sub(seconds)..];
        (recent.iter().sum::<f64>() / recent.len() as f64 / self.target).ceil() as u32
    }
}

impl Policy for Knative {
    fn decide(&mut self, now: f64, reports: Vec<LoadReport>, counts: ReplicaCounts) -> u32 {
        self.samples.push(inflight(&reports));
        if now % 2.0 != 0.0 {
            return counts.desired;
        }
        if self.need(6) >= 2 * counts.ready {
            self.panic_until = now + 60.0;
        }
        let floor = match now < self.panic_until {
            true => self.need(6).max(counts.desired),
            false => counts.ready.div_ceil(2),
        };
        bounded(self.need(60).max(floor))
    }
}

/// The pacing of the Go Kynomesh, without its learner: a sample each minute, a decision each 30 s,
/// a cooldown of 90 s and steps of 2.
pub struct Paced {
    target: f64,
    sample: f64,
    cool_at: f64,
}

impl Paced {
    /// `target` is the calls that each replica should have.
    pub fn new(target: f64) -> Self {
        Self { target, sample: 0.0, cool_at: 0.0 }
    }
}

impl Policy for Paced {
    fn decide(&mut self, now: f64, reports: Vec<LoadReport>, counts: ReplicaCounts) -> u32 {
        if now % 60.0 == 0.0 {
            self.sample = inflight(&reports);
        }
        let wanted = bounded((self.sample / self.target).ceil() as u32);
        if now % 30.0 != 0.0 || now < self.cool_at || wanted == counts.desired {
            return counts.desired;
        }
        self.cool_at = now + 90.0;
        wanted.clamp(counts.desired.saturating_sub(2), counts.desired + 2)
    }
}
