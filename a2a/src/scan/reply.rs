//! The one scan of a reply: its head, its body, its trailers, and how it ended.

use std::mem;

use http::{HeaderMap, StatusCode};

use super::{
    events::EventScanner,
    outcome::{Outcome, OutcomeScanner, ReplySummary},
};
use crate::{
    compression::{PlainBody, StreamDecoder, coding_of},
    grpc::{self, MessageCounter, PREFIX_BYTES},
    headers::{is_event_stream, is_grpc},
    limits::MESSAGE_START_BYTES,
    operations::IdsInReply,
    protobuf::{field, varint},
};

/// Learns a reply's ids, its task's state and its outcome, on any binding.
pub struct ReplyScanner {
    body: BodyScanner,
    decoder: Option<Box<StreamDecoder>>,
    /// False if the body's coding is not known, or its compressed bytes are damaged.
    is_readable: bool,
    has_failed: bool,
    /// Whether the status of HTTP or gRPC, or a body that broke off, puts the blame on the agent.
    has_server_status: bool,
    is_overloaded: bool,
    is_denial: bool,
    has_ended: bool,
    messages: u64,
}

enum BodyScanner {
    Json(OutcomeScanner),
    Events(EventScanner),
    Grpc(GrpcScanner),
}

impl ReplyScanner {
    /// Begins with the reply's head. `ids_in_reply` says where its ids are, if they are wanted.
    pub fn new(status: StatusCode, headers: &HeaderMap, ids_in_reply: IdsInReply) -> Self {
        let (is_grpc, mut coding) = (is_grpc(headers), coding_of(headers));
        let body = if is_grpc {
            let coding = coding.take().unwrap_or_default().into();
            BodyScanner::Grpc(GrpcScanner { ids_in_reply, coding, ..GrpcScanner::default() })
        } else if is_event_stream(headers) {
            BodyScanner::Events(EventScanner::new(ids_in_reply))
        } else {
            BodyScanner::Json(OutcomeScanner::new(ids_in_reply))
        };
        let decoder = coding.and_then(StreamDecoder::new).map(Box::new);
        let has_failed = status.as_u16() >= 400 || is_grpc && has_error(headers);
        Self {
            body,
            is_readable: coding.is_none() || decoder.is_some(),
            decoder,
            has_failed,
            is_denial: has_failed && is_denial(status, headers),
            has_server_status: status.is_server_error() || is_grpc && has_server_error(headers),
            is_overloaded: matches!(status.as_u16(), 429 | 503)
                || is_grpc && says_overloaded(headers),
            has_ended: false,
            messages: 0,
        }
    }

    /// Takes the next bytes of the body.
    pub fn feed(&mut self, bytes: &[u8]) {
        match &mut self.decoder {
            _ if !self.is_readable || self.has_failed => {}
            None => self.messages += self.body.feed(bytes),
            Some(decoder) => {
                let read = |plain: &[u8]| self.messages += self.body.feed(plain);
                self.is_readable = decoder.feed(bytes, read).is_ok();
            }
        }
    }

    /// Takes the trailers, which on gRPC hold the status.
    pub fn feed_trailers(&mut self, trailers: &HeaderMap) {
        self.has_failed |= has_error(trailers);
        self.has_server_status |= has_server_error(trailers);
        self.is_overloaded |= says_overloaded(trailers);
    }

    /// Notes that nothing more will come, and whether the body broke off.
    pub fn end(&mut self, is_broken: bool) {
        self.has_ended = true;
        self.has_failed |= is_broken;
        self.has_server_status |= is_broken;
    }

    /// Whether [`Self::end`] has been called.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// What the body itself has said.
    pub fn summary(&self) -> &ReplySummary {
        match &self.body {
            BodyScanner::Json(scanner) => &scanner.summary,
            BodyScanner::Events(scanner) => scanner.summary(),
            BodyScanner::Grpc(scanner) => &scanner.summary,
        }
    }

    /// How the call stands. A whole reply with no task and no error is a message, and so is done.
    pub fn outcome(&self) -> Outcome {
        match self.summary().outcome {
            Outcome::Unknown | Outcome::UnknownState | Outcome::Running if self.has_failed => {
                Outcome::Error
            }
            Outcome::Unknown if self.has_ended && self.is_readable => Outcome::Done,
            outcome => outcome,
        }
    }

    /// Whether the call or its task has failed, and not through any fault of the caller.
    pub fn is_agent_failure(&self) -> bool {
        let is_internal = match &self.body {
            BodyScanner::Json(scanner) => scanner.is_internal_error,
            BodyScanner::Events(scanner) => scanner.is_internal_error(),
            BodyScanner::Grpc(_) => false,
        };
        self.has_server_status || is_internal || self.summary().outcome == Outcome::Failed
    }

    /// Whether its status is one with which a server refuses a call that it has no room for.
    pub fn is_overloaded(&self) -> bool {
        self.is_overloaded
    }

    /// Whether its head says that the caller is unknown, or may not make the call.
    pub fn is_denial(&self) -> bool {
        self.is_denial
    }

    /// The events with data, or the gRPC messages, that have passed whole.
    pub fn messages(&self) -> u64 {
        self.messages
    }

    /// Whether the body is a stream of server-sent events.
    pub fn is_event_stream(&self) -> bool {
        matches!(self.body, BodyScanner::Events(_))
    }

    /// Whether a stream of events stops inside an event.
    pub fn is_mid_event(&self) -> bool {
        matches!(&self.body, BodyScanner::Events(scanner) if scanner.is_mid_event())
    }

    /// How many of the last bytes of a stream of events are half a line or half a JSON value.
    /// A client that got them, and then the end of the event, would fail to parse it.
    pub fn unfinished_bytes(&self) -> usize {
        if let BodyScanner::Events(scanner) = &self.body { scanner.unfinished_bytes() } else { 0 }
    }
}

impl BodyScanner {
    /// Returns how many events or messages ended in `bytes`.
    fn feed(&mut self, bytes: &[u8]) -> u64 {
        match self {
            Self::Json(scanner) => {
                scanner.feed(bytes);
                0
            }
            Self::Events(scanner) => scanner.feed(bytes),
            Self::Grpc(scanner) => scanner.feed(bytes),
        }
    }
}

/// Whether the gRPC status is UNKNOWN, INTERNAL, UNAVAILABLE or DATA_LOSS.
fn has_server_error(headers: &HeaderMap) -> bool {
    matches!(grpc::status(headers), Some(2 | 13..=15))
}

/// `RESOURCE_EXHAUSTED` or `UNAVAILABLE`.
fn says_overloaded(headers: &HeaderMap) -> bool {
    matches!(grpc::status(headers), Some(8 | 14))
}

/// On gRPC, `PERMISSION_DENIED` or `UNAUTHENTICATED`.
fn is_denial(status: StatusCode, headers: &HeaderMap) -> bool {
    matches!(status.as_u16(), 401 | 403) || matches!(grpc::status(headers), Some(7 | 16))
}

fn has_error(headers: &HeaderMap) -> bool {
    grpc::status(headers).is_some_and(|code| code != 0)
}

#[derive(Default)]
struct GrpcScanner {
    counter: MessageCounter,
    coding: Box<[u8]>,
    /// The start of the current message, with its prefix.
    start: Vec<u8>,
    ids_in_reply: IdsInReply,
    summary: ReplySummary,
}

impl GrpcScanner {
    /// Returns how many messages ended in `bytes`.
    fn feed(&mut self, mut bytes: &[u8]) -> u64 {
        let mut messages = 0;
        while let Some(piece @ [_, ..]) = bytes.split_off(..self.counter.wanted().min(bytes.len()))
        {
            let room = PREFIX_BYTES + MESSAGE_START_BYTES - self.start.len();
            self.start.extend_from_slice(&piece[..room.min(piece.len())]);
            if self.counter.feed(piece) > 0 {
                let start = mem::take(&mut self.start);
                let plain = PlainBody::of_message(&self.coding, &start, MESSAGE_START_BYTES);
                self.read(grpc::unframe(&plain.bytes));
                messages += 1;
            }
        }
        messages
    }

    fn read(&mut self, message: &[u8]) {
        /// The fields of a `StreamResponse`. The first two are also those of a send's response.
        const TASK: u32 = 1;
        const MESSAGE: u32 = 2;
        const STATUS_UPDATE: u32 = 3;
        const ARTIFACT_UPDATE: u32 = 4;
        let mut payloads = (TASK..=ARTIFACT_UPDATE).map(|kind| (kind, field(message, kind)));
        let (kind, payload) = match self.ids_in_reply {
            IdsInReply::Task => (TASK, message),
            _ => payloads.find(|(_, payload)| !payload.is_empty()).unwrap_or((MESSAGE, &[])),
        };
        if self.ids_in_reply != IdsInReply::NoIds {
            let (task_id, context_id) = (if kind == MESSAGE { 3 } else { 1 }, 2);
            self.summary.note_ids(field(payload, task_id), field(payload, context_id));
        }
        if let TASK | STATUS_UPDATE = kind {
            let (status, state) = (3, 1);
            match varint(field(payload, status), state) {
                state @ 1..=8 => self.summary.outcome = Outcome::of_state(&[b'0' + state as u8]),
                _ => self.summary.note_task(),
            }
        }
        self.summary.end_event(kind == STATUS_UPDATE);
    }
}
