//! Takes one candidate through the steps of its trial.

use std::time::Duration;

use kynomesh_api::{
    Candidate, Halt, RolloutOrder, RolloutPhase, RolloutStatus, UpdateStrategy, VersionFigures,
};
use kynomesh_proto::daemon::Split;

use super::{
    compare::Comparison,
    evidence::{Evidence, KEPT_TIME},
    replicas::ReplicaSums,
};

/// How long a fault has to show before it counts. Brokers report at different moments, so an outage
/// shows on one version first.
const CONFIRM_TIME: Duration = Duration::from_secs(2);
/// How much longer than its own time a step waits for calls to judge by.
const PATIENCE: Duration = Duration::from_secs(300);
/// Calls that take longer than this need more: they get as long as evidence is kept.
const LONG_CALL_SECONDS: f64 = 30.0;
/// A version that has failed this many calls and served none never goes on by itself.
const FAILURES_IN_A_ROW: u32 = 3;
const NO_REPLICA: &str = "it waits for a replica to be ready";

pub(super) struct Trial {
    pub(super) status: RolloutStatus,
    /// The calls of this step that have ended.
    pub(super) evidence: Evidence,
    /// Since when the step has had a ready replica.
    observed_since: Option<Duration>,
    fault_since: Option<Duration>,
    /// What an earlier daemon has seen the version fail, if that was most of its calls. It counts
    /// until the version serves one.
    earlier_failures: u32,
}

/// All else that a trial goes by.
pub(super) struct Facts<'a> {
    pub(super) candidate: &'a Candidate,
    pub(super) strategy: UpdateStrategy,
    pub(super) order: Option<RolloutOrder>,
    pub(super) new: ReplicaSums,
    pub(super) old: ReplicaSums,
    pub(super) desired: u32,
    /// The calls that one replica carries.
    pub(super) knee: f64,
    pub(super) has_old_replicas: bool,
    pub(super) is_idle: bool,
    /// Whether an earlier version is halted, and has replicas.
    pub(super) follows_halt: bool,
}

impl Trial {
    /// Goes on from `status`. Evidence is not saved, so a step that was under way begins anew.
    pub(super) fn resume(status: RolloutStatus, now: Duration) -> Self {
        let VersionFigures { calls, failed_calls, .. } = status.new;
        Self {
            status,
            evidence: Evidence::since(now),
            observed_since: None,
            fault_since: None,
            earlier_failures: if failed_calls > calls / 2 { failed_calls } else { 0 },
        }
    }

    pub(super) fn is_open(&self) -> bool {
        !self.status.phase.goes_on() && !self.status.phase.is_stopped()
    }

    /// Call it about once a second. `evidence` is this trial's own, with the calls that still run.
    pub(super) fn update(&mut self, facts: &Facts, evidence: &Evidence, now: Duration) {
        let phase = self.status.phase;
        let end = match facts.order {
            Some(RolloutOrder::Promote) if !phase.goes_on() => {
                Some((RolloutPhase::Promoted, "an operator has ordered it".to_owned()))
            }
            Some(RolloutOrder::Abort) if !phase.is_stopped() => {
                Some(stop(facts, "an operator has aborted it"))
            }
            _ if self.is_open() => self.observe(facts, evidence, now),
            _ => None,
        };
        if let Some((phase, reason)) = end {
            let percent = if phase.goes_on() { 100 } else { 0 };
            (self.status.phase, self.status.reason, self.status.percent) = (phase, reason, percent);
            self.evidence = Evidence::default();
        }
        if self.status.phase.is_stopped() {
            self.status.phase = facts.candidate.stopped_phase();
        }
        (self.status.new.replicas, self.status.old.replicas) = (facts.new.ready, facts.old.ready);
    }

    /// What the brokers are to do, while the trial is open.
    pub(super) fn split(&self, facts: &Facts) -> Option<Split> {
        let (halt, percent) = (facts.strategy.halt(), self.status.percent);
        // Enough for its share of the calls in flight, which a good version begins before any ends.
        let inflight = f64::from(facts.new.inflight.saturating_add(facts.old.inflight));
        let share = (1.25 * inflight * f64::from(percent) / 100.0) as u32;
        let allowance = share.max(halt.min_calls() / 2).div_ceil(facts.new.ready.max(1)).max(2);
        self.is_open().then(|| Split {
            percent,
            header: facts.strategy.canary.iter().flat_map(|it| it.header.clone()).collect(),
            allowance: if may_fail_all(halt) { 0 } else { allowance },
        })
    }

    /// Returns how the trial ends, if it does now.
    fn observe(
        &mut self,
        facts: &Facts,
        evidence: &Evidence,
        now: Duration,
    ) -> Option<(RolloutPhase, String)> {
        let (halt, steps) = (facts.strategy.halt(), facts.strategy.steps());
        let status = &mut self.status;
        status.steps = steps.len().max(1) as u32;
        status.step = status.step.clamp(1, status.steps);
        let step = steps.get(status.step as usize - 1);
        status.percent = share(facts, status.step);

        let comparison = Comparison::of(evidence, halt, now);
        let [mut new, old] = comparison.figures();
        if comparison.served()[0] == 0 {
            new.calls = new.calls.saturating_add(self.earlier_failures);
            new.failed_calls = new.failed_calls.saturating_add(self.earlier_failures);
        }
        let known = [&facts.old.version, &status.old.version].into_iter().find(|it| !it.is_empty());
        let old_version = known.cloned().unwrap_or_default();
        status.new = VersionFigures { version: facts.candidate.version.clone(), ..new };
        status.old = VersionFigures { version: old_version, ..old };

        let has_served_none = comparison.served()[0] == 0 && status.new.failed_calls > 0;
        if let Some(end) = end_without_trial(facts, comparison.is_suspect || has_served_none) {
            return Some(end);
        }
        let fault = comparison.fault.as_ref().filter(|_| halt.is_enabled());
        self.fault_since = fault.and(self.fault_since.or(Some(now)));
        if let Some((fault, since)) = fault.zip(self.fault_since) {
            return (now >= since + CONFIRM_TIME).then(|| stop(facts, fault));
        }
        if facts.new.ready == 0 && self.observed_since.is_none() {
            return self.wait(NO_REPLICA.to_owned());
        }
        if comparison.is_mend && halt.is_enabled() {
            let reason = "it serves the calls that the old one fails".to_owned();
            return Some((RolloutPhase::Passed, reason));
        }
        status.phase = RolloutPhase::Observing;
        let seconds = step.and_then(|it| it.seconds).unwrap_or(halt.observe_seconds());
        let observed = now.saturating_sub(*self.observed_since.get_or_insert(now));
        if observed.as_secs() >= seconds.min(halt.observe_seconds()).into()
            && let Some(fault) = holds_its_callers(&comparison, status, halt)
        {
            return Some(stop(facts, &fault));
        }
        let end = match observed.checked_sub(Duration::from_secs(seconds.into())) {
            Some(overtime) => self.end_of_step(facts, &comparison, overtime)?,
            None => return self.wait(format!("it is observed for {seconds} s")),
        };
        if end.0.goes_on() && facts.new.ready == 0 {
            return self.wait(NO_REPLICA.to_owned());
        }
        if end.0.goes_on() && self.status.step < self.status.steps {
            let next = RolloutStatus { step: self.status.step + 1, ..self.status.clone() };
            *self = Self { earlier_failures: 0, ..Self::resume(next, now) };
            return self.observe(facts, &Evidence::default(), now);
        }
        Some(end)
    }

    /// For a step whose time is up, and which has shown no fault.
    fn end_of_step(
        &mut self,
        facts: &Facts,
        comparison: &Comparison,
        overtime: Duration,
    ) -> Option<(RolloutPhase, String)> {
        let (halt, RolloutStatus { new, old, percent, .. }) = (facts.strategy.halt(), &self.status);
        let unjudged = |reason: &str| Some((RolloutPhase::Unjudged, reason.to_owned()));
        if !halt.is_enabled() || *percent == 0 {
            return unjudged("its last step has had its time");
        }
        let [served, served_by_old] = comparison.served();
        let needed = f64::from(halt.min_calls()) * (1.0 - halt.max_failure_ratio());
        let has_enough = new.calls >= halt.min_calls() && served as f64 >= needed;
        let tally = format!(
            "it failed {} of {} calls, and the old one {} of {}",
            new.failed_calls, new.calls, old.failed_calls, old.calls
        );
        if has_enough && !comparison.is_suspect {
            return Some((RolloutPhase::Passed, tally));
        }
        // Calls that began before the trial are no evidence, but show that more will come.
        let is_at_work = comparison.has_running() || facts.old.inflight > 0;
        let is_long = old.median_seconds.map_or(is_at_work, |seconds| seconds > LONG_CALL_SECONDS);
        let patience = if is_long { KEPT_TIME } else { PATIENCE };
        let is_over = overtime >= patience;
        let has_served_none = served == 0 && new.failed_calls >= FAILURES_IN_A_ROW;
        let old_works = served_by_old > old.failed_calls.into();
        if is_over && (comparison.likely_fails || has_served_none && old_works) {
            return Some(stop(facts, &tally));
        }
        if has_served_none {
            return self.wait("it has yet to serve a call".to_owned());
        }
        let doubt = match has_enough {
            true => "it looks worse than the old one, which may be chance",
            false => "it has served too few calls to be judged",
        };
        if is_over || facts.is_idle && !comparison.has_running() && !comparison.is_suspect {
            return unjudged(doubt);
        }
        self.wait(format!(
            "{doubt}, so it is observed for up to {} min more",
            patience.as_secs() / 60
        ))
    }

    fn wait<T>(&mut self, reason: String) -> Option<T> {
        self.status.reason = reason;
        None
    }
}

fn stop(facts: &Facts, reason: &str) -> (RolloutPhase, String) {
    (facts.candidate.stopped_phase(), reason.to_owned())
}

/// The fault of a version that has answered nothing while the old one has been in time. Callers with
/// no timeout all come to wait for it, so there may never be enough calls for a clear score.
fn holds_its_callers(
    comparison: &Comparison,
    status: &RolloutStatus,
    halt: Halt,
) -> Option<String> {
    let ([served, served_by_old], [overdue, overdue_on_old]) =
        (comparison.served(), comparison.overdue());
    let hangs = served == 0 && overdue >= FAILURES_IN_A_ROW.into();
    let old_works = overdue_on_old == 0 && served_by_old > status.old.failed_calls.into();
    (hangs && old_works && !may_fail_all(halt)).then(|| {
        format!("it did not answer {overdue} calls, and the old one served {served_by_old}")
    })
}

fn may_fail_all(halt: Halt) -> bool {
    !halt.is_enabled() || halt.max_failure_ratio() >= 1.0
}

/// How a rollout ends that cannot have a trial, or needs none. If the new version `is_in_doubt`, it
/// may be why the callers have gone.
fn end_without_trial(facts: &Facts, is_in_doubt: bool) -> Option<(RolloutPhase, String)> {
    let reason = match facts.old.lacks_split {
        true if facts.follows_halt => {
            return Some(stop(facts, "its rollout was halted before the upgrade of kynomesh"));
        }
        true => "the old replicas' brokers are of a release that has no trials",
        false if !facts.has_old_replicas => "there is no old replica to compare it with",
        // A canary's steps may be meant for calls by hand.
        false if facts.is_idle && !is_in_doubt && facts.strategy.steps().is_empty() => {
            "the agent is idle"
        }
        false => return None,
    };
    Some((RolloutPhase::Unjudged, reason.to_owned()))
}

/// The new version's share in percent: that of the step, or else that of its replicas. It gets no
/// more than its replicas can carry.
fn share(Facts { strategy, new, old, desired, knee, .. }: &Facts, step: u32) -> u32 {
    let [new_ready, old_ready] = [new.ready, old.ready].map(|ready| f64::from(ready.max(1)));
    let wanted = match strategy.steps().get(step as usize - 1) {
        Some(step) => f64::from(step.percent) / 100.0,
        None => new_ready / (new_ready + old_ready),
    };
    let load = f64::from(new.inflight) + f64::from(old.inflight);
    let carried_by = |ready: f64| (ready / f64::from(*desired).max(1.0)).max(ready * knee / load);
    // Kubernetes divides a scale-up between both versions, so the old one may be short of replicas.
    let has_replicas_of_old = new.ready > strategy.trial_replicas(*desired, step) && wanted > 0.0;
    let least = if has_replicas_of_old { 1.0 - carried_by(old_ready) } else { 0.0 };
    (wanted.max(least).min(carried_by(new_ready)) * 100.0).round() as u32
}
