//! Follows an admitted call's reply, to learn when its slot and its load can be let go.

use std::sync::Arc;

use bytes::Bytes;
use http::header;
use http_body::Frame;

use crate::{
    admission::Slot,
    agent::Agent,
    call::{Call, Reply},
    classify::Operation,
    fault::Fault,
    fields::is_event_stream,
    metrics::Tally,
    progress::Progress,
    scan::{Outcome, Shape},
    server::Shared,
    set::{Background, Inquiry, Key, Set, Timing},
};

/// A broker alone counts how sends turn out, and watches streams for one that parks.
pub(crate) struct Follow {
    slot: Option<Slot>,
    operation: Operation,
    shape: Shape,
    is_stream: bool,
    /// For a send.
    tally: Option<Tally>,
    progress: Option<Box<Progress>>,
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
    pub(crate) fn begin(call: &mut Call, shared: &Shared, agent: &Agent) -> Self {
        let (operation, is_work, shape) = (call.operation(), call.is_work(), call.reply_shape());
        let set = shared.set.as_ref().filter(|_| shape != Shape::Nameless);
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
        Self {
            slot: call.slot.take(),
            operation,
            shape: if in_set.is_some() { shape } else { Shape::Nameless },
            is_stream: false,
            tally: is_work.then(|| Tally::new(shared.metrics.of(call.class.transport))),
            progress: None,
            in_set,
        }
    }

    pub(crate) fn replied(&mut self, reply: &Reply) {
        self.is_stream = matches!(self.operation, Operation::SendStream | Operation::Subscribe)
            || is_event_stream(reply.headers());
        if self.tally.is_some() || self.in_set.is_some() || self.is_stream && self.slot.is_some() {
            self.progress = Some(Box::new(Progress::new(reply, self.shape)));
        }
    }

    /// Must see each frame before the caller does, so that it never knows an id that is not recorded.
    pub(crate) fn saw(&mut self, piece: &Option<Result<Frame<Bytes>, Fault>>, is_last: bool) {
        let Some(progress) = &mut self.progress else {
            return;
        };
        progress.saw(piece, is_last);
        let sighting = progress.sighting();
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
            Outcome::Interrupted => self.is_stream && (!is_last || matches!(piece, Some(Err(_)))),
            Outcome::Done | Outcome::Canceled | Outcome::Failed => false,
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
            timing.did_its_work =
                matches!(progress.outcome(), Outcome::Done | Outcome::Interrupted);
        }
        work.take_if(|_| is_parked);
    }
}

impl Drop for Follow {
    fn drop(&mut self) {
        let (Some(progress), Some(mut tally)) = (&self.progress, self.tally.take()) else { return };
        tally.outcome = progress.outcome();
        if let Some(in_set) = self.in_set.take()
            && let InSet {
                set,
                agent,
                work: Some((timing, inquiry)),
                task: Some(key),
                may_run_on: true,
                ..
            } = *in_set
        {
            let id = progress.sighting().ids.task.clone();
            let slot = self.slot.take().filter(|_| set.counts_tasks());
            Background { key, id, inquiry, timing, tally, slot }.follow(set, agent);
        }
    }
}
