//! The calls that wait for an agent to wake. When there are too many, the caller with the most loses one.

use tokio::{sync::watch, time::Instant};

use crate::{
    admission::{Applicant, Cap, Refusal},
    config::limits,
    net::Fault,
};

pub(crate) struct HeldCalls {
    /// A broker's own queue. No call gets a turn in it, since each leaves when the agent is awake.
    queue: Cap,
    /// Its receivers hear of each call that joins.
    pub(super) arrivals: watch::Sender<()>,
}

impl HeldCalls {
    pub(super) fn new() -> Self {
        Self {
            queue: Cap::with_no_slots(limits::HELD_CALLS as u32),
            arrivals: watch::Sender::new(()),
        }
    }

    pub(crate) fn count(&self) -> usize {
        self.queue.queue_length()
    }

    /// Counts a call as held, which wakes the agent. Returns when it may be held no longer.
    pub(crate) async fn hold(&self, applicant: &Applicant) -> Fault {
        self.arrivals.send_replace(());
        match self.queue.wait_for_slot(applicant).await {
            Err(Refusal::NoTurn { retry_seconds }) if Instant::now() < applicant.until => {
                Fault::NoTurn(retry_seconds)
            }
            _ => Fault::AgentNotStarted,
        }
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
