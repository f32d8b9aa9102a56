//! An agent's recent load and replica counts, for the dashboard and `kynomesh status`.

use std::{collections::VecDeque, time::Duration};

use serde::{Deserialize, Serialize};

const RETENTION: Duration = Duration::from_secs(900);
const MAX_EVENTS: usize = 20;

#[derive(Debug, Default)]
pub(crate) struct History {
    /// One for each pass of the control loop, oldest first.
    pub(crate) points: VecDeque<HistoryPoint>,
    /// Latest first.
    pub(crate) changes: VecDeque<ScaleEvent>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct HistoryPoint {
    /// Seconds since 1970.
    pub(crate) at: f64,
    pub(crate) inflight: f32,
    pub(crate) waiting: u32,
    pub(crate) refused_per_second: f32,
    pub(crate) ready_replicas: u32,
    pub(crate) desired_replicas: u32,
}

/// A change of an agent's replica count.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct ScaleEvent {
    /// Seconds since 1970.
    pub at: u64,
    /// The count before.
    pub from: u32,
    /// The count after.
    pub to: u32,
    /// The autoscaler's reason.
    pub reason: String,
}

impl History {
    pub(crate) fn add_point(&mut self, point: HistoryPoint) {
        while self.points.pop_front_if(|old| old.at + RETENTION.as_secs_f64() < point.at).is_some()
        {
        }
        self.points.push_back(point);
    }

    pub(crate) fn add_event(&mut self, change: ScaleEvent) {
        self.changes.push_front(change);
        self.changes.truncate(MAX_EVENTS);
    }
}
