//! Cuts the body of an agent's reply into its messages, as its bytes arrive.

use std::mem;

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, StatusCode, header};

use super::{
    events::Event,
    grpc::unpack_message,
    piece::{Piece, SplitError},
};
use crate::{
    compression::{StreamDecoder, coding_of},
    grpc::framed_length,
    headers::{is_event_stream, is_grpc},
    limits::{LARGE_BUFFER_BYTES, SMALL_BUFFER_BYTES},
};

/// Holds no more than the message that is arriving.
pub struct ReplySplitter {
    framing: Framing,
    status: StatusCode,
    limit: usize,
    buffer: BytesMut,
    /// For a body that is compressed as a whole, although nobody has asked for that.
    decoder: Option<Box<StreamDecoder>>,
    has_ended: bool,
}

enum Framing {
    /// The whole body is one message. This says whether that has been taken.
    Whole(bool),
    Events(Event),
    /// With the coding of the messages that are compressed.
    Grpc(Box<[u8]>),
}

impl ReplySplitter {
    /// For the reply that has this head. A message may have `limit` bytes.
    pub fn new(status: StatusCode, headers: &HeaderMap, limit: usize) -> Self {
        let framing = match () {
            _ if !status.is_success() => Framing::Whole(false),
            _ if is_grpc(headers) => Framing::Grpc(coding_of(headers).unwrap_or_default().into()),
            _ if is_event_stream(headers) => Framing::Events(Event::default()),
            _ => Framing::Whole(false),
        };
        let coding = headers.get(header::CONTENT_ENCODING);
        let decoder = coding.and_then(|it| StreamDecoder::new(it.as_bytes())).map(Box::new);
        Self { framing, status, limit, buffer: BytesMut::new(), decoder, has_ended: false }
    }

    /// How many bytes it holds.
    pub fn held_bytes(&self) -> usize {
        let Framing::Events(Event { data: Some(data), .. }) = &self.framing else {
            return self.buffer.len();
        };
        self.buffer.len() + data.len()
    }

    /// Whether the reply is gRPC, which has to end with a status.
    pub fn is_grpc(&self) -> bool {
        matches!(self.framing, Framing::Grpc(_))
    }

    /// Whether the body has ended inside a gRPC message, or inside a line of an event.
    pub fn is_cut_short(&self) -> bool {
        self.has_ended && !self.buffer.is_empty()
    }

    /// Takes the next bytes of the body, once [`Self::next_piece`] has nothing more.
    pub fn push(&mut self, bytes: &[u8]) -> Result<(), SplitError> {
        let mut held = self.held_bytes();
        let mut append = |bytes: &[u8]| {
            held += bytes.len();
            if held > SMALL_BUFFER_BYTES && self.buffer.capacity() - self.buffer.len() < bytes.len()
            {
                self.buffer.reserve(LARGE_BUFFER_BYTES.saturating_sub(self.buffer.len()));
            }
            if held <= self.limit {
                self.buffer.extend_from_slice(bytes);
            }
        };
        match &mut self.decoder {
            Some(decoder) => decoder.feed(bytes, append).or(Err(SplitError::CannotUnpack))?,
            None => append(bytes),
        }
        if held > self.limit { Err(SplitError::TooLarge(self.limit)) } else { Ok(()) }
    }

    /// Says that the body has no more bytes.
    pub fn end(&mut self) {
        self.has_ended = true;
    }

    /// The next piece that is complete.
    pub fn next_piece(&mut self) -> Result<Option<Piece>, SplitError> {
        let piece = match &mut self.framing {
            Framing::Whole(is_taken) if !self.has_ended || *is_taken => None,
            Framing::Whole(_) if !self.status.is_success() => {
                return Err(SplitError::Failed(self.status, self.buffer.split().freeze()));
            }
            Framing::Whole(is_taken) => {
                *is_taken = true;
                Some(Piece::Message(mem::take(&mut self.buffer).freeze()))
            }
            Framing::Events(event) => event.next_piece(&mut self.buffer, self.has_ended)?,
            Framing::Grpc(coding) => {
                next_grpc_message(&mut self.buffer, coding, self.limit)?.map(Piece::Message)
            }
        };
        // A quiet stream keeps no buffer, and none keeps that of a large message which has gone on.
        let is_large = matches!(&piece, Some(Piece::Message(it)) if it.len() > SMALL_BUFFER_BYTES);
        if self.buffer.is_empty() || is_large {
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        Ok(piece)
    }
}

fn next_grpc_message(
    buffer: &mut BytesMut,
    coding: &[u8],
    limit: usize,
) -> Result<Option<Bytes>, SplitError> {
    let Some(length) = buffer.first_chunk().map(framed_length) else { return Ok(None) };
    if length > limit as u64 {
        return Err(SplitError::TooLarge(limit));
    }
    if length > buffer.len() as u64 {
        return Ok(None);
    }
    let framed = buffer.split_to(length as usize).freeze();
    unpack_message(framed, coding, limit).map(Some).or(Err(SplitError::CannotUnpack))
}
