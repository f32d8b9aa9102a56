//! Counts the A2A calls that go unserved, for the daemon. A call that is served never comes here.

use std::collections::HashMap;

use kynomesh_a2a::scan::{Outcome, ReplyScanner};
use kynomesh_proto::unserved::*;
use parking_lot::Mutex;

/// By the names of their reasons.
#[derive(Default)]
pub(crate) struct UnservedCounts(Mutex<HashMap<&'static str, u64>>);

/// The calls whose replies are read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CallKind {
    /// A send that names no task.
    Send,
    FollowUp,
    /// Any other call about a task.
    Read,
}

impl UnservedCounts {
    pub(crate) fn count(&self, reason: &'static str) {
        *self.0.lock().entry(reason).or_default() += 1;
    }

    /// Call it when a reply of the agent's has ended, or its caller has left.
    pub(crate) fn count_reply(&self, call: CallKind, scan: &ReplyScanner) {
        if let Some(reason) = reason_of(call, scan) {
            self.count(reason);
        }
    }

    /// Gives the result of `waiting`. If it is dropped before that, its caller has left the queue.
    pub(crate) async fn count_if_given_up<T>(&self, waiting: impl Future<Output = T>) -> T {
        let mut leaving = LeavingQueue(Some(self));
        let result = waiting.await;
        leaving.0 = None;
        result
    }

    pub(crate) fn report(&self) -> HashMap<String, u64> {
        self.0.lock().iter().map(|(reason, calls)| (reason.to_string(), *calls)).collect()
    }
}

struct LeavingQueue<'a>(Option<&'a UnservedCounts>);

impl Drop for LeavingQueue<'_> {
    fn drop(&mut self) {
        self.0.inspect(|counts| counts.count(CALLER_LEFT_QUEUE));
    }
}

/// A send that simply fails has none, since it is among the failures of the report.
fn reason_of(call: CallKind, scan: &ReplyScanner) -> Option<&'static str> {
    // An event that is itself the error is no start of the work.
    let had_begun = scan.messages() > u64::from(scan.summary().outcome == Outcome::Error);
    match (scan.outcome(), call) {
        (Outcome::Error, CallKind::Read) => scan.is_agent_failure().then_some(READ_FAILED),
        (_, CallKind::Read) => None,
        (Outcome::Unknown, _) => (!scan.has_ended() && !had_begun).then_some(CALLER_LEFT),
        (Outcome::Error, _) if had_begun => Some(STREAM_ERROR),
        (Outcome::Error, _) if scan.is_agent_failure() => None,
        (Outcome::Error, _) if scan.is_overloaded() => Some(AGENT_OVERLOADED),
        (Outcome::Error, _) if scan.is_denial() => Some(AGENT_DENIED),
        (Outcome::Error, CallKind::FollowUp) => Some(FOLLOW_UP_ERROR),
        (Outcome::Error, CallKind::Send) => Some(AGENT_ERROR),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use http::{HeaderMap, HeaderValue, header::CONTENT_TYPE};
    use kynomesh_a2a::IdsInReply;

    use super::{CallKind::*, *};
    use crate::net::Fault;

    const WORKING: &str = "data: {\"task\":{\"id\":\"t\",\"status\":{\"state\":2}}}\n\n";
    const NO_METHOD: &str = "data: {\"error\":{\"code\":-32601}}\n\n";
    const INTERNAL: &str = "data: {\"error\":{\"code\":-32603}}\n\n";

    #[test]
    fn a_reply_counts_only_if_its_caller_has_gone_without_an_answer() {
        let cases: [(_, u16, &[&str], _, _); 13] = [
            (Send, 200, &[": ping\n\n"], false, Some(CALLER_LEFT)),
            (Send, 200, &[WORKING], false, None),
            (Send, 200, &["data: {\"message\":{}}\n\n"], false, None),
            (Send, 200, &[WORKING, NO_METHOD], true, Some(STREAM_ERROR)),
            (Send, 200, &[NO_METHOD], true, Some(AGENT_ERROR)),
            (FollowUp, 200, &[NO_METHOD], true, Some(FOLLOW_UP_ERROR)),
            (Send, 200, &[INTERNAL], true, None),
            (Send, 404, &[], true, Some(AGENT_ERROR)),
            (Send, 401, &[], true, Some(AGENT_DENIED)),
            (Send, 429, &[], true, Some(AGENT_OVERLOADED)),
            (Read, 404, &[], true, None),
            (Read, 200, &[], false, None),
            (Read, 200, &[INTERNAL], true, Some(READ_FAILED)),
        ];
        let events = HeaderValue::from_static("text/event-stream");
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, events)]);
        for (call, status, events, has_ended, expected) in cases {
            let mut scan =
                ReplyScanner::new(status.try_into().unwrap(), &headers, IdsInReply::Wrapped);
            events.iter().for_each(|event| scan.feed(event.as_bytes()));
            if has_ended {
                scan.end(false);
            }
            assert_eq!(reason_of(call, &scan), expected, "{status} {events:?}");
        }
    }

    #[test]
    fn the_daemon_blames_no_caller_for_a_failure_of_the_brokers() {
        let is_callers = |it: &Fault| Reason::named(it.reason()).kind == Kind::CallersOwn;
        let blamed = Fault::EACH_REASON.into_iter().filter(|it| it.is_failure() && is_callers(it));
        // No A2A call gets the first, and the second has the status 501.
        assert_eq!(blamed.collect::<Vec<_>>(), [Fault::AgentAsleep, Fault::UnsupportedCoding]);
    }
}
