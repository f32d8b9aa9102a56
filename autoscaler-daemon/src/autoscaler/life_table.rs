//! Counts how often calls end, by their age and by their replica's load.
//!
//! A slowed call ends less often in each second than others of its age. That shows while most calls
//! still run, and so long before their durations do.

use std::collections::BTreeMap;

use kynomesh_proto::daemon::{Cohort, Survival};

use super::knee::HIGHEST_KNEE;

/// What is in the table fades over this many seconds or this many calls, whichever takes longer.
pub(super) const MEMORY_SECONDS: f64 = 300.0;
const MEMORY_CALLS: f64 = 500.0;
/// The table is worth reading again once it has grown by this share, or at all in this many seconds.
const GROWTH: f64 = 0.05;
const MAX_UNREAD_SECONDS: f64 = 60.0;
/// A real broker has fewer ages than this, and fewer seconds between two reports.
const MAX_GROUPS: usize = 128;
const MAX_REPORT_SECONDS: f64 = 60.0;
/// Calls that end more often than this in a second are too near their end for reports to show a pace.
const MAX_ENDS_PER_SECOND: f64 = 0.5;
/// A row needs calls at a load as low as this. Between two overloads, a queue can hide the difference.
pub(super) const LOW_LOAD: u32 = 8;
/// The prior for [`LifeTable::ageing`] is 0, with this weight.
const AGEING_PRIOR: f64 = 10.0;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cell {
    /// Calls that succeeded, and the time for which calls ran.
    pub(super) ended: f64,
    pub(super) seconds: f64,
}

/// Calls that would end equally often if load made no difference, by the level of that load.
pub(super) type Row = BTreeMap<u32, Cell>;

#[derive(Debug, Default)]
pub(super) struct LifeTable {
    /// By the calls' age, and by whether their replica was warming up.
    rows: BTreeMap<(u32, bool), Row>,
    ended: f64,
    /// Since it was last read.
    newly_ended: f64,
    seconds_unread: f64,
}

impl LifeTable {
    pub(super) fn add(&mut self, Survival { load, was_warming_up, groups }: &Survival) {
        let possible = 0.0..=f64::from(*load) * MAX_REPORT_SECONDS;
        for group in groups.iter().take(MAX_GROUPS).filter(|_| *load < HIGHEST_KNEE) {
            if possible.contains(&group.call_seconds) && group.succeeded <= *load {
                let row = self.rows.entry((Cohort::level_of(group.age), *was_warming_up));
                let cell = row.or_default().entry(Cohort::level_of(*load)).or_default();
                cell.ended += f64::from(group.succeeded);
                cell.seconds += group.call_seconds;
                self.newly_ended += f64::from(group.succeeded);
            }
        }
    }

    /// Call it about once a second. Returns whether the table is worth reading again.
    pub(super) fn tick(&mut self) -> bool {
        self.seconds_unread += 1.0;
        let growth = if self.seconds_unread < MAX_UNREAD_SECONDS { GROWTH } else { 0.0 };
        if self.newly_ended < (growth * self.ended).max(1.0) {
            return false;
        }
        let kept =
            (-(self.seconds_unread / MEMORY_SECONDS).min(self.newly_ended / MEMORY_CALLS)).exp();
        for cell in self.rows.values_mut().flat_map(Row::values_mut) {
            *cell = Cell { ended: kept * cell.ended, seconds: kept * cell.seconds };
        }
        self.ended = kept * self.ended + self.newly_ended;
        (self.newly_ended, self.seconds_unread) = (0.0, 0.0);
        true
    }

    /// The rows in which loads can be compared.
    pub(super) fn telling_rows(&self) -> Vec<&Row> {
        let is_telling = |row: &&Row| {
            let ended: f64 = row.values().map(|it| it.ended).sum();
            let seconds: f64 = row.values().map(|it| it.seconds).sum();
            let has_low_load = row.keys().next().is_some_and(|level| *level <= LOW_LOAD);
            has_low_load && row.len() > 1 && ended > 0.0 && ended < MAX_ENDS_PER_SECOND * seconds
        };
        self.rows.values().filter(is_telling).collect()
    }

    /// The power of a call's age with which it gets likelier to end. It is above 0 if calls are alike,
    /// and below 0 if a few take much longer than the others.
    pub(super) fn ageing(&self) -> f64 {
        let sum = |of: &dyn Fn(f64, &Cell) -> f64| -> f64 {
            let of_row = |(&(age, _), row): (&(u32, bool), &Row)| -> f64 {
                row.values().map(|cell| of(f64::from(age).ln_1p(), cell)).sum()
            };
            self.rows.iter().map(of_row).sum()
        };
        let seconds = sum(&|_, it| it.seconds).max(1.0);
        let mean = sum(&|log_age, it| it.seconds * log_age) / seconds;
        let variance = sum(&|log_age, it| it.seconds * (log_age - mean).powi(2)) / seconds;
        sum(&|log_age, it| it.ended * (log_age - mean))
            / (sum(&|_, it| it.ended) * variance + AGEING_PRIOR)
    }
}
