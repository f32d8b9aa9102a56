//! Decides whether a new version fails clearly more than the old one.
//!
//! An outage must halt nothing. So a failure of the new version counts only if the old one has
//! succeeded in a call that began later, and all evidence is dropped while the old one fails too.

use std::time::Duration;

use kynomesh_api::{Halt, HaltedRollout};

use super::calls::{CallCounts, CallLog, Sample, latest};

/// The old version fails too if most of this many of its latest calls have failed.
const OUTAGE_CALLS: u64 = 5;
/// Brokers do not report at the same moments. Samples this far apart are certainly in order.
const REPORT_SKEW: Duration = Duration::from_secs(2);
/// By how many standard errors the two shares of failures have to differ.
const CLEAR_DIFFERENCE: f64 = 3.0;

#[derive(Default)]
pub(super) struct RolloutJudge {
    /// The version that is being judged, and the time from which calls count as evidence.
    trial: Option<(String, Duration)>,
}

pub(super) enum Judgement {
    /// It has not ended `minCalls` yet.
    OnTrial,
    MayGoOn,
    Halt(HaltedRollout),
}

impl RolloutJudge {
    /// Call it about once a second, while replicas of both `version` and another one serve.
    /// `is_old` picks the versions to compare it with.
    pub(super) fn judge(
        &mut self,
        version: &str,
        is_old: impl Fn(&str) -> bool,
        rule: Halt,
        log: &CallLog,
        now: Duration,
    ) -> Judgement {
        self.trial.take_if(|(judged, _)| judged != version);
        let (_, since) = self.trial.get_or_insert_with(|| (version.to_owned(), now));
        let new_samples = log.samples().filter(|it| it.version == version);
        let old_samples = log.samples().filter(|it| is_old(&it.version) && it.counts.ended > 0);
        if CallCounts::sum(latest(old_samples.clone(), OUTAGE_CALLS, now)).failure_ratio() > 0.5 {
            *since = now + REPORT_SKEW;
        }
        let since = *since;
        let is_evidence = |sample: &&Sample| sample.at >= since;
        let new_samples = new_samples.take_while(is_evidence);
        if CallCounts::sum(new_samples.clone()).ended < rule.min_calls().into() {
            return Judgement::OnTrial;
        }

        let old_worked_at = old_samples.clone().filter_map(Sample::success_began).max();
        let new =
            CallCounts::sum(new_samples.filter(|it| Some(it.at + REPORT_SKEW) <= old_worked_at));
        let old = CallCounts::sum(old_samples.take_while(is_evidence));
        if !rule.is_exceeded(new.failed, new.ended) || !fails_clearly_more(new, old) {
            return Judgement::MayGoOn;
        }
        let [calls, failed_calls] =
            [new.ended, new.failed].map(|it| it.try_into().unwrap_or(u32::MAX));
        Judgement::Halt(HaltedRollout { version: version.to_owned(), calls, failed_calls })
    }

    pub(super) fn end_trial(&mut self) {
        self.trial = None;
    }
}

/// A z-test of two proportions.
fn fails_clearly_more(new: CallCounts, old: CallCounts) -> bool {
    let [new_calls, old_calls] = [new.ended, old.ended].map(|calls| calls as f64);
    let pooled = (new.failed as f64 + old.failed as f64) / (new_calls + old_calls);
    let variance = pooled * (1.0 - pooled) * (1.0 / new_calls + 1.0 / old_calls);
    new.failure_ratio() - old.failure_ratio() > CLEAR_DIFFERENCE * variance.sqrt()
}
