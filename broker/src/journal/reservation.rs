//! One send's hold on its idempotency key.

use std::sync::Arc;

use bytes::Bytes;
use kynomesh_proto::journal::{self, Change, KeyChange, SendResult, key_change::Step};
use tokio::time::timeout;

use super::handle::Journal;
use crate::net::Fault;

/// The journal gets its last step when this is dropped. Until that is set, the key is released.
pub(crate) struct Reservation {
    journal: Arc<Journal>,
    key: Bytes,
    attempt: u64,
    last_step: Option<Step>,
}

impl Reservation {
    /// Returns nothing if another send has the key.
    pub(crate) async fn make(
        journal: Arc<Journal>,
        key: Bytes,
        wanted: journal::Reservation,
    ) -> Result<Option<Self>, Fault> {
        let mut this = Self { journal, key, attempt: fastrand::u64(..), last_step: None };
        let change = this.change(Step::Reserve(wanted));
        // The outbox has to have room for its result.
        let answered = this.journal.with_recorder(|it| {
            if it.outbox.is_full() { None } else { it.reservations.reserve(change) }
        });
        let answered = answered.ok_or(Fault::KeyNotReserved)?;
        this.release();
        match timeout(this.journal.link.patience(), answered).await {
            Ok(Ok(true)) => Ok(Some(this)),
            Ok(Ok(false)) => {
                this.last_step = None;
                Ok(None)
            }
            _ => Err(Fault::KeyNotReserved),
        }
    }

    /// Says that the send has not run.
    pub(crate) fn release(&mut self) {
        self.last_step = Some(Step::Release(true));
    }

    pub(crate) fn set_result(&mut self, result: SendResult) {
        self.last_step = Some(Step::Result(result));
    }

    fn change(&self, step: Step) -> KeyChange {
        KeyChange { key: self.key.clone(), attempt: self.attempt, step: Some(step) }
    }

    fn record(&self, result: SendResult) {
        let change = |result| {
            let key = Some(self.change(Step::Result(result)).into());
            Change { key, ..Change::default() }
        };
        self.journal.with_recorder(|it| {
            // With no result at all, a repeat would wait for as long as this broker runs.
            if it.outbox.push(change(result)).is_none() {
                it.push(change(SendResult::default()));
            }
        });
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        match self.last_step.take() {
            Some(Step::Result(result)) => self.record(result),
            Some(step) => {
                self.journal.with_recorder(|it| it.reservations.release(self.change(step)));
            }
            None => {}
        }
    }
}
