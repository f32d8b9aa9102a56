//! The start-up gate's decisions: which sets may have pods now.
//!
//! All that it knows is in the sets' status, so a new leader goes on where the last one stopped.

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
const LONGEST_BACKOFF: Duration = Duration::from_secs(600);
/// A status keeps whole seconds, and no set should get less than its time.
const ROUNDING: Duration = Duration::from_secs(1);

/// The gate's part of a set's status.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Standing {
    pub(crate) admitted: Option<Condition>,
    pub(crate) admission: Admission,
}

/// What the gate's word means for a set's pods.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Passage {
    Open,
    /// It may have none.
    Held(Cause),
    /// The gate has yet to speak, so nothing changes.
    Undecided,
}

impl Standing {
    /// Takes it out, and leaves the reconciler's part.
    pub(crate) fn take(status: &mut AgentSetStatus) -> Self {
        let conditions = status.conditions.as_mut();
        let admitted =
            conditions.and_then(|all| all.extract_if(.., |it| it.type_ == ADMITTED).next());
        Self { admitted, admission: status.admission.take().unwrap_or_default() }
    }

    pub(crate) fn passage(&self, config: &Configuration) -> Passage {
        match &self.admitted {
            _ if !config.has_gate() => Passage::Open,
            Some(it) if self.is_held() => Passage::Held(Cause::new(&it.reason, &it.message)),
            None if self.admission.first_ready_at.is_none() => Passage::Undecided,
            _ => Passage::Open,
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
    pub(crate) standing: Standing,
}

/// One look at all the sets.
pub(crate) struct Round<'a> {
    pub(crate) config: &'a Configuration,
    pub(crate) now: Timestamp,
    /// Whether positions are due.
    pub(crate) publishes: bool,
    /// Whether a set that ran has gone, so that every backoff may as well end.
    pub(crate) has_more_room: bool,
}

impl Round<'_> {
    /// Brings each set's standing up to date.
    pub(crate) fn decide(&self, sets: &mut [Candidate]) {
        let mut line = Vec::new();
        let mut is_any_starting = false;
        for set in sets {
            match self.joins_line(set) {
                true => line.push(set),
                false => {
                    is_any_starting |= set.standing.is_starting();
                    set.standing.admission.position = None;
                }
            }
        }
        // A set that has had its turn goes to the back, so that two bad ones cannot starve the rest.
        line.sort_by_cached_key(|set| {
            let requeued = set.standing.admission.requeued_at.as_ref();
            (requeued.map_or(set.created, |time| time.0), requeued.is_some(), set.name.clone())
        });

        let (gate, mut lengths) = (&self.config.wait_for_pods_ready, HashMap::new());
        for set in line {
            if set.standing.admission.retry_at.is_none() && !(gate.blocks() && is_any_starting) {
                is_any_starting = true;
                set.standing.admission.position = None;
                self.say(set, true, STARTING, format!("it has {} to be ready", gate.timeout));
                continue;
            }
            match &set.standing.admission.retry_at {
                Some(Time(retry)) => {
                    let message =
                        format!("not ready within {}; next try after {retry:.0}", gate.timeout);
                    self.say(set, false, TIMED_OUT, message);
                }
                None => self.say(set, false, "Queued", "waiting for its turn to start".to_owned()),
            }
            let length = lengths.entry(set.queue.clone()).or_insert(0);
            *length += 1;
            if self.publishes {
                let most = self.config.queue_visibility.cluster_queues.max_count;
                set.standing.admission.position = Some(*length).filter(|at| *at <= most);
            }
        }
    }

    /// Settles a set whose standing does not depend on the others, or says that it has to queue.
    fn joins_line(&self, set: &mut Candidate) -> bool {
        let (config, gate) = (self.config, &self.config.wait_for_pods_ready);
        // The pods of a set that is held are on their way out.
        if set.is_ready
            && !set.standing.is_held()
            && set.standing.admission.first_ready_at.is_none()
        {
            let first_ready_at = Some(Time(self.now));
            set.standing.admission = Admission { first_ready_at, ..Admission::default() };
        }
        if !config.has_gate() {
            set.standing.admitted = None;
            return false;
        }
        let (passes, reason, message) = match &set.queue {
            _ if set.standing.admission.first_ready_at.is_some() => {
                (true, "Started", String::new())
            }
            _ if !set.is_covered => (true, "NotGated", "the gate's selectors leave it out".into()),
            None if !config.manage_jobs_without_queue_name => {
                (true, "NotGated", "it has no queue".into())
            }
            None => (false, "NoQueue", format!("waiting for the label {QUEUE_LABEL}")),
            Some(_) if !gate.enable => (true, "HasQueue", String::new()),
            Some(_) if set.is_invalid => (false, "InvalidSpec", "waiting for a valid spec".into()),
            Some(_) => return self.is_out_of_turn(set),
        };
        self.say(set, passes, reason, message);
        false
    }

    /// Ends a turn that has run out, and a backoff that has no more point.
    fn is_out_of_turn(&self, set: &mut Candidate) -> bool {
        let is_starting = set.standing.is_starting();
        let Standing { admitted: Some(admitted), admission } = &mut set.standing else {
            return true;
        };
        let after = |time: Timestamp, span| time.saturating_add(span).unwrap_or(Timestamp::MAX);
        if !is_starting {
            let may_do_better =
                self.has_more_room || admitted.observed_generation != set.generation;
            admission.retry_at.take_if(|retry| may_do_better || retry.0 <= self.now);
            return true;
        }
        let timeout = self.config.wait_for_pods_ready.timeout.0;
        if self.now < after(admitted.last_transition_time.0, timeout + ROUNDING) {
            return false;
        }
        let before = admission.timeouts.unwrap_or(0);
        let backoff =
            FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(before)).min(LONGEST_BACKOFF);
        admission.timeouts = Some(before.saturating_add(1));
        admission.requeued_at = Some(Time(self.now));
        admission.retry_at = Some(Time(after(self.now, backoff)));
        true
    }

    fn say(&self, set: &mut Candidate, passes: bool, reason: &str, message: String) {
        let status = if passes { "True" } else { "False" };
        // A turn is timed from this, also for a set that was not gated until now.
        let old =
            set.standing.admitted.take().filter(|old| old.status == status && reason != STARTING);
        set.standing.admitted = Some(Condition {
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
