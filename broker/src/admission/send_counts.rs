//! How many messages each caller has sent in the last minute.

use std::{collections::VecDeque, time::Duration};

use parking_lot::Mutex;
use quick_cache::unsync::Cache;
use tokio::time::Instant;

use super::applicant::CallerKey;
use crate::config::limits::RATE_LIMITED_CALLERS;

const WINDOW: Duration = Duration::from_secs(60);
/// Sends within this time are counted together, and leave the window with the last of them.
const BATCH_TIME: Duration = Duration::from_secs(1);

pub(crate) struct SendCounts(Mutex<Cache<CallerKey, RecentSends>>);

#[derive(Default)]
struct RecentSends {
    /// Oldest first.
    batches: VecDeque<Batch>,
    /// Until then, the broker that keeps this caller's count would refuse it again.
    refused_until: Option<Instant>,
}

struct Batch {
    first: Instant,
    last: Instant,
    sends: u32,
}

impl Default for SendCounts {
    fn default() -> Self {
        Self(Cache::new(RATE_LIMITED_CALLERS).into())
    }
}

impl SendCounts {
    /// Counts a send, or fails with the time until there is room for one.
    pub(crate) fn count(&self, caller: CallerKey, limit: u32) -> Result<(), Duration> {
        self.change(caller, |recent| recent.count(limit, Instant::now()))
    }

    pub(crate) fn remember_refusal(&self, caller: CallerKey, wait: Duration) {
        self.change(caller, |recent| {
            recent.refused_until = Some(Instant::now() + wait.min(WINDOW))
        });
    }

    /// What is left of the wait that was remembered.
    pub(crate) fn known_refusal(&self, caller: CallerKey) -> Option<Duration> {
        let until = self.0.lock().get(&caller)?.refused_until?;
        until.checked_duration_since(Instant::now())
    }

    fn change<T>(&self, caller: CallerKey, change: impl FnOnce(&mut RecentSends) -> T) -> T {
        let mut callers = self.0.lock();
        if let Some(mut recent) = callers.get_mut(&caller) {
            return change(&mut recent);
        }
        let mut recent = RecentSends::default();
        let result = change(&mut recent);
        callers.insert(caller, recent);
        result
    }
}

impl RecentSends {
    fn count(&mut self, limit: u32, now: Instant) -> Result<(), Duration> {
        while self.batches.pop_front_if(|batch| now >= batch.last + WINDOW).is_some() {}
        let sends: u64 = self.batches.iter().map(|batch| u64::from(batch.sends)).sum();
        if let Some(oldest) = self.batches.front().filter(|_| sends >= limit.into()) {
            return Err(oldest.last + WINDOW - now);
        }
        match self.batches.back_mut().filter(|batch| now < batch.first + BATCH_TIME) {
            Some(batch) => (batch.last, batch.sends) = (now, batch.sends + 1),
            None => self.batches.push_back(Batch { first: now, last: now, sends: 1 }),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn no_minute_has_more_than_the_limit_and_a_caller_below_it_is_never_refused() {
        let (counts, mut random) = (SendCounts::default(), fastrand::Rng::with_seed(1));
        let mut admitted = Vec::new();
        for tick in 0..30_000 {
            advance(Duration::from_millis(random.u64(5..=15))).await;
            admitted.extend(counts.count(CallerKey(1), 600).ok().map(|()| Instant::now()));
            assert!(tick % 11 != 0 || counts.count(CallerKey(2), 600).is_ok());
        }
        assert!(admitted.windows(601).all(|sends| sends[600] - sends[0] >= WINDOW));
        assert_eq!(admitted.len(), 3000);
    }

    #[tokio::test(start_paused = true)]
    async fn a_refusal_says_when_there_is_room() {
        let counts = SendCounts::default();
        assert_eq!(counts.count(CallerKey(1), 1), Ok(()));
        advance(Duration::from_secs(20)).await;
        advance(counts.count(CallerKey(1), 1).unwrap_err()).await;
        assert_eq!([(); 2].map(|()| counts.count(CallerKey(1), 1)), [Ok(()), Err(WINDOW)]);
    }
}
