//! Cuts the body of an agent's reply into its messages, as its bytes arrive.

use std::mem;

use bytes::{Buf, Bytes, BytesMut};
use http::{HeaderMap, StatusCode, header};
use memchr::memchr2;

use super::call_error::CallError;
use crate::{
    compression::{StreamDecoder, coding_of},
    framing::unpack_message,
    grpc,
    headers::{is_event_stream, is_grpc},
    limits::{LARGE_BUFFER_BYTES, SMALL_BUFFER_BYTES, TRANSLATABLE_BYTES},
};

/// What a reply has next.
#[derive(Debug, PartialEq)]
pub enum Piece {
    /// A whole body, the data of an event, or a gRPC message without its prefix.
    Message(Bytes),
    /// A comment or a ping in a stream of events, which shows that the agent is still there.
    KeepAlive,
}

/// Holds no more than the message that is arriving.
pub struct ReplySplitter {
    framing: Framing,
    status: StatusCode,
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

/// The event that is arriving.
#[derive(Default)]
struct Event {
    data: Option<BytesMut>,
    name: Option<EventName>,
    /// So much of the buffer is known to have no line end.
    searched: usize,
    /// A line feed now would complete a CRLF, and end no line.
    after_cr: bool,
}

/// The names that make an event something else than one of A2A's messages.
enum EventName {
    Error,
    Ping,
}

impl ReplySplitter {
    /// For the reply that has this head.
    pub fn new(status: StatusCode, headers: &HeaderMap) -> Self {
        let framing = match () {
            _ if !status.is_success() => Framing::Whole(false),
            _ if is_grpc(headers) => Framing::Grpc(coding_of(headers).unwrap_or_default().into()),
            _ if is_event_stream(headers) => Framing::Events(Event::default()),
            _ => Framing::Whole(false),
        };
        let coding = headers.get(header::CONTENT_ENCODING);
        let decoder = coding.and_then(|it| StreamDecoder::new(it.as_bytes())).map(Box::new);
        Self { framing, status, buffer: BytesMut::new(), decoder, has_ended: false }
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
    pub fn push(&mut self, bytes: &[u8]) -> Result<(), CallError> {
        let mut held = self.held_bytes();
        let mut append = |bytes: &[u8]| {
            held += bytes.len();
            if held > SMALL_BUFFER_BYTES && self.buffer.capacity() - self.buffer.len() < bytes.len()
            {
                self.buffer.reserve(LARGE_BUFFER_BYTES.saturating_sub(self.buffer.len()));
            }
            if held <= TRANSLATABLE_BYTES {
                self.buffer.extend_from_slice(bytes);
            }
        };
        match &mut self.decoder {
            Some(decoder) => decoder.feed(bytes, append).map_err(|_| cannot_unpack())?,
            None => append(bytes),
        }
        if held > TRANSLATABLE_BYTES { Err(too_large()) } else { Ok(()) }
    }

    /// Says that the body has no more bytes.
    pub fn end(&mut self) {
        self.has_ended = true;
    }

    /// The next piece that is complete. The error is the agent's own, if the reply is one.
    pub fn next_piece(&mut self) -> Result<Option<Piece>, CallError> {
        let piece = match &mut self.framing {
            Framing::Whole(is_taken) if !self.has_ended || *is_taken => None,
            Framing::Whole(_) if !self.status.is_success() => {
                return Err(CallError::of_http(self.status, &self.buffer));
            }
            Framing::Whole(is_taken) => {
                *is_taken = true;
                Some(Piece::Message(mem::take(&mut self.buffer).freeze()))
            }
            Framing::Events(event) => event.next_piece(&mut self.buffer, self.has_ended)?,
            Framing::Grpc(coding) => {
                next_grpc_message(&mut self.buffer, coding)?.map(Piece::Message)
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

fn next_grpc_message(buffer: &mut BytesMut, coding: &[u8]) -> Result<Option<Bytes>, CallError> {
    let Some(length) = buffer.first_chunk().map(grpc::framed_length) else { return Ok(None) };
    if length > TRANSLATABLE_BYTES as u64 {
        return Err(too_large());
    }
    if length > buffer.len() as u64 {
        return Ok(None);
    }
    let framed = buffer.split_to(length as usize).freeze();
    unpack_message(framed, coding, TRANSLATABLE_BYTES).map(Some).map_err(|_| cannot_unpack())
}

impl Event {
    fn next_piece(
        &mut self,
        buffer: &mut BytesMut,
        has_ended: bool,
    ) -> Result<Option<Piece>, CallError> {
        while let Some(mut line) = self.next_line(buffer) {
            while line.starts_with("\u{feff}".as_bytes()) {
                line.advance("\u{feff}".len());
            }
            if line.starts_with(b":") {
                return Ok(Some(Piece::KeepAlive));
            } else if line.starts_with(b"data:") {
                line.advance(b"data:".len());
                match &mut self.data {
                    Some(data) => {
                        [b"\n", &line[..]].iter().for_each(|it| data.extend_from_slice(it))
                    }
                    None => self.data = Some(line),
                }
            } else if let Some(name) = line.strip_prefix(b"event:") {
                self.name = match name.trim_ascii() {
                    b"error" => Some(EventName::Error),
                    b"ping" | b"heartbeat" | b"keepalive" => Some(EventName::Ping),
                    _ => None,
                };
            } else if line.is_empty()
                && let message @ Some(_) = self.finish()?
            {
                return Ok(message);
            }
        }
        // Some agents leave out the empty line after their last event.
        if has_ended && buffer.is_empty() { self.finish() } else { Ok(None) }
    }

    fn next_line(&mut self, buffer: &mut BytesMut) -> Option<BytesMut> {
        if !buffer.is_empty() && mem::take(&mut self.after_cr) && buffer.starts_with(b"\n") {
            buffer.advance(1);
        }
        let searched = mem::replace(&mut self.searched, buffer.len());
        let line = buffer.split_to(searched + memchr2(b'\r', b'\n', &buffer[searched..])?);
        (self.searched, self.after_cr) = (0, buffer.get_u8() == b'\r');
        Some(line)
    }

    fn finish(&mut self) -> Result<Option<Piece>, CallError> {
        // Servers that are built like a model's API end their streams with `[DONE]`.
        let data = self.data.take().filter(|data| !matches!(data.trim_ascii(), b"" | b"[DONE]"));
        match (data, self.name.take()) {
            (Some(data), Some(EventName::Error)) => Err(CallError::of_http(StatusCode::OK, &data)),
            (_, Some(EventName::Ping)) => Ok(Some(Piece::KeepAlive)),
            (data, _) => Ok(data.map(|data| Piece::Message(data.freeze()))),
        }
    }
}

fn too_large() -> CallError {
    CallError::of_reply(format_args!("it is over {} MiB", TRANSLATABLE_BYTES >> 20))
}

fn cannot_unpack() -> CallError {
    CallError::of_reply("it is compressed, and is damaged or too large")
}
