//! When the calls that go unserved are trouble. Each function returns the cause, if they are.
//!
//! What is surely the fault of the agent or its broker is trouble from some share of the calls.
//! What may be a caller's own fault is trouble only while nobody is served.

use std::time::Duration;

use kynomesh_proto::unserved::{Kind, REASONS, Reason, STREAM_ERROR};

use super::{
    calls::{FAILING_RATIO, MIN_BAD_CALLS, RECENT_CALLS, RECENT_TIME, REFUSAL_WINDOW},
    service_log::{Entry, sum},
};

/// The least time since the last served send, before nobody counts as served.
const MIN_OUTAGE: Duration = Duration::from_secs(30);
/// Denials and cancellations have to go on for so long, and to have come within this time.
const LASTING_TIME: Duration = Duration::from_secs(30);

/// The recent past of one agent.
pub(super) struct Service<'a> {
    pub(super) now: Duration,
    /// Latest first, and without those of versions that have gone.
    pub(super) entries: Vec<&'a Entry>,
    /// Those that run, each with whether it has long been at work on a send that is not overdue.
    pub(super) versions: Vec<(&'a str, bool)>,
}

impl Service<'_> {
    pub(super) fn agent_failures(&self) -> Option<String> {
        // A stream is compared with the sends, so that many polls cannot hide it.
        let stream_errors = |it: &Reason| it.name == STREAM_ERROR;
        self.recent_share(stream_errors, FAILING_RATIO, |it| it.sends)
            .or_else(|| self.recent_share(of(Kind::AgentFailure), FAILING_RATIO, offered))
            .or_else(|| self.recent_share(of(Kind::CallerLeft), 0.25, |it| it.sends))
            .or_else(|| self.on_any_version(Kind::AgentError, 5, Duration::ZERO))
            .or_else(|| self.on_any_version(Kind::Canceled, 10, LASTING_TIME))
    }

    pub(super) fn broker_failures(&self) -> Option<String> {
        self.recent_share(of(Kind::BrokerFailure), FAILING_RATIO, offered)
    }

    pub(super) fn refusals(&self) -> Option<String> {
        let entries = self.entries.iter().take_while(|it| it.at + REFUSAL_WINDOW > self.now);
        let entries: Vec<_> = entries.copied().collect();
        share(&entries, of(Kind::NoRoom), FAILING_RATIO, offered)
            // That limit is meant to hold back a caller who asks for too much.
            .or_else(|| share(&entries, of(Kind::CallerAtLimit), 0.5, offered))
            .or_else(|| self.recent_share(of(Kind::CallerLeftQueue), FAILING_RATIO, offered))
    }

    pub(super) fn denials(&self) -> Option<String> {
        let is_at_work = self.versions.iter().any(|(_, is_at_work)| *is_at_work);
        self.outage(&self.entries, Kind::Denied, 20, LASTING_TIME).filter(|_| !is_at_work)
    }

    /// "Recent" means the same as for failures.
    fn recent_share(
        &self,
        test: impl Fn(&Reason) -> bool,
        least_share: f64,
        calls: fn(&Entry) -> u64,
    ) -> Option<String> {
        let mut taken = 0u64;
        let is_recent = |entry: &&Entry| {
            let is_needed = taken < RECENT_CALLS || entry.at + RECENT_TIME > self.now;
            taken = taken.saturating_add(calls(entry));
            is_needed
        };
        let recent: Vec<_> = self.entries.iter().copied().take_while(is_recent).collect();
        share(&recent, test, least_share, calls)
    }

    fn on_any_version(&self, kind: Kind, least_calls: u64, lasting: Duration) -> Option<String> {
        self.versions.iter().filter(|(_, is_at_work)| !is_at_work).find_map(|(version, _)| {
            let own = self.entries.iter().filter(|it| it.version.as_deref() == Some(version));
            let cause =
                self.outage(&own.copied().collect::<Vec<_>>(), kind, least_calls, lasting)?;
            Some(if version.is_empty() { cause } else { format!("{cause}, on version {version}") })
        })
    }

    /// Whether so many calls of one kind have come since the last send was served, and the next is
    /// late. A caller who is served once a minute so keeps another's mistakes from being trouble.
    fn outage(
        &self,
        entries: &[&Entry],
        kind: Kind,
        least_calls: u64,
        lasting: Duration,
    ) -> Option<String> {
        let served: Vec<_> = entries.iter().filter(|it| it.served > 0).map(|it| it.at).collect();
        let longest_gap = served.windows(2).map(|at| at[0].saturating_sub(at[1])).max();
        let patience = MIN_OUTAGE.max(2 * longest_gap.unwrap_or_default());
        let is_late = served.first().is_none_or(|last| *last + patience <= self.now);

        let since = entries.iter().copied().take_while(|it| it.served == 0);
        let since: Vec<_> = since.filter(|it| it.count(of(kind)) > 0).collect();
        let (latest, first) = (since.first()?.at, since.last()?.at);
        let lasts = lasting.is_zero() || first + lasting <= latest && self.now < latest + lasting;
        let (calls, what) = worst(&since, of(kind))?;
        (is_late && lasts && calls >= least_calls)
            .then(|| format!("{calls} calls {what}, and no send was served meanwhile"))
    }
}

fn of(kind: Kind) -> impl Fn(&Reason) -> bool {
    move |reason| reason.kind == kind
}

/// The calls that have gone to the agent, and the good ones that have not got so far.
fn offered(entry: &Entry) -> u64 {
    use Kind::*;
    let was_kept_away = |it: &Reason| {
        matches!(it.kind, BrokerFailure | NoRoom | CallerAtLimit | CallerLeftQueue)
            && !matches!(it.name, "AGENT_UNREACHABLE" | "AGENT_OVERLOADED")
    };
    entry.admitted.saturating_add(entry.count(was_kept_away))
}

fn share(
    entries: &[&Entry],
    test: impl Fn(&Reason) -> bool,
    least_share: f64,
    calls: fn(&Entry) -> u64,
) -> Option<String> {
    let (bad, what) = worst(entries, test)?;
    let all = sum(entries.iter().copied().map(calls)).max(bad);
    (bad >= MIN_BAD_CALLS && bad as f64 >= least_share * all as f64)
        .then(|| format!("{bad} of the last {all} calls {what}"))
}

/// The calls whose reason passes `test`, and what has happened to most of them.
fn worst(entries: &[&Entry], test: impl Fn(&Reason) -> bool) -> Option<(u64, String)> {
    let count = |reason: &Reason| sum(entries.iter().map(|it| it.count(|it| it == reason)));
    let counts: Vec<_> = REASONS.iter().filter(|it| test(it)).map(|it| (count(it), it)).collect();
    let (most, reason) = counts.iter().max_by_key(|(calls, _)| *calls)?;
    let all = sum(counts.iter().map(|(calls, _)| *calls));
    let others = if all > *most { " and others" } else { "" };
    Some((all, format!("{} ({}{others})", reason.description, reason.name)))
}
