//! Makes the plan for each of an agent's brokers: its siblings, and its share of the cap.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::Duration,
};

use kynomesh_api::{HoldIdle, RateLimit, RateLimitScope};
use kynomesh_load::{
    arbiter::Arbiter,
    cap_planner::{CapPlanner, Limit},
    meter::SIBLING_TIMEOUT,
    share::REPORT_TIMEOUT,
};
use kynomesh_proto::daemon::{LoadReport, Plan, RolloutRole, Sibling};
use tokio::sync::watch;

use crate::{
    autoscaler::capacity_test::CapacityTest,
    directory,
    rollout::judge::RolloutDecision,
    roster::{MAX_WHOLE_LIST, Roster},
};

/// Planning looks at every broker. So with very many, the reports of this long are answered together.
const LARGE_PLANNING_PERIOD: Duration = Duration::from_millis(50);

/// Sends plans to one broker.
pub(crate) type PlanSender = watch::Sender<Plan>;

#[derive(Default)]
pub(crate) struct BrokerPlanner {
    brokers: BTreeMap<u64, Broker>,
    slots: CapPlanner,
    pub(crate) arbiter: Arbiter,
    roster: Roster,
    first_report_at: Option<Duration>,
    planned_at: Duration,
    /// Whether all brokers are to get a plan, because one has come or gone or its readiness has changed.
    siblings_changed: bool,
    /// Brokers that have left, for as long as a plan's silence on one does not show that.
    left: Vec<u64>,
    /// The names of the replicas that are to take no new conversation.
    cordoned: BTreeSet<String>,
    /// The agent's cap and its replica counts, which are updated at each assessment.
    pub(crate) limit: RateLimit,
    pub(crate) desired: u32,
    pub(crate) ready: u32,
    pub(crate) wants_card: bool,
    pub(crate) hold_idle: HoldIdle,
    /// What that setting comes to, with what has been learned.
    pub(crate) holds_idle: bool,
    pub(crate) capacity_test: Option<CapacityTest>,
    rollout: RolloutDecision,
}

struct Broker {
    sibling: Sibling,
    replica: String,
    last_report: u64,
    is_answered: bool,
    roster_version: u64,
    is_draining: bool,
    version: String,
    extra_load: u32,
    reported_at: Duration,
    plans: PlanSender,
}

impl BrokerPlanner {
    /// Sends a plan to the broker that reported. The other brokers get one too if their cap, the
    /// leader, the list of siblings or a sibling's readiness has changed.
    ///
    /// Returns false if that is left until a later report.
    pub(crate) fn on_report(
        &mut self,
        report: &LoadReport,
        plans: &PlanSender,
        now: Duration,
    ) -> bool {
        self.record(report, plans, now);
        let is_due =
            self.brokers.len() <= MAX_WHOLE_LIST || now >= self.planned_at + LARGE_PLANNING_PERIOD;
        if is_due {
            self.remove_brokers(|it| {
                now.saturating_sub(it.reported_at) >= SIBLING_TIMEOUT
                    || it.is_draining && it.plans.is_closed()
            });
            self.send_plans(now);
        }
        is_due
    }

    pub(crate) fn cordoned(&self) -> &BTreeSet<String> {
        &self.cordoned
    }

    /// A change is sent at once, since a surge may be waiting for it.
    pub(crate) fn set_cordoned(&mut self, cordoned: BTreeSet<String>, now: Duration) {
        if mem::replace(&mut self.cordoned, cordoned) != self.cordoned {
            self.resend_routing(now);
        }
    }

    /// A change is sent at once, since a bad version may be getting calls.
    pub(crate) fn set_rollout(&mut self, rollout: RolloutDecision, now: Duration) {
        let before = mem::replace(&mut self.rollout, rollout);
        let percent = |it: &RolloutDecision| it.split.as_ref().map(|split| split.percent);
        if before.halted != self.rollout.halted || percent(&before) != percent(&self.rollout) {
            self.resend_routing(now);
        }
    }

    /// The plans' slots stay as they are: only a report can change those.
    fn resend_routing(&mut self, now: Duration) {
        self.update_roster(now);
        for broker in self.brokers.values().filter(|it| it.is_answered) {
            broker.plans.send_modify(|plan| self.add_routing(plan, broker));
        }
    }

    fn update_roster(&mut self, now: Duration) {
        let listed = |broker: &Broker| Sibling {
            ready: self.takes_work(broker, now),
            load: if self.cordoned.contains(&broker.replica) {
                u32::MAX
            } else {
                broker.sibling.load
            },
            is_on_trial: self.rollout.role_of(&broker.version) == RolloutRole::OnTrial,
            ..broker.sibling.clone()
        };
        let brokers = self.brokers.values().map(listed).collect();
        let lists_all =
            self.first_report_at.is_some_and(|at| self.planned_at >= at + SIBLING_TIMEOUT);
        self.left.retain(|_| !lists_all);
        self.roster.update(brokers, lists_all);
    }

    /// Fills in the part of a broker's plan that says where new conversations go.
    fn add_routing(&self, plan: &mut Plan, to: &Broker) {
        self.roster.fill_in(plan, to.sibling.id, to.roster_version);
        plan.left.clone_from(&self.left);
        // A broker says that it is ready some seconds before its pod gets traffic.
        let has_other = self.ready > 0 && self.roster.has_ready_sibling(to.sibling.id);
        plan.is_only_replica = self.desired > 0 && !has_other;
        plan.is_cordoned = self.cordoned.contains(&to.replica);
        plan.rollout_role = self.rollout.role_of(&to.version).into();
        plan.split.clone_from(&self.rollout.split);
        plan.never_holds_idle =
            self.hold_idle == HoldIdle::Never || self.rollout.is_broken(&to.version);
    }

    fn takes_work(&self, broker: &Broker, now: Duration) -> bool {
        broker.sibling.ready
            && self.rollout.role_of(&broker.version) != RolloutRole::Halted
            && now.saturating_sub(broker.reported_at) < REPORT_TIMEOUT
    }

    /// The sibling addresses of the brokers that take work.
    pub(crate) fn ready_brokers(&self, now: Duration) -> Vec<String> {
        let ready =
            self.brokers.values().filter(|it| !it.plans.is_closed() && self.takes_work(it, now));
        ready.map(|it| it.sibling.address.clone()).collect()
    }

    /// Call it while the agent sleeps, so that its next broker gets a share of the cap at once.
    pub(crate) fn note_asleep(&mut self) {
        self.slots.note_no_brokers();
    }

    fn record(&mut self, report: &LoadReport, plans: &PlanSender, now: Duration) {
        let LoadReport { id, number, draining, .. } = *report;
        let conversations = report.conversations.unwrap_or_default();
        // A broker that retires still serves calls, so it keeps a share until its drain.
        let gives_up_share = draining && conversations.retiring_seconds_left.is_none();
        self.slots.on_report(report, gives_up_share, now);
        self.arbiter.on_report(id, number, report.promise.clone(), now);
        let extra_load =
            self.capacity_test.as_ref().map_or(0, |it| it.extra_load_of(&report.replica));
        let load = report.work.as_ref().map_or(0, |work| work.inflight).saturating_sub(extra_load);
        let (address, ready) = (report.sibling_address.clone(), report.ready);
        let sibling = Sibling { id, address, ready, load, is_on_trial: false };
        let before = self.brokers.get(&id).map(|it| &it.sibling);
        self.siblings_changed |= before.is_none_or(|it| it.ready != ready);
        if before.is_none_or(|it| it.address != sibling.address) {
            // One at the same address was killed, and this is its successor.
            self.remove_brokers(|it| it.sibling.address == sibling.address);
        }
        let broker = Broker {
            sibling,
            replica: report.replica.clone(),
            last_report: number,
            is_answered: false,
            roster_version: report.roster_version,
            is_draining: gives_up_share,
            version: report.version.clone(),
            extra_load,
            reported_at: now,
            plans: plans.clone(),
        };
        self.brokers.insert(id, broker);
    }

    fn remove_brokers(&mut self, has_left: impl Fn(&Broker) -> bool) {
        for (id, _) in self.brokers.extract_if(.., |_, broker| has_left(broker)) {
            self.left.push(id);
            self.arbiter.remove(id);
            self.siblings_changed = true;
        }
    }

    fn send_plans(&mut self, now: Duration) {
        self.first_report_at.get_or_insert(now);
        self.planned_at = now;
        self.update_roster(now);
        let siblings_changed = mem::take(&mut self.siblings_changed);
        let limit = Limit {
            cap: self.limit.cap().map(|cap| cap.get()),
            is_shared: self.limit.scope != Some(RateLimitScope::Replica),
            rules: self.limit.admission_rules(),
        };
        let slots_of = self.slots.plan(limit, self.ready, now);
        let uses_directory = self.brokers.len() >= directory::MIN_BROKERS;
        for (to, broker) in &self.brokers {
            let slots = slots_of(*to);
            let is_current = |it: &Plan| {
                (it.cap, it.has_slots_in_transit, &it.leader)
                    == (slots.cap, slots.has_slots_in_transit, &slots.leader)
            };
            if broker.is_answered && !siblings_changed && is_current(&broker.plans.borrow()) {
                continue;
            }
            let mut plan = Plan {
                answers: broker.last_report,
                callers_return: self.holds_idle,
                count_tasks: self.limit.count_tasks == Some(true),
                uses_directory,
                wants_promises: uses_directory && self.arbiter.wants_promises(now),
                promise: self.arbiter.promise_of(*to),
                wants_card: self.wants_card,
                extra_load: broker.extra_load,
                ..slots
            };
            self.add_routing(&mut plan, broker);
            broker.plans.send_replace(plan);
        }
        self.brokers.values_mut().for_each(|it| it.is_answered = true);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_broker_hears_when_slots_are_in_transit_and_when_they_have_arrived() {
        let limit = serde_json::from_str(r#"{"maxInFlight": 8}"#).unwrap();
        let mut planner = BrokerPlanner { limit, ..BrokerPlanner::default() };
        let (plans, mut number) = ([(); 2].map(|()| PlanSender::default()), 0);
        let mut report = |broker: usize, held| {
            number += 1;
            let (id, sibling_address) = (broker as u64 + 1, broker.to_string());
            let report = LoadReport { id, sibling_address, number, held, ..LoadReport::default() };
            planner.on_report(&report, &plans[broker], Duration::from_secs(number));
            plans.each_ref().map(|it| it.borrow().has_slots_in_transit)
        };
        (0..4).for_each(|_| _ = report(0, 8));
        assert_eq!(report(0, 8), [false, false]);
        assert_eq!(report(1, 0), [true, true]);
        assert_eq!(report(0, 4), [false, false]);
    }

    #[test]
    fn very_many_brokers_are_answered_together_and_hear_of_a_newcomer_when_it_is() {
        let (mut planner, plans) =
            (BrokerPlanner::default(), [(); 200].map(|()| PlanSender::default()));
        let mut report = |at: usize, number, millis| {
            let (id, roster_version) = (at as u64 + 1, plans[at].borrow().roster_version);
            let sibling_address = id.to_string();
            let report =
                LoadReport { id, sibling_address, number, roster_version, ..LoadReport::default() };
            planner.on_report(&report, &plans[at], Duration::from_millis(millis));
        };
        let plan_of = |at: usize| (plans[at].borrow().answers, plans[at].borrow().siblings.len());
        (0..199).for_each(|at| report(at, 1, 0));
        report(0, 2, 50);
        assert_eq!([plan_of(0), plan_of(198)], [(2, 198), (1, 198)]);
        report(1, 2, 60);
        assert_eq!(plan_of(1), (1, 198));
        report(2, 2, 100);
        assert_eq!([plan_of(0), plan_of(1), plan_of(2)], [(2, 198), (2, 64), (2, 64)]);
        report(199, 1, 110);
        assert_eq!(plan_of(199), (0, 0));
        report(3, 2, 150);
        assert!((0..200).all(|at| plan_of(at).1 == 199));
    }

    #[test]
    fn a_new_daemon_names_a_broker_that_has_drained_and_gone() {
        let (mut planner, staying) = (BrokerPlanner::default(), PlanSender::default());
        let report = |id: u64, draining| LoadReport {
            id,
            sibling_address: id.to_string(),
            draining,
            ..LoadReport::default()
        };
        planner.on_report(&report(2, true), &PlanSender::default(), Duration::ZERO);
        for (now, left) in [(Duration::ZERO, vec![2]), (SIBLING_TIMEOUT, vec![])] {
            planner.on_report(&report(1, false), &staying, now);
            assert_eq!(staying.borrow().left, left);
        }
    }
}
