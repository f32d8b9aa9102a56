//! Reads a request's body before the call goes on, within budgets that all calls share.

use std::sync::Arc;

use kynomesh_a2a::{
    grpc::framed_length,
    limits::{LARGE_BUFFER_BYTES, SMALL_BUFFER_BYTES},
};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep_until, timeout},
};

use super::{
    body_budget::{BodyBudget, Room},
    fault::Fault,
    request_body::RequestBody,
};
use crate::config::limits;

pub(crate) struct ReadAhead {
    /// It has a permit for each byte.
    starts: Semaphore,
    whole_bodies: Arc<BodyBudget>,
}

impl Default for ReadAhead {
    fn default() -> Self {
        Self { starts: Semaphore::new(limits::READ_AHEAD_BUDGET), whole_bodies: Arc::default() }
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

    /// Reads to the end of a large body, unless it is too large to be routed. `caller` is a hash
    /// of whose it is. If it gets no room, or holds room that it does not fill, the body fails.
    pub(crate) async fn read_rest(&self, body: &mut RequestBody, is_grpc: bool, caller: u64) {
        let mut room = self.whole_bodies.room_for(caller);
        match self.read_into(&mut room, body, is_grpc).await {
            Ok(()) => body.keep_in(room, self.whole_bodies.clone()),
            Err(fault) => body.fail(fault),
        }
    }

    async fn read_into(
        &self,
        room: &mut Room,
        body: &mut RequestBody,
        is_grpc: bool,
    ) -> Result<(), Fault> {
        let declared = http_body::Body::size_hint(body).exact();
        let slow_at = Instant::now() + limits::SLOW_BODY_TIME;
        while !body.is_read() {
            let buffered = body.buffered().len();
            let framed = body.buffered().first_chunk().filter(|_| is_grpc).map(framed_length);
            let size = declared.or(framed).map(|it| it.try_into().unwrap_or(usize::MAX));
            let most = size.unwrap_or(limits::ROUTED_BYTES);
            if most > limits::ROUTED_BYTES || buffered > most {
                break;
            }
            // A body whose size is known gets all its room at once, and so never waits halfway.
            let [needed, most] = [size.unwrap_or(buffered), most]
                .map(|it| it.saturating_sub(limits::READ_AHEAD_BYTES));
            timeout(limits::ROUTING_BUDGET_TIME, room.grow_to(needed, most))
                .await
                .map_err(|_| Fault::BuffersFull)?;
            if buffered >= SMALL_BUFFER_BYTES {
                body.reserve(LARGE_BUFFER_BYTES);
            }
            let has_to_give_way = async {
                sleep_until(slow_at.min(Instant::now() + limits::STALLED_BODY_TIME)).await;
                self.whole_bodies.until_wanted().await;
            };
            tokio::select! {
                biased;
                () = body.buffer_more() => {}
                () = has_to_give_way, if needed > 0 => return Err(Fault::SlowRequest),
            }
        }
        Ok(())
    }
}
