//! Counts how calls turn out and how long they take, for a broker's reports.

use std::time::Duration;

use crate::daemon::Results;

/// The last bucket of durations begins at about 40 days.
pub const DURATION_BUCKETS: usize = 128;
const BUCKETS_PER_DOUBLING: f64 = 4.0;

impl Results {
    /// Counts a call that has ended. It may have neither succeeded nor failed.
    pub fn add(&mut self, duration: Duration, has_succeeded: Option<bool>) {
        let bucket = duration_bucket(duration);
        if bucket >= self.durations.len() {
            self.durations.resize(bucket + 1, 0);
        }
        self.durations[bucket] += 1;
        self.ended += 1;
        self.succeeded += u64::from(has_succeeded == Some(true));
        self.failed += u64::from(has_succeeded == Some(false));
    }
}

/// The bucket that a duration is counted in.
pub fn duration_bucket(duration: Duration) -> usize {
    let doublings = (duration.as_secs_f64() * 1e3 + 1.0).log2();
    ((doublings * BUCKETS_PER_DOUBLING) as usize).min(DURATION_BUCKETS - 1)
}

/// The duration in the middle of a bucket, in seconds. Its ends are about 9% away from that.
pub fn bucket_seconds(bucket: usize) -> f64 {
    (((bucket as f64 + 0.5) / BUCKETS_PER_DOUBLING).exp2() - 1.0) / 1e3
}
