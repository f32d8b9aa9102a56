//! The start-up gate's decisions: which sets may have pods now.
//!
//! All of the gate's state is in the sets' status, so a new leader continues where the last one
//! stopped.

mod requests;

use std::{collections::HashMap, time::Duration};

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};
use kynomesh_api::{Admission, AgentSetStatus, Configuration, names::QUEUE_LABEL};

pub(crate) use self::requests::requests;
use crate::status::Cause;

pub(crate) const ADMITTED: &str = "Admitted";
pub(crate) const TIMED_OUT: &str = "PodsReadyTimeout";
const STARTING: &str = "Starting";
const FIRST_BACKOFF: Duration = Duration::from_secs(10);
const MAX_BACKOFF: Duration = Duration::from_secs(600);
/// A status stores whole seconds. This is added so that rounding never shortens a set's timeout.
const ROUNDING: Duration = Duration::from_secs(1);

/// The gate's part of a set's status.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct GateStatus {
    pub(crate) admitted: Option<Condition>,
    pub(crate) admission: Admission,
}

/// Whether the gate lets a set have pods.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum GateDecision {
    Open,
    /// The set may have no pods, for this reason.
    Held(Cause),
    /// The gate has not decided yet, so the set is left as it is.
    Undecided,
}

impl GateStatus {
    /// Removes the gate's part from `status` and returns it.
    pub(crate) fn take(status: &mut AgentSetStatus) -> Self {
        let conditions = status.conditions.as_mut();
        let admitted =
            conditions.and_then(|all| all.extract_if(.., |it| it.type_ == ADMITTED).next());
        Self { admitted, admission: status.admission.take().unwrap_or_default() }
    }

    pub(crate) fn gate_decision(&self, config: &Configuration) -> GateDecision {
        match &self.admitted {
            _ if !config.has_gate() => GateDecision::Open,
            Some(it) if self.is_held() => GateDecision::Held(Cause::new(&it.reason, &it.message)),
            None if self.admission.first_ready_at.is_none() => GateDecision::Undecided,
            _ => GateDecision::Open,
        }
    }

    pub(crate) fn is_held(&self) -> bool {
        self.admitted.as_ref().is_some_and(|it| it.status != "True")
    }

    pub(crate) fn is_starting(&self) -> bool {
        self.admitted.as_ref().is_some_and(|it| it.reason == STARTING)
    }
}

/// A set, as the gate sees it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Candidate {
    /// `namespace/name`
    pub(crate) name: String,
    pub(crate) created: Timestamp,
    pub(crate) generation: Option<i64>,
    pub(crate) queue: Option<String>,
    /// Whether the selectors match it.
    pub(crate) is_covered: bool,
    pub(crate) is_invalid: bool,
    /// Whether each agent has the ready replicas that it starts with.
    pub(crate) is_ready: bool,
    pub(crate) gate_status: GateStatus,
}

/// One pass of the gate over all sets.
pub(crate) struct GatePass<'a> {
    pub(crate) config: &'a Configuration,
    pub(crate) now: Timestamp,
    /// Whether queue positions are updated in this pass.
    pub(crate) updates_positions: bool,
    /// Whether a running set has been deleted. That frees resources, so every backoff ends early.
    pub(crate) has_freed_resources: bool,
}

impl GatePass<'_> {
    /// Updates each set's gate status.
    pub(crate) fn decide(&self, sets: &mut [Candidate]) {
        let mut waiting = Vec::new();
        let mut is_any_starting = false;
        for set in sets {
            match self.must_queue(set) {
                true => waiting.push(set),
                false => {
                    is_any_starting |= set.gate_status.is_starting();
                    set.gate_status.admission.position = None;
                }
            }
        }
        // A set that timed out goes to the back, so that two failing sets cannot starve the rest.
        waiting.sort_by_cached_key(|set| {
            let requeued = set.gate_status.admission.requeued_at.as_ref();
            (requeued.map_or(set.created, |time| time.0), requeued.is_some(), set.name.clone())
        });

        let (gate, mut lengths) = (&self.config.wait_for_pods_ready, HashMap::new());
        for set in waiting {
            if set.gate_status.admission.retry_at.is_none() && !(gate.blocks() && is_any_starting) {
                is_any_starting = true;
                set.gate_status.admission.position = None;
                self.set_admitted(
                    set,
                    true,
                    STARTING,
                    format!("it has {} to be ready", gate.timeout),
                );
                continue;
            }
            match &set.gate_status.admission.retry_at {
                Some(Time(retry)) => {
                    let message =
                        format!("not ready within {}; next try after {retry:.0}", gate.timeout);
                    self.set_admitted(set, false, TIMED_OUT, message);
                }
                None => self.set_admitted(
                    set,
                    false,
                    "Queued",
                    "waiting for its turn to start".to_owned(),
                ),
            }
            let length = lengths.entry(set.queue.clone()).or_insert(0);
            *length += 1;
            if self.updates_positions {
                let max_count = self.config.queue_visibility.cluster_queues.max_count;
                set.gate_status.admission.position = Some(*length).filter(|at| *at <= max_count);
            }
        }
    }

    /// Returns true if the set has to queue. Otherwise its status does not depend on other sets,
    /// and is updated here.
    fn must_queue(&self, set: &mut Candidate) -> bool {
        let (config, gate) = (self.config, &self.config.wait_for_pods_ready);
        // A held set's pods are being removed, so their readiness does not count.
        if set.is_ready
            && !set.gate_status.is_held()
            && set.gate_status.admission.first_ready_at.is_none()
        {
            let first_ready_at = Some(Time(self.now));
            set.gate_status.admission = Admission { first_ready_at, ..Admission::default() };
        }
        if !config.has_gate() {
            set.gate_status.admitted = None;
            return false;
        }
        let (is_admitted, reason, message) = match &set.queue {
            _ if set.gate_status.admission.first_ready_at.is_some() => {
                (true, "Started", String::new())
            }
            _ if !set.is_covered => (true, "NotGated", "the gate's selectors leave it out".into()),
            None if !config.manage_jobs_without_queue_name => {
                (true, "NotGated", "it has no queue".into())
            }
            None => (false, "NoQueue", format!("waiting for the label {QUEUE_LABEL}")),
            Some(_) if !gate.enable => (true, "HasQueue", String::new()),
            Some(_) if set.is_invalid => (false, "InvalidSpec", "waiting for a valid spec".into()),
            Some(_) => return self.check_timeouts(set),
        };
        self.set_admitted(set, is_admitted, reason, message);
        false
    }

    /// Returns false while the set is starting and has time left. Starts the backoff of a set that
    /// has timed out, and ends a backoff when a retry could succeed.
    fn check_timeouts(&self, set: &mut Candidate) -> bool {
        let is_starting = set.gate_status.is_starting();
        let GateStatus { admitted: Some(admitted), admission } = &mut set.gate_status else {
            return true;
        };
        let after =
            |time: Timestamp, duration| time.saturating_add(duration).unwrap_or(Timestamp::MAX);
        if !is_starting {
            let retry_may_succeed =
                self.has_freed_resources || admitted.observed_generation != set.generation;
            admission.retry_at.take_if(|retry| retry_may_succeed || retry.0 <= self.now);
            return true;
        }
        let timeout = self.config.wait_for_pods_ready.timeout.0;
        if self.now < after(admitted.last_transition_time.0, timeout + ROUNDING) {
            return false;
        }
        let before = admission.timeouts.unwrap_or(0);
        let backoff = FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(before)).min(MAX_BACKOFF);
        admission.timeouts = Some(before.saturating_add(1));
        admission.requeued_at = Some(Time(self.now));
        admission.retry_at = Some(Time(after(self.now, backoff)));
        true
    }

    fn set_admitted(&self, set: &mut Candidate, is_admitted: bool, reason: &str, message: String) {
        let status = if is_admitted { "True" } else { "False" };
        // The timeout runs from the transition time. So reset that whenever a set begins starting,
        // even if the condition was already true.
        let old = set
            .gate_status
            .admitted
            .take()
            .filter(|old| old.status == status && reason != STARTING);
        set.gate_status.admitted = Some(Condition {
            type_: ADMITTED.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message,
            observed_generation: set.generation,
            last_transition_time: old.map_or(Time(self.now), |old| old.last_transition_time),
        });
    }
}

#[cfg(test)]
mod tests;
