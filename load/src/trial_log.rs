//! Groups a replica's calls during a trial, for its reports. They are filed by their start, since
//! only calls that began together can be compared: failures end sooner than successes.

use std::{collections::BTreeMap, time::Duration};

use kynomesh_proto::{
    daemon::{CallGroup, CallState, TrialCalls},
    results::duration_bucket,
};

/// Calls that begin within one such time share a group.
const SLOT_MILLIS: u64 = 250;
/// With this many groups, as when no report can be sent, further calls are left out.
const MAX_GROUPS: usize = 4096;

/// Times are measured from any fixed moment.
#[derive(Debug, Default)]
pub struct TrialLog(BTreeMap<GroupKey, u32>);

/// A call that has begun. Pass it to [`TrialLog::end`] when it ends.
#[derive(Clone, Copy, Debug)]
pub struct LoggedCall {
    began: Duration,
    /// Whether it is the second send of its conversation, and not the first.
    pub is_follow_up: bool,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct GroupKey {
    slot: u64,
    is_follow_up: bool,
    state: CallState,
    duration_bucket: u32,
}

impl LoggedCall {
    fn key(self, state: CallState, duration_bucket: u32) -> GroupKey {
        let slot = self.began.as_millis() as u64 / SLOT_MILLIS;
        GroupKey { slot, is_follow_up: self.is_follow_up, state, duration_bucket }
    }
}

impl TrialLog {
    /// Counts a call as running, unless the log is full.
    pub fn begin(&mut self, is_follow_up: bool, now: Duration) -> Option<LoggedCall> {
        let call = LoggedCall { began: now, is_follow_up };
        self.add(call.key(CallState::Running, 0)).then_some(call)
    }

    /// Counts the end of a call. With no `state` it is no evidence after all.
    pub fn end(&mut self, call: LoggedCall, state: Option<CallState>, now: Duration) {
        if let Some(running) = self.0.get_mut(&call.key(CallState::Running, 0)) {
            *running = running.saturating_sub(1);
        }
        let bucket = duration_bucket(now.saturating_sub(call.began)) as u32;
        if let Some(state) = state {
            self.add(call.key(state, if state == CallState::Served { bucket } else { 0 }));
        }
    }

    /// The calls that still run, and those that have ended since the last report.
    pub fn report(&mut self, now: Duration) -> TrialCalls {
        let group = |(key, calls): (&GroupKey, &u32)| {
            let middle = key.slot * SLOT_MILLIS + SLOT_MILLIS / 2;
            let ago = (now.as_millis() as u64).saturating_sub(middle);
            CallGroup {
                calls: *calls,
                began_millis_ago: ago.try_into().unwrap_or(u32::MAX),
                is_follow_up: key.is_follow_up,
                state: key.state.into(),
                duration_bucket: key.duration_bucket,
            }
        };
        let groups = self.0.iter().filter(|(_, calls)| **calls > 0).map(group).collect();
        self.0.retain(|key, calls| key.state == CallState::Running && *calls > 0);
        TrialCalls { groups }
    }

    fn add(&mut self, key: GroupKey) -> bool {
        let has_room = self.0.len() < MAX_GROUPS;
        if has_room {
            *self.0.entry(key).or_default() += 1;
        }
        has_room
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_reported_while_it_runs_and_once_when_it_has_ended() {
        let (mut log, at) = (TrialLog::default(), Duration::from_secs);
        let [served, failed, withdrawn] = [(); 3].map(|()| log.begin(false, at(1)).unwrap());
        let report = |log: &mut TrialLog, now| -> Vec<_> {
            let groups = log.report(at(now)).groups;
            groups.iter().map(|it| (it.state(), it.calls, it.began_millis_ago)).collect()
        };
        log.end(failed, Some(CallState::Failed), at(2));
        assert_eq!(
            report(&mut log, 2),
            [(CallState::Running, 2, 875), (CallState::Failed, 1, 875)]
        );
        log.end(withdrawn, None, at(3));
        log.end(served, Some(CallState::Served), at(3));
        assert_eq!(report(&mut log, 3), [(CallState::Served, 1, 1875)]);
        assert_eq!(report(&mut log, 4), []);
    }

    #[test]
    fn a_log_that_is_not_reported_stays_small() {
        let mut log = TrialLog::default();
        (0..10_000).for_each(|second| _ = log.begin(false, Duration::from_secs(second)));
        assert_eq!(log.report(Duration::ZERO).groups.len(), MAX_GROUPS);
    }
}
