//! What a reply says of its task, whatever its binding.

use http::HeaderMap;

use super::{
    EventScanner, MESSAGE_PREFIX, MessageScanner, OutcomeScanner, Sighting,
    outcome::{Shape, of_state},
    protobuf::{field, unframe},
};
use crate::{
    fields::{is_event_stream, is_grpc},
    limits::MESSAGE_START_BYTES,
};

pub(crate) enum ReplyScanner {
    Json(OutcomeScanner),
    Events(EventScanner),
    Grpc { messages: MessageScanner, start: Vec<u8>, shape: Shape, sighting: Sighting },
}

impl ReplyScanner {
    pub(crate) fn new(headers: &HeaderMap, shape: Shape) -> Self {
        if is_grpc(headers) {
            Self::Grpc {
                messages: Default::default(),
                start: Vec::new(),
                shape,
                sighting: Default::default(),
            }
        } else if is_event_stream(headers) {
            Self::Events(EventScanner::new(shape))
        } else {
            Self::Json(OutcomeScanner::new(shape))
        }
    }

    pub(crate) fn feed(&mut self, mut bytes: &[u8]) {
        match self {
            Self::Json(scanner) => scanner.feed(bytes),
            Self::Events(scanner) => drop(scanner.feed(bytes)),
            Self::Grpc { messages, start, shape, sighting } => {
                while let Some(piece @ [_, ..]) =
                    bytes.split_off(..messages.wanted().min(bytes.len()))
                {
                    let room = MESSAGE_PREFIX + MESSAGE_START_BYTES - start.len();
                    start.extend_from_slice(&piece[..room.min(piece.len())]);
                    if messages.feed(piece) > 0 {
                        read_message(
                            &unframe(&std::mem::take(start), MESSAGE_START_BYTES),
                            *shape,
                            sighting,
                        );
                    }
                }
            }
        }
    }

    pub(crate) fn sighting(&self) -> &Sighting {
        match self {
            Self::Json(scanner) => &scanner.sighting,
            Self::Events(scanner) => scanner.sighting(),
            Self::Grpc { sighting, .. } => sighting,
        }
    }
}

fn read_message(message: &[u8], shape: Shape, sighting: &mut Sighting) {
    const TASK: u32 = 1;
    const MESSAGE: u32 = 2;
    const STATUS_UPDATE: u32 = 3;
    const ARTIFACT_UPDATE: u32 = 4;
    let mut payloads = (TASK..=ARTIFACT_UPDATE).map(|kind| (kind, field(message, kind)));
    let (kind, payload) = match shape {
        Shape::Task => (TASK, message),
        _ => payloads.find(|(_, payload)| !payload.is_empty()).unwrap_or((MESSAGE, &[])),
    };
    if shape != Shape::Nameless {
        sighting.name(field(payload, if kind == MESSAGE { 3 } else { 1 }), field(payload, 2));
    }
    if let (TASK | STATUS_UPDATE, [state @ 1..=8]) = (kind, field(field(payload, 3), 1)) {
        sighting.outcome = of_state(&[b'0' + state]);
    }
    sighting.end_event(kind == STATUS_UPDATE);
}
