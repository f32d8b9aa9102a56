//! The parts that follow the agent's work. A broker has them in a set, and alone with a journal.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use crate::{
    config::{Config, limits},
    journal::Journal,
    load::{FailureBackoff, WorkMeter},
    tasks::ReplicaTasks,
    telemetry::Metrics,
};

const EXPIRY_PERIOD: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct WorkState {
    pub(super) meter: Arc<WorkMeter>,
    pub(super) failures: Arc<FailureBackoff>,
    pub(super) tasks: Arc<ReplicaTasks>,
}

impl WorkState {
    pub(super) fn new(config: &Config, metrics: &Metrics, is_restart: bool) -> Option<Self> {
        let journal = Journal::new(config, metrics.dropped_tasks.clone()).map(Arc::new);
        journal.iter().for_each(|it| it.set_continues_earlier_runs(is_restart));
        let hold = config.membership.as_ref().map(|it| it.hold);
        let hold = hold.or(journal.as_ref().map(|_| limits::LONE_HOLD))?;
        let are_private = config.frontend.security.isolate_tasks;
        let tasks = ReplicaTasks::new(hold, are_private, is_restart, journal).into();
        Some(Self { meter: Arc::default(), failures: Arc::default(), tasks })
    }

    pub(super) fn background_tasks(&self) -> usize {
        // Until then it is not known which tasks an earlier broker has left running.
        self.tasks.table.background_tasks() + usize::from(!self.tasks.resumed.is_cancelled())
    }

    /// Drops old entries from the tables, and has `more` do the same, for the life of the broker.
    pub(super) async fn expire_tables(self, more: impl Fn()) {
        loop {
            sleep(EXPIRY_PERIOD).await;
            self.tasks.table.expire();
            self.tasks.journal.iter().for_each(|it| it.expire());
            more();
        }
    }
}
