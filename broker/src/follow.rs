//! Follows an admitted call's reply, to learn when its slot and its load can be let go.

use std::sync::Arc;

use bytes::Bytes;
use http::{StatusCode, header};
use http_body::Frame;

use crate::{
    admission::Slot,
    agent::Agent,
    call::{Call, Reply},
    classify::{Operation, Transport, has_media_type},
    scan::{Outcome, ReplyScanner, Shape},
    set::{Background, Inquiry, Key, Set, Timing},
};

/// A broker alone only watches streams, for one that parks.
pub(crate) struct Follow {
    slot: Option<Slot>,
    operation: Operation,
    shape: Shape,
    is_stream: bool,
    scanner: Option<Box<ReplyScanner>>,
    in_set: Option<Box<InSet>>,
}

/// In a set it also records who owns what, times sends, and hands over a task that runs on.
struct InSet {
    set: Arc<Set>,
    agent: Agent,
    /// For a send, until its work is over.
    work: Option<(Timing, Inquiry)>,
    task: Option<Key>,
    has_context: bool,
    told: Outcome,
    /// Whether the task would still be running if the call ended now.
    may_run_on: bool,
}

impl Follow {
    pub(crate) fn begin(call: &mut Call, set: Option<&Arc<Set>>, agent: &Agent) -> Self {
        use Operation::*;
        let (operation, is_work) = (call.operation(), set.is_some() && call.is_work());
        let set = set.filter(|_| is_work || matches!(operation, Subscribe | Get | Cancel));
        let shape = match operation {
            _ if set.is_none() => Shape::Nameless,
            Get | Cancel if call.class.transport != Transport::JsonRpc => Shape::Task,
            _ => Shape::Wrapped,
        };
        let in_set = set.map(|set| {
            // The ids in a compressed reply could not be read as it passes.
            call.head.headers.remove(header::ACCEPT_ENCODING);
            let work = is_work.then(|| (Timing::begin(set), Inquiry::like(call)));
            let (set, agent) = (set.clone(), agent.clone());
            Box::new(InSet {
                set,
                agent,
                work,
                task: None,
                has_context: false,
                told: Outcome::Unknown,
                may_run_on: false,
            })
        });
        Self { slot: call.slot.take(), operation, shape, is_stream: false, scanner: None, in_set }
    }

    pub(crate) fn replied(&mut self, reply: &Reply) {
        if self.in_set.is_none() && self.slot.is_none() || reply.status() != StatusCode::OK {
            return;
        }
        self.is_stream = matches!(self.operation, Operation::SendStream | Operation::Subscribe)
            || has_media_type(reply.headers(), "text/event-stream");
        if self.in_set.is_some() || self.is_stream {
            self.scanner = Some(Box::new(ReplyScanner::new(reply.headers(), self.shape)));
        }
    }

    /// Must see each frame before the caller does, so that it never knows an id that is not recorded.
    pub(crate) fn saw(&mut self, frame: Option<&Frame<Bytes>>, is_last: bool) {
        let Some(scanner) = &mut self.scanner else {
            return;
        };
        scanner.feed(frame.and_then(Frame::data_ref).map_or(&[], |data| data));
        let sighting = scanner.sighting();
        let is_watcher = self.operation == Operation::Subscribe;
        let is_parked =
            sighting.is_parked || is_watcher && sighting.outcome == Outcome::Interrupted;
        if is_parked {
            self.slot = None;
        }
        let Some(InSet { set, work, task, has_context, told, may_run_on, .. }) =
            self.in_set.as_deref_mut()
        else {
            return;
        };
        if task.is_none()
            && let Some(key) = Key::of_task(&sighting.ids.task)
        {
            set.owners.own(*task.insert(key));
            // A send takes over a task that was running on.
            *may_run_on = work.is_some() && set.tasks.forget(key);
        }
        *may_run_on = match sighting.outcome {
            Outcome::Running => true,
            // The stream that answers an interrupted task begins with it as it was.
            Outcome::Interrupted => self.is_stream && !is_last,
            Outcome::Done | Outcome::Failed => false,
            Outcome::Unknown | Outcome::Error => *may_run_on,
        };
        if !*has_context && let Some(key) = Key::of_context(&sighting.ids.context) {
            set.owners.use_context(key);
            *has_context = true;
        }
        if let Some(key) = task.filter(|_| *told != sighting.outcome) {
            *told = sighting.outcome;
            set.tasks.caller_saw(key, sighting.outcome);
        }
        if let Some((timing, _)) = work {
            let status = frame.and_then(|it| it.trailers_ref()?.get("grpc-status"));
            let is_grpc = matches!(**scanner, ReplyScanner::Grpc { .. });
            // A caller may leave at the last event, before the stream's end.
            timing.did_its_work = match sighting.outcome {
                Outcome::Done | Outcome::Interrupted => true,
                Outcome::Unknown if is_grpc => status.is_some_and(|status| status == "0"),
                outcome => outcome == Outcome::Unknown && is_last,
            };
        }
        work.take_if(|_| is_parked);
    }
}

impl Drop for Follow {
    fn drop(&mut self) {
        if let (Some(scanner), Some(in_set)) = (&self.scanner, self.in_set.take())
            && let InSet {
                set,
                agent,
                work: Some((timing, inquiry)),
                task: Some(key),
                may_run_on: true,
                ..
            } = *in_set
        {
            let (id, slot) = (
                scanner.sighting().ids.task.clone(),
                self.slot.take().filter(|_| set.counts_tasks()),
            );
            Background { key, id, inquiry, timing, slot }.follow(set, agent);
        }
    }
}
