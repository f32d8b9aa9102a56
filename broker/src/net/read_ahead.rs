//! Reads a request's body before the call goes on, within budgets that all calls share.

use std::sync::Arc;

use kynomesh_a2a::{
    grpc::framed_length,
    limits::{LARGE_BUFFER_BYTES, SMALL_BUFFER_BYTES},
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::{fault::Fault, request_body::RequestBody};
use crate::config::limits;

/// Each budget has a permit for each byte.
pub(crate) struct ReadAhead {
    starts: Semaphore,
    whole_bodies: Arc<Semaphore>,
}

impl Default for ReadAhead {
    fn default() -> Self {
        Self {
            starts: Semaphore::new(limits::READ_AHEAD_BUDGET),
            whole_bodies: Arc::new(Semaphore::new(limits::ROUTING_BUDGET)),
        }
    }
}

impl ReadAhead {
    /// Reads all of a small body, or the start of a large one. It stops early when the budget is
    /// used up, so that calls which stall hold up no other.
    pub(crate) async fn read_start(&self, body: &mut RequestBody) {
        while !body.is_read() && body.buffered().len() < limits::READ_AHEAD_BYTES {
            let Ok(_share) = self.starts.try_acquire_many(body.buffered().len() as u32) else {
                return;
            };
            body.buffer_more().await;
        }
    }

    /// Reads to the end of a large body, unless it is too large or too slow to be routed. If the
    /// budget has no room for it, the body fails.
    pub(crate) async fn read_rest(&self, body: &mut RequestBody, is_grpc: bool) {
        let declared = http_body::Body::size_hint(body).exact();
        let mut held: Option<OwnedSemaphorePermit> = None;
        let read = async {
            while !body.is_read() {
                let buffered = body.buffered();
                let framed = buffered.first_chunk().filter(|_| is_grpc).map(framed_length);
                let most = declared.or(framed).unwrap_or(limits::ROUTED_BYTES as u64);
                if most > limits::ROUTED_BYTES as u64 || buffered.len() as u64 > most {
                    break;
                }
                if buffered.len() >= SMALL_BUFFER_BYTES {
                    body.reserve(LARGE_BUFFER_BYTES);
                }
                body.buffer_more().await;
                let paid =
                    limits::READ_AHEAD_BYTES + held.as_ref().map_or(0, |it| it.num_permits());
                let owed = body.buffered().len().saturating_sub(paid) as u32;
                // Bodies that fill the budget between them wait for each other, until one gives up.
                let room = self.whole_bodies.clone().acquire_many_owned(owed);
                match (timeout(limits::ROUTING_BUDGET_TIME, room).await, &mut held) {
                    (Ok(Ok(room)), Some(held)) => held.merge(room),
                    (Ok(Ok(room)), None) => held = Some(room),
                    _ => return Err(Fault::BuffersFull),
                }
            }
            Ok(())
        };
        match timeout(limits::ROUTING_TIME, read).await {
            Ok(Err(fault)) => body.fail(fault),
            _ => body.keep_with_buffer(held),
        }
    }
}
