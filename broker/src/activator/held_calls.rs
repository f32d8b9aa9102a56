//! The calls that wait for an agent to wake. When there are too many, the caller with the most loses one.

use parking_lot::Mutex;
use tokio::{
    sync::{oneshot, watch},
    time::{Instant, timeout_at},
};

use crate::{
    admission::{Applicant, FairQueue, Place},
    config::limits,
    net::Fault,
};

pub(crate) struct HeldCalls {
    /// A call is refused by dropping its sender.
    queue: Mutex<FairQueue<oneshot::Sender<()>>>,
    /// When the queue last formed. Its receivers hear of each call that joins.
    pub(super) formed_at: watch::Sender<Instant>,
}

/// Takes a call out of the queue when it stops waiting, for whatever reason.
struct PlaceGuard<'a>(&'a HeldCalls, Place);

impl Drop for PlaceGuard<'_> {
    fn drop(&mut self) {
        self.0.queue.lock().remove(self.1);
    }
}

impl HeldCalls {
    pub(super) fn new() -> Self {
        Self { queue: Mutex::default(), formed_at: watch::Sender::new(Instant::now()) }
    }

    pub(crate) fn count(&self) -> usize {
        self.queue.lock().len()
    }

    /// Counts a call as held, which wakes the agent. Returns when it may be held no longer.
    pub(crate) async fn hold(&self, applicant: &Applicant) -> Fault {
        // It would leave at once, and yet could push another call out of a full queue.
        if applicant.until <= Instant::now() {
            return Fault::AgentNotStarted;
        }
        let (sender, pushed_out) = oneshot::channel();
        let _place = self.join(applicant, sender);
        if timeout_at(applicant.until, pushed_out).await.is_err() {
            return Fault::AgentNotStarted;
        }
        let seconds = self.formed_at.borrow().elapsed().as_secs_f64().round() as u16;
        Fault::NoTurn(seconds.clamp(1, limits::RETRY_AFTER_SECONDS))
    }

    fn join(&self, applicant: &Applicant, call: oneshot::Sender<()>) -> PlaceGuard<'_> {
        let mut queue = self.queue.lock();
        self.formed_at.send_modify(|at| *at = if queue.len() == 0 { Instant::now() } else { *at });
        let place = queue.push(applicant.caller, applicant.since, call);
        if queue.len() > limits::HELD_CALLS {
            queue.pop_surplus(applicant.caller);
        }
        PlaceGuard(self, place)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::future::join_all;

    use super::*;
    use crate::admission::CallerKey;

    #[tokio::test(start_paused = true)]
    async fn a_full_queue_refuses_the_newest_call_of_the_caller_with_the_most() {
        let (held, minute) = (HeldCalls::new(), Duration::from_secs(60));
        let hold = async |it| {
            held.hold(&Applicant::new(CallerKey(it), Duration::ZERO, minute, None)).await
        };
        let callers = [1].repeat(limits::HELD_CALLS).into_iter().chain([2]);
        let mut faults = join_all(callers.map(hold)).await;
        assert_eq!(faults.remove(limits::HELD_CALLS - 1), Fault::NoTurn(1));
        assert_eq!(
            (faults, held.count()),
            ([Fault::AgentNotStarted].repeat(limits::HELD_CALLS), 0)
        );
    }
}
