//! Ends an A2A call whose body arrives too slowly.

use std::{pin::Pin, task::Context, time::Duration};

use tokio::time::{Instant, Sleep, sleep};

use crate::config::limits::{BODY_STEP_BYTES, BODY_STEP_TIME};

/// Only time spent waiting for the caller counts, and not that in which the agent is not reading.
#[derive(Default)]
pub(super) struct UploadTimeout {
    /// Both count from when the body last completed a step of `BODY_STEP_BYTES`.
    bytes: usize,
    waited: Duration,
    /// Set while the body is waited for. A body that is there when it is wanted never needs a timer.
    timer: Option<Pin<Box<Sleep>>>,
}

impl UploadTimeout {
    pub(super) fn received(&mut self, bytes: usize) {
        if let Some(timer) = self.timer.take() {
            self.waited = BODY_STEP_TIME.saturating_sub(timer.deadline() - Instant::now());
        }
        self.bytes += bytes;
        if self.bytes >= BODY_STEP_BYTES {
            *self = Self::default();
        }
    }

    /// Call it whenever the caller has nothing to give.
    pub(super) fn has_expired(&mut self, cx: &mut Context<'_>) -> bool {
        let left = BODY_STEP_TIME - self.waited;
        self.timer.get_or_insert_with(|| Box::pin(sleep(left))).as_mut().poll(cx).is_ready()
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use tokio::time::advance;

    use super::*;

    /// The seconds after which a caller that sends so much each second is given up, within an hour.
    async fn given_up(bytes: usize, agents_pause: Duration) -> Option<u64> {
        let (mut timeout, mut cx) = (UploadTimeout::default(), Context::from_waker(Waker::noop()));
        for second in 0..3600 {
            if timeout.has_expired(&mut cx) {
                return Some(second);
            }
            advance(Duration::from_secs(1)).await;
            timeout.received(bytes);
            advance(agents_pause).await;
        }
        None
    }

    #[tokio::test(start_paused = true)]
    async fn a_trickle_ends_and_a_slow_link_or_a_slow_agent_does_not() {
        assert_eq!(given_up(1, Duration::ZERO).await, Some(30));
        assert_eq!(given_up(1000, Duration::ZERO).await, None);
        assert_eq!(given_up(1000, BODY_STEP_TIME * 2).await, None);
    }
}
