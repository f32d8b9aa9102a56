//! One agent's autoscaler: a pure function of reports and a clock.

use std::time::Duration;

use kynomesh_api::{Agent, RateLimitScope, ReplicaCost};
use kynomesh_proto::daemon::{LoadReport, Traffic};

use crate::{
    Basis, Decision, Knee,
    curve::RecentCalls,
    decide::{Decider, Situation},
    learner::Learner,
    replicas::{Load, Replicas},
};

/// An agent's replicas, as whoever runs them sees it.
#[derive(Clone, Copy, Debug)]
pub struct Counts {
    /// Those that have been asked for.
    pub desired: u32,
    /// Those that get traffic, and so should be reporting.
    pub ready: u32,
}

/// Hears one agent's brokers, and decides its count. Times may have any origin.
#[derive(Debug, Default)]
pub struct Autoscaler {
    pub(crate) replicas: Replicas,
    pub(crate) learner: Learner,
    pub(crate) recent: RecentCalls,
    pub(crate) decider: Decider,
}

/// What an autoscaler makes of its agent at one moment.
#[derive(Clone, Debug)]
pub struct Assessment {
    /// The knee that it steers by.
    pub knee: Knee,
    /// The count that it wants.
    pub decision: Decision,
    pub(crate) load: Load,
    pub(crate) costs: Vec<ReplicaCost>,
}

impl Autoscaler {
    /// Takes a report, and returns each transport's traffic since that replica's last.
    pub fn hear(&mut self, report: LoadReport, now: Duration) -> Vec<(String, Traffic)> {
        let news = self.replicas.hear(report, now);
        for cohort in &news.cohorts {
            self.learner.add(cohort, now);
            self.recent.add(cohort);
        }
        news.transports
    }

    /// Call it about once a second.
    pub fn assess(&mut self, agent: &Agent, counts: Counts, now: Duration) -> Assessment {
        let (scale, limit) =
            (agent.scale.unwrap_or_default(), agent.rate_limit.unwrap_or_default());
        let cap = limit.cap().map(|cap| f64::from(cap.get()));
        let (replica_cap, agent_cap) = match limit.scope.unwrap_or_default() {
            RateLimitScope::Replica => (cap, None),
            RateLimitScope::Agent => (None, cap),
        };
        self.learner.tick(now);
        self.recent.tick(now);
        let set = |calls| Knee { calls, confidence: 1.0, basis: Basis::Set };
        let knee = match scale.replica_capacity {
            Some(calls) => set(calls.max(1).into()),
            None => self.learner.doubts.knee(),
        };
        let knee = replica_cap.filter(|cap| *cap < knee.calls).map_or(knee, set);

        let load = self.replicas.load(now);
        // Callers who retry at once inflate refusals, so they may at most double the demand.
        let hidden = load.refused_per_second * self.learner.typical_seconds.unwrap_or(1.0);
        let decision = self.decider.decide(&Situation {
            now,
            scale,
            replicas: counts.desired,
            knee,
            demand: load.inflight + hidden.min(load.inflight),
            is_complete: load.serving >= counts.ready.clamp(1, counts.desired.max(1)),
            cap: agent_cap,
        });
        Assessment { knee, decision, load, costs: self.replicas.costs(now) }
    }

    /// Says that the count has been changed, which starts the cooldowns.
    pub fn scaled(&mut self, now: Duration) {
        self.decider.last_scaled = Some(now);
    }
}
