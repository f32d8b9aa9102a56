//! One agent's autoscaler: a pure function of load reports and the time.

use std::time::Duration;

use kynomesh_api::{Agent, AgentDeployStatus, CordonedReplica, RateLimitScope, ReplicaCost, Scale};
use kynomesh_proto::daemon::{LoadReport, Traffic};

use super::{
    backlog::backlogs,
    capacity_test::CapacityTest,
    cordon::{CordonInput, Cordons},
    curve::RecentCalls,
    decide::{Decider, Decision, DecisionInput},
    forecast::{Forecaster, TeamView},
    knee::{Knee, KneeBasis},
    learner::Learner,
    offered_load::OfferedLoad,
    replicas::{ReplicaTracker, TotalLoad},
    returns::CallerReturns,
    shedding::Shedding,
};

/// An agent's replica counts, as the backend reports them.
#[derive(Clone, Copy, Debug)]
pub struct ReplicaCounts {
    /// Replicas that have been requested.
    pub desired: u32,
    /// Replicas that get traffic, and so should be reporting.
    pub ready: u32,
}

/// Takes the load reports of one agent's brokers, and decides its replica count. Times may be
/// measured from any fixed point.
#[derive(Debug, Default)]
pub struct Autoscaler {
    pub(crate) replicas: ReplicaTracker,
    pub(crate) learner: Learner,
    pub(crate) recent: RecentCalls,
    pub(crate) shedding: Shedding,
    pub(crate) forecaster: Forecaster,
    pub(crate) offered: OfferedLoad,
    pub(crate) decider: Decider,
    pub(crate) returns: CallerReturns,
    pub(crate) cordons: Cordons,
    /// What the backend says of the replicas. With none of it, an empty one can always be removed.
    pub status: AgentDeployStatus,
    /// The calls that the activator holds for the agent.
    pub(crate) held_calls: u32,
    /// Whether an agent that this one calls [may be slow](Assessment::may_be_slow).
    pub has_slow_peer: bool,
    /// Set it to [`Self::team_view`] before each assessment.
    pub team: TeamView,
}

/// The autoscaler's result for one agent at one time.
#[derive(Clone, Debug)]
pub struct Assessment {
    /// The knee that the decision is based on.
    pub knee: Knee,
    /// The replica count that it wants, and why.
    pub decision: Decision,
    /// The replicas among those that are to take no new conversation.
    pub cordoned: Vec<CordonedReplica>,
    /// The replica that is to carry more than the others, while the knee is being looked for.
    pub capacity_test: Option<CapacityTest>,
    /// Whether its calls may be slow for lack of replicas, its own or those of an agent that it calls.
    pub may_be_slow: bool,
    pub(crate) load: TotalLoad,
    pub(crate) uncordoned_ready: u32,
    /// Whether every replica that may have work is reporting.
    pub(crate) is_complete: bool,
    pub(crate) costs: Vec<ReplicaCost>,
}

impl Autoscaler {
    /// Records a report, and returns each transport's traffic since that replica's last report.
    pub fn on_report(&mut self, report: LoadReport, now: Duration) -> Vec<(String, Traffic)> {
        let has_seen_return = report.conversations.is_some_and(|it| it.callers_return);
        let delta = self.replicas.on_report(report, now);
        self.returns.add(has_seen_return, delta.abandoned_contexts);
        for cohort in &delta.cohorts {
            self.learner.add(cohort, now);
            self.recent.add(cohort);
        }
        delta.survival.iter().for_each(|it| self.learner.add_survival(it));
        self.shedding.add(delta.begun, delta.shed, now);
        delta.transports
    }

    /// Updates the knee and decides the replica count. Call it about once a second.
    pub fn assess(&mut self, agent: &Agent, counts: ReplicaCounts, now: Duration) -> Assessment {
        let (scale, limit) =
            (agent.scale.unwrap_or_default(), agent.rate_limit.unwrap_or_default());
        let cap = limit.cap().map(|cap| f64::from(cap.get()));
        let (replica_cap, agent_cap) = match limit.scope.unwrap_or_default() {
            RateLimitScope::Replica => (cap, None),
            RateLimitScope::Agent => (None, cap),
        };
        self.learner.note_peers(self.has_slow_peer, now);
        self.learner.tick(now, self.team.waiting_share);
        self.recent.tick(now);
        let set = |calls| Knee { calls, confidence: 1.0, basis: KneeBasis::Set };
        let knee = match scale.replica_capacity {
            Some(calls) => set(calls.max(1).into()),
            None => self.learned_knee(now),
        };
        let knee = replica_cap.filter(|cap| *cap < knee.calls).map_or(knee, set);

        let mut load = self.replicas.load(now);
        load.waiting = load.waiting.saturating_add(self.held_calls);
        load.lacking_slots = load.lacking_slots.saturating_add(self.held_calls);
        // Refused calls are demand too. Callers who retry at once inflate their number, so they may
        // at most double the demand.
        let shed_per_second = self.shedding.limit(now).map_or(0.0, |_| load.shed_per_second);
        let refused_load = (load.refused_per_second + shed_per_second)
            * self.learner.typical_seconds.unwrap_or(1.0);
        let has_ready_reports = load.serving >= counts.ready.clamp(1, counts.desired.max(1));
        let uncordoned = self.cordons.uncordoned(counts.desired);
        let capacity = knee.calls * f64::from(counts.ready);
        let expected = self.forecaster.tick(now, &load, capacity, self.team);
        let loads = self.replicas.each_load(now, |it| self.cordons.contains(it));
        let backlog: f64 = backlogs(knee.calls, &loads).iter().sum();
        let unserved = f64::from(load.lacking_slots) + refused_load.min(load.inflight);
        let need = self.decider.decide(&DecisionInput {
            now,
            scale,
            replicas: uncordoned,
            cordoned: counts.desired - uncordoned,
            knee,
            demand: load.inflight - backlog + unserved,
            offered: self.offered.tick(now, &load, capacity) + unserved,
            call_seconds: self.offered.call_seconds(),
            expected,
            is_complete: has_ready_reports,
            cap: agent_cap,
        });
        if need.replicas != uncordoned && need.replicas <= counts.desired {
            self.on_scaled(now);
        }
        let is_above_min = need.replicas > scale.min();
        let (decision, is_complete) =
            self.apply_cordons(need, scale, counts.desired, has_ready_reports, now);
        let cordoned = self.cordons.list();
        let uncordoned_ready = counts.ready.saturating_sub(cordoned.len() as u32);
        // A test can only save replicas, and would prolong the waits of calls that lack a slot.
        let is_worth_testing = scale.is_enabled() && is_above_min && load.waiting == 0;
        let is_short =
            load.inflight > knee.proven_calls() * f64::from(uncordoned_ready) || load.waiting > 0;
        Assessment {
            knee,
            decision,
            cordoned,
            uncordoned_ready,
            is_complete,
            capacity_test: is_worth_testing.then(|| self.capacity_test(knee, now)).flatten(),
            may_be_slow: is_short || refused_load > 0.0 || self.has_slow_peer,
            load,
            costs: self.replicas.costs(now),
        }
    }

    /// A replica with a backlog takes no part, since it gets no new call.
    fn capacity_test(&self, knee: Knee, now: Duration) -> Option<CapacityTest> {
        let loads = self.replicas.each_load(now, |it| self.cordons.contains(it));
        let others = loads.iter().zip(backlogs(knee.calls, &loads)).filter(|it| it.1 == 0.0);
        let inflight = others.clone().map(|(it, _)| it.inflight).sum();
        let ready = others.filter(|(it, _)| it.takes_work).map(|(it, _)| it.name);
        CapacityTest::plan(knee, self.learner.typical_seconds, inflight, &Vec::from_iter(ready))
    }

    /// What it needs to know of the set's `entry`, unless it is that, and of the `peers` that it waits for.
    pub fn team_view(&self, entry: Option<&Self>, peers: &[&Self]) -> TeamView {
        let peers = Vec::from_iter(peers.iter().map(|it| &it.forecaster));
        self.forecaster.team_view(entry.map(|it| &it.forecaster), &peers)
    }

    /// Turns the replicas that the load needs into the count to have. Also returns whether the
    /// reports are complete.
    fn apply_cordons(
        &mut self,
        Decision { replicas: needed, reason }: Decision,
        scale: Scale,
        count: u32,
        has_ready_reports: bool,
        now: Duration,
    ) -> (Decision, bool) {
        let status = &self.status;
        let (staying, are_recent) = self.replicas.staying(status.replica_names.as_deref(), now);
        let (staying, is_complete) = (&*staying, has_ready_reports && are_recent);
        if !scale.is_enabled() {
            self.cordons = Cordons::default();
            return (Decision { replicas: count, reason }, is_complete);
        }
        // A lowered `max` does not wait: the replicas beyond it retire.
        let count = count.min(scale.max());
        let (replicas, why) =
            self.cordons.update(&CordonInput { now, count, needed, staying, is_complete, status });
        let reason = why.map(|why| format!("{reason}; {why}")).unwrap_or(reason);
        (Decision { replicas, reason }, is_complete)
    }

    /// An agent that refuses calls beyond a limit may still slow down before that.
    fn learned_knee(&self, now: Duration) -> Knee {
        let by_durations = self.learner.knee().for_waiting_share(self.team.waiting_share);
        match self.shedding.limit(now) {
            Some(calls)
                if calls < by_durations.calls || by_durations.basis != KneeBasis::Learned =>
            {
                Knee { calls, confidence: 1.0, basis: KneeBasis::Learned }
            }
            _ => by_durations,
        }
    }

    /// Records that the replica count has been changed, which starts the cooldowns.
    pub fn on_scaled(&mut self, now: Duration) {
        self.decider.last_scaled = Some(now);
    }
}
