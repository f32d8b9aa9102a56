//! Cuts a stream of server-sent events into the data of each.

use std::mem;

use bytes::{Buf, BytesMut};
use http::StatusCode;
use memchr::memchr2;

use super::piece::{Piece, SplitError};

/// The event that is arriving.
#[derive(Default)]
pub(super) struct Event {
    pub(super) data: Option<BytesMut>,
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

impl Event {
    pub(super) fn next_piece(
        &mut self,
        buffer: &mut BytesMut,
        has_ended: bool,
    ) -> Result<Option<Piece>, SplitError> {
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

    fn finish(&mut self) -> Result<Option<Piece>, SplitError> {
        // Servers that are built like a model's API end their streams with `[DONE]`.
        let data = self.data.take().filter(|data| !matches!(data.trim_ascii(), b"" | b"[DONE]"));
        match (data, self.name.take()) {
            (Some(data), Some(EventName::Error)) => {
                Err(SplitError::Failed(StatusCode::OK, data.freeze()))
            }
            (_, Some(EventName::Ping)) => Ok(Some(Piece::KeepAlive)),
            (data, _) => Ok(data.map(|data| Piece::Message(data.freeze()))),
        }
    }
}
