//! Keeps new work away from a replica whose agent fails one send after another.
//!
//! Such an agent answers at once, so by its load alone it would look idle and draw most calls.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Failures in a row that begin a backoff. After one, a single failure begins the next.
const FAILURES: u32 = 5;
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct FailureBackoff(Mutex<State>);

#[derive(Default)]
struct State {
    failures: u32,
    backoff: Duration,
    until: Option<Instant>,
}

impl FailureBackoff {
    pub(crate) fn is_active(&self) -> bool {
        self.0.lock().is_active()
    }

    pub(crate) fn failures_in_a_row(&self) -> u32 {
        self.0.lock().failures
    }

    pub(crate) fn record_success(&self) {
        *self.0.lock() = State::default();
    }

    pub(crate) fn record_failure(&self) {
        let mut state = self.0.lock();
        state.failures = state.failures.saturating_add(1);
        if state.failures >= FAILURES && !state.is_active() {
            state.backoff = (state.backoff * 2).clamp(FIRST_BACKOFF, MAX_BACKOFF);
            state.until = Some(Instant::now() + state.backoff);
        }
    }
}

impl State {
    fn is_active(&self) -> bool {
        self.until.is_some_and(|until| Instant::now() < until)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_backoff_doubles_while_trials_fail_and_ends_with_one_success() {
        let backoff = FailureBackoff::default();
        (1..FAILURES).for_each(|_| backoff.record_failure());
        for seconds in [1, 2, 4, 8, 16, 30, 30] {
            assert!(!backoff.is_active());
            (0..2).for_each(|_| backoff.record_failure());
            advance(Duration::from_millis(seconds * 1000 - 1)).await;
            assert!(backoff.is_active());
            advance(Duration::from_millis(1)).await;
        }
        backoff.record_failure();
        backoff.record_success();
        backoff.record_failure();
        assert!(!backoff.is_active());
    }
}
