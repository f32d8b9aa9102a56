//! One send's hold on its idempotency key.

use std::sync::Arc;

use bytes::Bytes;
use kynomesh_proto::journal::{self, Change, KeyChange, SendResult, key_change::Step};
use tokio::{sync::oneshot, time::timeout};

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
    ///
    /// It goes with the other changes, so that it shares their commit, and its release cannot overtake it.
    pub(crate) async fn make(
        journal: Arc<Journal>,
        key: Bytes,
        wanted: journal::Reservation,
    ) -> Result<Option<Self>, Fault> {
        let mut this = Self { journal, key, attempt: fastrand::u64(..), last_step: None };
        let (answer, answered) = oneshot::channel();
        let change = this.change(Step::Reserve(wanted));
        let batch = this.journal.with_recorder(|it| {
            it.outbox.push(change).inspect(|_| _ = it.reserving.insert(this.attempt, answer))
        });
        batch.ok_or(Fault::KeyNotReserved)?;
        this.release();
        this.journal.is_urgent.notify_one();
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

    fn change(&self, step: Step) -> Change {
        let key = KeyChange { key: self.key.clone(), attempt: self.attempt, step: Some(step) };
        Change { key: Some(key.into()), ..Change::default() }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let Some(step) = self.last_step.take() else { return };
        let (change, bare) = (self.change(step), self.change(Step::Result(SendResult::default())));
        self.journal.with_recorder(|it| {
            it.reserving.remove(&self.attempt);
            // With no result at all, a repeat would wait for as long as this broker runs.
            if it.outbox.push(change).is_none() {
                it.push(bare);
            }
        });
    }
}
