//! The rules for calls beyond a limit, which a broker gets from its flags or from its daemon.

use std::time::Duration;

use crate::daemon::AdmissionRules;

/// The longest wait that may be set.
pub const MAX_WAIT_SECONDS: u32 = 3600;
/// The longest queue that may be set.
pub const MAX_QUEUE_LENGTH: u32 = 100_000;

impl AdmissionRules {
    /// Zero stands for a setting that is off. A queue with no `length` takes ten times the larger limit.
    pub fn new(cap: u32, per_caller: u32, wait_seconds: u32, length: Option<u32>) -> Self {
        let length = length.unwrap_or(cap.max(per_caller).saturating_mul(10));
        let queue_length = if wait_seconds == 0 { 0 } else { length.min(MAX_QUEUE_LENGTH) };
        let wait_seconds = wait_seconds.min(MAX_WAIT_SECONDS);
        Self { wait_seconds, queue_length, per_caller, calls_per_minute: 0 }
    }

    /// The same, with a limit on each caller's sends.
    pub fn with_calls_per_minute(self, calls_per_minute: u32) -> Self {
        Self { calls_per_minute, ..self }
    }

    /// Whether any call waits for a slot.
    pub fn has_queue(&self) -> bool {
        self.wait_seconds > 0 && self.queue_length > 0
    }

    /// The longest that a call waits.
    pub fn max_wait(&self) -> Duration {
        Duration::from_secs(self.wait_seconds.into())
    }

    /// Whether it matters who makes a call.
    pub fn tells_callers_apart(&self) -> bool {
        self.has_queue() || self.per_caller > 0
    }
}
