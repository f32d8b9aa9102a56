//! A reply's body, which keeps its connection busy until the last chunk has been written.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use bytes::{Buf, Bytes};
use http_body::{Frame, SizeHint};

use super::{
    connection_timeouts::BusyGuard, fault::Fault, reply_body::ReplyBody, write_timeout::WaitsFor,
};

pub(super) struct OutgoingBody {
    body: ReplyBody,
    busy: BusyGuard,
}

impl OutgoingBody {
    pub(super) fn new(body: ReplyBody, busy: BusyGuard) -> Self {
        busy.set_body_state(WaitsFor::Caller);
        Self { body, busy }
    }
}

pub(super) struct Chunk {
    bytes: Bytes,
    _busy: BusyGuard,
}

impl http_body::Body for OutgoingBody {
    type Data = Chunk;
    type Error = Fault;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Chunk>, Fault>>> {
        let polled = self.body.poll_next(cx);
        self.busy.set_body_state(if polled.is_ready() {
            WaitsFor::Caller
        } else {
            WaitsFor::Agent
        });
        polled.map_ok(|frame| frame.map_data(|bytes| Chunk { bytes, _busy: self.busy.clone() }))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }
}
