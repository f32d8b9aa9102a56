//! Copies the messages out of a reply as it passes. It never holds the reply up.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use kynomesh_a2a::{
    framing::{Piece, ReplySplitter, SplitError},
    limits::TRANSLATABLE_BYTES,
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::config::limits;

const DEFERRED_BYTES: usize = 16 * 1024;

pub(crate) struct MessageReader {
    /// Absent once a message has been missed.
    splitter: Option<ReplySplitter>,
    /// It has a permit for each byte, and all large messages share it.
    budget: Arc<Semaphore>,
    room: Option<OwnedSemaphorePermit>,
}

impl MessageReader {
    pub(crate) fn new(status: StatusCode, headers: &HeaderMap, budget: Arc<Semaphore>) -> Self {
        let splitter = Some(ReplySplitter::new(status, headers, TRANSLATABLE_BYTES));
        Self { splitter, budget, room: None }
    }

    /// Whether a message was too large, found no room or could not be unpacked. None follows that.
    pub(crate) fn has_missed_one(&self) -> bool {
        self.splitter.is_none()
    }

    /// Keeps these bytes for the next [`Self::feed`], unless it holds many already.
    pub(crate) fn defer(&mut self, data: &[u8]) -> bool {
        let Some(splitter) =
            self.splitter.as_mut().filter(|it| it.held_bytes() + data.len() <= DEFERRED_BYTES)
        else {
            return false;
        };
        if splitter.push(data).is_err() {
            self.splitter = None;
        }
        true
    }

    /// Calls `take` with each message that is complete. `is_end` says that the body has ended well.
    pub(crate) fn feed(&mut self, data: &[u8], is_end: bool, take: impl FnMut(Bytes)) {
        if self.split(data, is_end, take).is_none() {
            (self.splitter, self.room) = (None, None);
        }
    }

    fn split(&mut self, data: &[u8], is_end: bool, mut take: impl FnMut(Bytes)) -> Option<()> {
        let splitter = self.splitter.as_mut()?;
        splitter.push(data).ok()?;
        if is_end {
            splitter.end();
        }
        loop {
            match splitter.next_piece() {
                Ok(Some(Piece::Message(message))) => take(message),
                Ok(Some(Piece::KeepAlive)) => {}
                Ok(None) | Err(SplitError::Failed(..)) => break,
                Err(SplitError::TooLarge(_) | SplitError::CannotUnpack) => return None,
            }
        }
        let needed = splitter.held_bytes().saturating_sub(limits::READ_AHEAD_BYTES);
        if needed != self.room.as_ref().map_or(0, OwnedSemaphorePermit::num_permits) {
            self.room = None;
            self.room = Some(self.budget.clone().try_acquire_many_owned(needed as u32).ok()?);
        }
        Some(())
    }
}
