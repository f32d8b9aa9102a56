//! Decides whether an agent's Deployment may be at zero, and whether its Services lead to the
//! activator. An agent sleeps only for as long as something can wake it.

use std::cmp::Reverse;

/// How long a pod has to be ready before the activator leaves its Services. Kubernetes adds the pod
/// to them by itself, and that news has to spread first.
const READY_SECONDS: i64 = 5;
/// How long the activator or the daemon may be down before sleeping agents are woken.
const DOWN_SECONDS: i64 = 30;
/// How long both have to be up before an agent goes to zero. A daemon that is back needs the time
/// to see whether the agent is in use.
const UP_SECONDS: i64 = 5;

#[derive(Clone, Copy, Debug)]
pub(crate) struct SleepFacts {
    /// Whether the daemon asks for no replica.
    pub(crate) wants_sleep: bool,
    /// Whether the Deployment is at zero.
    pub(crate) is_asleep: bool,
    /// The seconds for which its longest-ready pod has been so.
    pub(crate) ready_for: Option<i64>,
    pub(crate) has_slices: bool,
    /// Whether a ready activator has a port for this agent.
    pub(crate) has_activator: bool,
    /// The state of the activator and the daemon together.
    pub(crate) wakers: Availability,
}

/// With the seconds for which it has been so. The worse of two is the lesser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Availability {
    Down(Reverse<i64>),
    Up(i64),
}

/// What to do with the EndpointSlices that lead to the activator.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Slices {
    Apply,
    /// An activator that restarts, or drains, may yet answer at the old address.
    Keep,
    Remove,
}

/// Whether the Deployment is to be at zero, and what to do with the slices before that.
pub(crate) fn decide(facts: SleepFacts) -> (bool, Slices) {
    let SleepFacts { wants_sleep, is_asleep, ready_for, has_slices, has_activator, wakers } = facts;
    let sleeps = wants_sleep
        && match wakers {
            Availability::Down(seconds) => is_asleep && seconds.0 < DOWN_SECONDS,
            Availability::Up(seconds) => is_asleep || has_activator && seconds >= UP_SECONDS,
        };
    let slices = match has_activator {
        true if sleeps || has_slices && ready_for < Some(READY_SECONDS) => Slices::Apply,
        false if ready_for.is_none() => Slices::Keep,
        _ => Slices::Remove,
    };
    (sleeps, slices)
}

#[cfg(test)]
mod tests {
    use super::{Availability::*, Slices::*, *};

    #[test]
    fn a_service_always_has_an_endpoint_and_an_agent_that_nothing_can_wake_is_woken() {
        let idle = SleepFacts {
            wants_sleep: true,
            is_asleep: false,
            ready_for: Some(99),
            has_slices: false,
            has_activator: true,
            wakers: Up(99),
        };
        let asleep = SleepFacts { is_asleep: true, ready_for: None, has_slices: true, ..idle };
        let waking = SleepFacts { wants_sleep: false, is_asleep: false, ..asleep };
        let down =
            |seconds| SleepFacts { has_activator: false, wakers: Down(Reverse(seconds)), ..asleep };
        for (facts, expected) in [
            (idle, (true, Apply)),
            (SleepFacts { has_activator: false, ..idle }, (false, Remove)),
            (SleepFacts { wakers: Up(1), ..idle }, (false, Remove)),
            (SleepFacts { wakers: Up(1), ..asleep }, (true, Apply)),
            (waking, (false, Apply)),
            (SleepFacts { ready_for: Some(4), ..waking }, (false, Apply)),
            (SleepFacts { ready_for: Some(5), ..waking }, (false, Remove)),
            (down(29), (true, Keep)),
            (down(30), (false, Keep)),
            (SleepFacts { is_asleep: false, ready_for: Some(0), ..down(35) }, (false, Remove)),
        ] {
            assert_eq!(decide(facts), expected, "{facts:?}");
        }
    }
}
