//! Decides when an agent with a `min` of 0 sleeps, which is to have no replica, and when it wakes.

use std::time::Duration;

use kynomesh_api::Scale;
use kynomesh_proto::daemon::{KnownCard, LoadReport, Traffic};

use super::decide::Decision;

/// The card that the activator serves, and the version of the replica that it came from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LastCard {
    pub(crate) version: String,
    pub(crate) card: KnownCard,
}

#[derive(Debug, Default)]
pub(crate) struct SleepDecider {
    /// Absent if the agent has slept since the daemon's start.
    active_at: Option<Duration>,
    pub(crate) last_card: Option<LastCard>,
    /// Whether that card has come since the agent was last active.
    is_card_fresh: bool,
    /// Whether the agent is idle, and waits for that.
    pub(crate) wants_card: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct SleepInput<'a> {
    pub(crate) now: Duration,
    pub(crate) scale: Scale,
    pub(crate) replicas: u32,
    /// Whether some replica is ready, and all that may have work report. Otherwise work may be unseen.
    pub(crate) is_observed: bool,
    /// The calls that the activator holds. Absent if no activator is connected.
    pub(crate) held_calls: Option<u32>,
    /// The version that the spec asks for, if that is known.
    pub(crate) version: Option<&'a str>,
}

impl SleepDecider {
    /// Cards and probes are passthrough, and so keep no agent awake.
    pub(crate) fn on_traffic(&mut self, transport: &str, new: &Traffic, now: Duration) {
        if transport != "passthrough" && (new.inflight > 0 || new.requests > 0) {
            self.note_activity(now);
        }
    }

    pub(crate) fn on_report(&mut self, report: &LoadReport, now: Duration) {
        if report.work.as_ref().is_some_and(|it| it.inflight > 0)
            || report.queue.as_ref().is_some_and(|it| it.length > 0)
            || report.conversations.is_some_and(|it| it.live > 0)
            || report.has_pending_work
        {
            self.note_activity(now);
        } else if let Some(card) = report.card.clone().filter(|_| !report.draining) {
            self.last_card = Some(LastCard { version: report.version.clone(), card });
            self.is_card_fresh = true;
        }
    }

    pub(crate) fn note_activity(&mut self, now: Duration) {
        (self.active_at, self.is_card_fresh) = (Some(now), false);
    }

    /// Returns the decision to have no replica, or nothing if the agent is to be awake.
    pub(crate) fn decide(&mut self, input: SleepInput) -> Option<Decision> {
        let SleepInput { now, scale, replicas, is_observed, held_calls, version } = input;
        let last_version = self.last_card.as_ref().map(|it| &*it.version);
        let has_card = last_version.is_some_and(|last| version.is_none_or(|it| it == last));
        let is_active = match replicas {
            // A new version is started once, which shows whether it works and gives its card.
            0 => !has_card,
            _ => !is_observed || self.active_at.is_none(),
        };
        if is_active || held_calls > Some(0) {
            self.note_activity(now);
        }
        let seconds = scale.idle_seconds();
        let is_idle =
            self.active_at.is_none_or(|at| now.saturating_sub(at).as_secs() >= seconds.into());
        let could_sleep = scale.may_sleep() && is_idle && (replicas == 0 || held_calls.is_some());
        let is_prepared = replicas == 0 || has_card && self.is_card_fresh;
        self.wants_card = could_sleep && !is_prepared;
        let reason = || format!("it has been idle for {seconds} s, and sleeps until it is called");
        (could_sleep && is_prepared).then(|| Decision { replicas: 0, reason: reason() })
    }
}

#[cfg(test)]
mod tests {
    use kynomesh_proto::daemon::{Conversations, QueueReport, Work};

    use super::*;

    fn input(second: u64, replicas: u32) -> SleepInput<'static> {
        SleepInput {
            now: Duration::from_secs(second),
            scale: Scale { min: Some(0), idle_seconds: Some(10), ..Scale::default() },
            replicas,
            is_observed: replicas > 0,
            held_calls: Some(0),
            version: Some("1"),
        }
    }

    fn with_card() -> LoadReport {
        LoadReport {
            version: "1".into(),
            card: Some(KnownCard::default()),
            ..LoadReport::default()
        }
    }

    /// It has been awake from 0, and has given its card.
    fn idle() -> SleepDecider {
        let mut decider = SleepDecider::default();
        for (second, wants_card) in [(0, false), (9, false), (10, true)] {
            assert_eq!((decider.decide(input(second, 1)), decider.wants_card), (None, wants_card));
        }
        decider.on_report(&with_card(), Duration::from_secs(10));
        decider
    }

    #[test]
    fn any_call_task_or_live_conversation_keeps_it_awake_and_passthrough_does_not() {
        let (call, now) = (Traffic { requests: 1, ..Traffic::default() }, Duration::from_secs(11));
        let work = Some(Work { inflight: 1, ..Work::default() });
        let queue = Some(QueueReport { length: 1, ..QueueReport::default() });
        let conversations = Some(Conversations { live: 1, ..Conversations::default() });
        for (report, transport, sleeps) in [
            (with_card(), "passthrough", true),
            (with_card(), "grpc", false),
            (LoadReport { work, ..with_card() }, "passthrough", false),
            (LoadReport { queue, ..with_card() }, "passthrough", false),
            (LoadReport { conversations, ..with_card() }, "passthrough", false),
            (LoadReport { has_pending_work: true, ..with_card() }, "passthrough", false),
        ] {
            let mut decider = idle();
            decider.on_report(&report, now);
            decider.on_traffic(transport, &call, now);
            assert_eq!(decider.decide(input(11, 1)).is_some(), sleeps, "{report:?} {transport}");
        }
    }

    #[test]
    fn it_sleeps_only_if_it_is_observed_and_can_be_woken() {
        for awake in [
            SleepInput { is_observed: false, ..input(11, 1) },
            SleepInput { held_calls: None, ..input(11, 1) },
            SleepInput { version: Some("2"), ..input(11, 1) },
            SleepInput { scale: Scale::default(), ..input(1000, 1) },
        ] {
            assert_eq!(idle().decide(awake), None);
        }
    }

    #[test]
    fn a_held_call_or_a_new_version_wakes_it_and_a_new_daemon_does_not() {
        for (asleep, wakes) in [
            (input(20, 0), false),
            (SleepInput { held_calls: None, ..input(20, 0) }, false),
            (SleepInput { held_calls: Some(1), ..input(20, 0) }, true),
            (SleepInput { version: Some("2"), ..input(20, 0) }, true),
        ] {
            let mut decider = SleepDecider { last_card: idle().last_card, ..Default::default() };
            assert_eq!(decider.decide(asleep).is_none(), wakes);
        }
    }
}
