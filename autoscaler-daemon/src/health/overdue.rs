//! Tells sends that will never end from those that only take long, by what the agent has served.

use std::{collections::HashMap, time::Duration};

use kynomesh_proto::{
    daemon::LoadReport,
    results::{DURATION_BUCKETS, bucket_seconds},
};

use super::{
    calls::{FAILING_RATIO, KEPT_TIME, MIN_BAD_CALLS},
    service_log::{Entry, ServiceLog, served, sum},
};

/// With fewer served sends, the agent may have yet to show its long work.
const MIN_HISTORY: u64 = 20;
/// A send is overdue after so many times the longest that was served, and never before the time.
const TIMES_LONGEST: f64 = 4.0;
const MIN_LIMIT: Duration = Duration::from_secs(40);
/// The limit with no history, and the one after which a single send is trouble.
const LONG_LIMIT: Duration = Duration::from_secs(30 * 60);
/// A stream may have so many events before its work begins.
const OPENING_EVENTS: u64 = 4;

/// The sends that the agent has served, on any replica and version.
#[derive(Default)]
pub(super) struct ServedHistory {
    sends: u64,
    longest: Duration,
}

/// One replica's sends in flight.
pub(super) struct Running<'a> {
    pub(super) report: &'a LoadReport,
    /// The time since it has last served one, if it has in this daemon's time.
    pub(super) served_ago: Option<Duration>,
}

/// What a replica has done within a limit's time.
#[derive(Clone, Copy, Default)]
struct Activity {
    sends: u64,
    stream_messages: u64,
}

impl Activity {
    /// By the name of each of `replicas`.
    fn of<'a, 'b>(
        replicas: &[&Running<'a>],
        entries: impl Iterator<Item = &'b Entry>,
    ) -> HashMap<&'a str, Self> {
        let names = replicas.iter().map(|it| it.report.replica.as_str());
        let mut all: HashMap<_, _> = names.map(|name| (name, Self::default())).collect();
        for entry in entries.take_while(|_| !replicas.is_empty()) {
            if let Some(own) = entry.replica.as_deref().and_then(|name| all.get_mut(name)) {
                own.sends = own.sends.saturating_add(entry.sends);
                own.stream_messages = own.stream_messages.saturating_add(entry.stream_messages);
            }
        }
        all
    }
}

impl ServedHistory {
    /// Without an earlier report, all that the broker has counted is new.
    pub(super) fn add(&mut self, before: Option<&LoadReport>, report: &LoadReport) {
        let added = served(report).saturating_sub(before.map_or(0, served));
        let Some(results) = report.results.as_ref().filter(|_| added > 0) else { return };
        let earlier = before.and_then(|it| it.results.as_ref()).map_or(&[][..], |it| &it.durations);
        let has_grown =
            |at: &usize| results.durations[*at] > earlier.get(*at).copied().unwrap_or(0);
        let buckets = results.durations.len().min(DURATION_BUCKETS);
        let longest = (0..buckets).rfind(has_grown).map_or(0.0, bucket_seconds);
        self.sends = self.sends.saturating_add(added);
        self.longest = self.longest.max(Duration::from_secs_f64(longest));
    }

    /// The age from which a send is overdue.
    pub(super) fn limit(&self) -> Duration {
        let least = if self.sends >= MIN_HISTORY { MIN_LIMIT } else { LONG_LIMIT };
        least.max(self.longest.mul_f64(TIMES_LONGEST))
    }

    /// If sends hang: how many and for how long, in words, and the replicas that have them.
    pub(super) fn hung_sends<'a>(
        &self,
        replicas: &[Running<'a>],
        log: &ServiceLog,
        now: Duration,
    ) -> Option<(String, Vec<&'a str>)> {
        let hung = |limit: Duration, least_sends: u64| {
            let overdue: Vec<_> = replicas.iter().filter(|it| it.older_than(limit) > 0).collect();
            let lately = Activity::of(&overdue, log.within(limit.min(KEPT_TIME), now));
            let counts = overdue.iter().map(|it| {
                let name = it.report.replica.as_str();
                (it.hung(limit, lately.get(name).copied().unwrap_or_default()), name)
            });
            let (counts, names): (Vec<_>, Vec<_>) = counts.filter(|(sends, _)| *sends > 0).unzip();
            let sends = sum(counts.into_iter());
            (sends >= least_sends).then(|| (self.describe(sends, limit), names))
        };
        hung(self.limit(), MIN_BAD_CALLS).or_else(|| hung(self.limit().max(LONG_LIMIT), 1))
    }

    fn describe(&self, sends: u64, limit: Duration) -> String {
        let sends =
            if sends == 1 { "1 send has".to_owned() } else { format!("{sends} sends have") };
        let history = match self.sends {
            0 => "none has been served yet".to_owned(),
            _ => format!("the longest that was served took {:.1} s", self.longest.as_secs_f64()),
        };
        format!("{sends} run for over {} s, and {history}", limit.as_secs())
    }
}

impl Running<'_> {
    /// Each age, with its number of sends.
    pub(super) fn ages(&self) -> impl Iterator<Item = (Duration, u64)> {
        let by_age = self.report.work.iter().flat_map(|it| &it.running_by_age);
        by_age.map(|(age, sends)| (Duration::from_secs((*age).into()), (*sends).into()))
    }

    pub(super) fn older_than(&self, limit: Duration) -> u64 {
        sum(self.ages().filter(|(age, _)| *age >= limit).map(|(_, sends)| sends))
    }

    /// The overdue sends that nothing excuses. A replica that goes on serving others, or whose
    /// streams move, may only have long work.
    fn hung(&self, limit: Duration, Activity { sends, stream_messages }: Activity) -> u64 {
        let time = limit.min(KEPT_TIME);
        if stream_messages > sends.saturating_mul(OPENING_EVENTS) {
            return 0;
        }
        let overdue_within =
            |time: Duration| self.older_than(limit).saturating_sub(self.older_than(limit + time));
        let (lost, begun) = (overdue_within(limit), sends as f64 * limit.div_duration_f64(time));
        let are_many = lost >= MIN_BAD_CALLS && lost as f64 >= FAILING_RATIO * begun;
        match self.served_ago {
            _ if are_many && limit >= LONG_LIMIT => self.older_than(limit),
            Some(ago) if ago < time => 0,
            Some(ago) => overdue_within(ago),
            None => self.older_than(limit),
        }
    }
}
