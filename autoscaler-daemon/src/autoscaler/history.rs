//! An agent's recent load and replica counts, for the dashboard and `kynomesh status`.

use std::{collections::VecDeque, time::Duration};

use serde::{Deserialize, Serialize};

const RETENTION: Duration = Duration::from_secs(900);
const MAX_EVENTS: usize = 20;

#[derive(Debug, Default)]
pub(crate) struct History {
    /// The AgentDeploy's. It tells this agent from an earlier one of the same name.
    pub(crate) uid: Option<String>,
    /// The time of the first point that it ever had. A restart of the daemon changes it.
    pub(crate) began_at: Option<f64>,
    /// One for each pass of the control loop, oldest first.
    pub(crate) points: VecDeque<HistoryPoint>,
    /// Latest first.
    pub(crate) changes: VecDeque<ScaleEvent>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct HistoryPoint {
    /// Seconds since 1970.
    pub(crate) at: f64,
    /// False if replicas are ready and none reports, as just after the daemon's start.
    pub(crate) is_load_known: bool,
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
    /// It begins anew if `uid` has changed.
    pub(crate) fn add_point(&mut self, uid: Option<&str>, point: HistoryPoint) {
        if self.uid.as_deref() != uid {
            *self = Self { uid: uid.map(str::to_owned), ..Self::default() };
        }
        self.began_at.get_or_insert(point.at);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_that_is_made_again_has_none_of_the_earlier_ones_history() {
        let mut history = History::default();
        let point = |at| HistoryPoint { at, ..HistoryPoint::default() };
        history.add_point(Some("first"), point(1.0));
        history.add_event(ScaleEvent { at: 1, from: 1, to: 2, reason: String::new() });
        history.add_point(Some("first"), point(2.0));
        assert_eq!(
            (history.began_at, history.points.len(), history.changes.len()),
            (Some(1.0), 2, 1)
        );
        history.add_point(Some("second"), point(3.0));
        assert_eq!(
            (history.began_at, history.points.len(), history.changes.len()),
            (Some(3.0), 1, 0)
        );
    }
}
