//! Reads a request's body before the call goes on, within budgets that all calls share.

use std::sync::Arc;

use kynomesh_a2a::grpc::framed_length;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::request_body::RequestBody;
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

    /// Reads to the end of a large body, unless that would pass one of the limits for routing.
    pub(crate) async fn read_rest(&self, body: &mut RequestBody, is_grpc: bool) {
        let declared = http_body::Body::size_hint(body).exact();
        let mut reserved = None;
        let read = async {
            while !body.is_read() {
                let buffered = body.buffered();
                let framed = buffered.first_chunk().filter(|_| is_grpc).map(framed_length);
                let most = declared.or(framed).unwrap_or(limits::ROUTED_BYTES as u64);
                if most > limits::ROUTED_BYTES as u64 || buffered.len() as u64 > most {
                    break;
                }
                // The room is reserved all at once, because bodies that each held a part of the
                // budget could wait for each other for ever.
                if reserved.is_none() && buffered.len() > limits::READ_AHEAD_BYTES {
                    let room = self.whole_bodies.clone().acquire_many_owned(most as u32);
                    let Ok(Ok(room)) = timeout(limits::ROUTING_BUDGET_TIME, room).await else {
                        break;
                    };
                    reserved = Some(room);
                }
                body.buffer_more().await;
            }
        };
        let _ = timeout(limits::ROUTING_TIME, read).await;
        if let Some(mut reserved) = reserved {
            drop(reserved.split(reserved.num_permits().saturating_sub(body.buffered().len())));
            body.keep_with_buffer::<OwnedSemaphorePermit>(reserved);
        }
    }
}
