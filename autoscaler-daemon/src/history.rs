//! What an agent's load and count have been lately, for people to look at.

use std::{collections::VecDeque, time::Duration};

use serde::{Deserialize, Serialize};

const KEPT: Duration = Duration::from_secs(900);
const CHANGES: usize = 20;

#[derive(Debug, Default)]
pub(crate) struct History {
    /// One for each round, oldest first.
    pub(crate) moments: VecDeque<Moment>,
    /// Latest first.
    pub(crate) changes: VecDeque<Change>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Moment {
    /// Seconds since 1970.
    pub(crate) at: f64,
    pub(crate) inflight: f32,
    pub(crate) refused_per_second: f32,
    pub(crate) ready_replicas: u32,
    pub(crate) desired_replicas: u32,
}

/// A decision that changed an agent's count.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Change {
    /// Seconds since 1970.
    pub at: u64,
    /// The count before.
    pub from: u32,
    /// The count after.
    pub to: u32,
    /// Why.
    pub reason: String,
}

impl History {
    pub(crate) fn pass(&mut self, moment: Moment) {
        while self.moments.pop_front_if(|old| old.at + KEPT.as_secs_f64() < moment.at).is_some() {}
        self.moments.push_back(moment);
    }

    pub(crate) fn change(&mut self, change: Change) {
        self.changes.push_front(change);
        self.changes.truncate(CHANGES);
    }
}
