//! Sums of the counters in which a broker reports its work.

use crate::daemon::{Cohort, Loads};

impl Cohort {
    /// The level of the calls that began at this load.
    pub fn level_of(load: u32) -> u32 {
        load - load % level_width(load)
    }

    /// The midpoint of the range of loads that its level stands for.
    pub fn load_at_start(&self) -> f64 {
        f64::from(self.level.max(1)) + f64::from(level_width(self.level) - 1) / 2.0
    }

    /// Adds more calls of the same level.
    pub fn add(&mut self, more: &Self) {
        self.level = more.level;
        self.calls = self.calls.saturating_add(more.calls);
        self.log_seconds += more.log_seconds;
        self.log_seconds_squared += more.log_seconds_squared;
        self.log_load += more.log_load;
    }
}

impl Loads {
    /// These calls together with `more`.
    pub fn plus(self, more: Self) -> Self {
        Self {
            calls: self.calls.saturating_add(more.calls),
            sum: self.sum + more.sum,
            sum_of_squares: self.sum_of_squares + more.sum_of_squares,
        }
    }

    /// These calls without `some` of them.
    pub fn minus(self, some: Self) -> Self {
        Self {
            calls: self.calls.saturating_sub(some.calls),
            sum: self.sum - some.sum,
            sum_of_squares: self.sum_of_squares - some.sum_of_squares,
        }
    }

    /// Counts one more call, which began at this load.
    pub fn add(&mut self, load: u32) {
        let load = f64::from(load);
        *self = self.plus(Self { calls: 1, sum: load, sum_of_squares: load * load });
    }
}

/// How many loads share a level with `load`. Levels keep three significant bits.
fn level_width(load: u32) -> u32 {
    1 << (load.max(4).ilog2() - 2)
}
