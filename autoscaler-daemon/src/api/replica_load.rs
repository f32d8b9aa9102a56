//! One replica's load and state, as the overview gives them.

use std::time::Duration;

use kynomesh_proto::daemon::LoadReport;
use serde::{Deserialize, Serialize};

/// One replica at one moment.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaLoad {
    /// Its name.
    pub name: String,
    /// Its sends in flight, as the mean over its last second.
    pub inflight: f64,
    /// `ready`, `unready`, `cordoned`, `retiring` or `draining`.
    pub state: String,
    /// Its live conversations.
    pub conversations: u32,
    /// While it is cordoned: the seconds for which it has been.
    pub cordoned_seconds: Option<u64>,
    /// While it retires: the most seconds for which it will still wait for its conversations.
    pub retiring_seconds_left: Option<u32>,
    /// Its state in words, such as "retiring, 3 conversations, at most 12 min left".
    pub description: String,
    /// The version of the spec that it was started from, if its broker says.
    pub version: String,
}

impl ReplicaLoad {
    pub(super) fn of(report: &LoadReport, inflight: f64, cordoned_for: Option<Duration>) -> Self {
        let conversations = report.conversations.unwrap_or_default();
        let (live, seconds_left) = (conversations.live, conversations.retiring_seconds_left);
        let cordoned_seconds = cordoned_for.filter(|_| !report.draining).map(|it| it.as_secs());
        let state = match (report.draining, report.ready) {
            _ if seconds_left.is_some() => "retiring",
            _ if cordoned_seconds.is_some() => "cordoned",
            (true, _) => "draining",
            (_, true) => "ready",
            _ => "unready",
        };
        let running = report.work.as_ref().map_or(0, |it| it.inflight);
        Self {
            name: report.replica.clone(),
            inflight,
            state: state.to_owned(),
            conversations: live,
            cordoned_seconds,
            retiring_seconds_left: seconds_left,
            description: match cordoned_seconds {
                Some(seconds) => describe_cordon(seconds, running, live),
                None => describe(state, live, seconds_left),
            },
            version: report.version.clone(),
        }
    }
}

fn describe(state: &str, live: u32, seconds_left: Option<u32>) -> String {
    let left = seconds_left.map(|seconds| match seconds {
        ..60 => format!("at most {} s left", seconds + 1),
        _ => format!("at most {} min left", seconds / 60 + 1),
    });
    let parts = [Some(state.to_owned()), counted(live, "conversation"), left];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

fn describe_cordon(seconds: u64, running: u32, live: u32) -> String {
    let age = match seconds {
        ..120 => format!("{seconds} s"),
        120..7200 => format!("{} min", seconds / 60),
        _ => format!("{} h", seconds / 3600),
    };
    let awaited = [counted(running, "running task"), counted(live, "conversation")];
    match &*Vec::from_iter(awaited.into_iter().flatten()).join(" and ") {
        "" => format!("cordoned for {age}, empty"),
        awaited => format!("cordoned for {age}, waits for {awaited}"),
    }
}

fn counted(count: u32, noun: &str) -> Option<String> {
    (count > 0).then(|| format!("{count} {noun}{}", if count == 1 { "" } else { "s" }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cordon_says_how_long_it_has_waited_and_for_what() {
        assert_eq!(describe_cordon(3, 0, 0), "cordoned for 3 s, empty");
        assert_eq!(describe_cordon(600, 0, 2), "cordoned for 10 min, waits for 2 conversations");
        assert_eq!(
            describe_cordon(200_000, 1, 1),
            "cordoned for 55 h, waits for 1 running task and 1 conversation"
        );
    }
}
