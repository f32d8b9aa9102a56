//! Writes a request. Its framing is always the broker's own, whatever its headers say.

use std::{
    future::poll_fn,
    io::{self, Write},
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, Method, header, request::Parts};
use http_body::Body;
use kynomesh_a2a::headers::list_items;

use super::pool::Connection;
use crate::{
    config::limits,
    net::{Fault, RequestBody, fault_of_upload},
};

/// Most heads fit in this.
const USUAL_HEAD_BYTES: usize = 512;

pub(super) struct Upload {
    pub(super) body: RequestBody,
    /// Ready to be written.
    wire: Vec<u8>,
    /// Taken from the body, and not yet on the wire.
    data: Bytes,
    /// For a chunked body, the names that its `Trailer` header has announced.
    trailers: Option<Vec<HeaderName>>,
    has_ended: bool,
    pub(super) has_body: bool,
}

impl Upload {
    pub(super) fn new(head: &Parts, body: RequestBody) -> Self {
        let (headers, length) = (&head.headers, body.size_hint().exact());
        let mut wire =
            Vec::with_capacity(USUAL_HEAD_BYTES + body.buffered().len().min(limits::HEAD_BYTES));
        let target = head.uri.path_and_query().map_or("/", |it| it.as_str());
        let root = if target.starts_with(['/', '*']) { "" } else { "/" };
        for part in [head.method.as_str(), " ", root, target, " HTTP/1.1\r\n"] {
            wire.extend_from_slice(part.as_bytes());
        }
        for (name, value) in headers.iter().filter(|(name, _)| !is_framing(name)) {
            write_field(&mut wire, name.as_str(), value.as_bytes());
        }
        // Some servers refuse these methods without a length (RFC 9110, section 8.6).
        let needs_length = matches!(head.method, Method::POST | Method::PUT | Method::PATCH);
        match length {
            Some(0) if !needs_length && !headers.contains_key(header::CONTENT_LENGTH) => {}
            Some(length) => write_field(
                &mut wire,
                "content-length",
                itoa::Buffer::new().format(length).as_bytes(),
            ),
            None => write_field(&mut wire, "transfer-encoding", b"chunked"),
        }
        wire.extend_from_slice(b"\r\n");
        let trailers = length.is_none().then(|| announced(headers));
        let has_ended = body.is_end_stream();
        Self { has_ended, has_body: !has_ended, body, wire, data: Bytes::new(), trailers }
    }

    /// Puts on the wire what the caller has sent so far, so that a small request is one write.
    pub(super) fn gather(&mut self, cx: &mut Context<'_>) -> Result<(), Fault> {
        while self.wire.len() < limits::HEAD_BYTES {
            if !self.data.is_empty() {
                let piece = self.data.split_to(self.data.len().min(limits::HEAD_BYTES));
                self.write_data(&piece);
                continue;
            }
            if self.has_ended {
                break;
            }
            let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(cx) else { break };
            match frame
                .transpose()
                .map_err(|error| fault_of_upload(&error))?
                .map(|it| it.into_data())
            {
                Some(Ok(data)) => self.data = data,
                Some(Err(frame)) => self.write_end(frame.trailers_ref()),
                None => self.write_end(None),
            }
        }
        Ok(())
    }

    pub(super) fn poll_write(
        &mut self,
        connection: &Connection,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        match ready!(connection.poll_write(cx, &self.wire))? {
            0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
            written => drop(self.wire.drain(..written)),
        }
        Poll::Ready(Ok(()))
    }

    pub(super) fn is_complete(&self) -> bool {
        self.has_ended && self.data.is_empty() && self.wire.is_empty()
    }

    /// Sends the rest of the body. If the agent stops reading, its reply will say why. If the
    /// caller fails, the connection is closed, so that the agent cannot take a part for the whole.
    pub(super) async fn finish(mut self, connection: Rc<Connection>) {
        let sent = poll_fn(|cx| {
            loop {
                self.gather(cx)?;
                if self.wire.is_empty() {
                    return if self.is_complete() { Poll::Ready(Ok(())) } else { Poll::Pending };
                }
                if ready!(self.poll_write(&connection, cx)).is_err() {
                    return Poll::Ready(Ok(()));
                }
            }
        });
        if let Err(fault) = sent.await {
            connection.close(fault);
        }
    }

    fn write_data(&mut self, data: &[u8]) {
        if self.trailers.is_none() {
            return self.wire.extend_from_slice(data);
        }
        let _ = write!(self.wire, "{:x}\r\n", data.len());
        self.wire.extend_from_slice(data);
        self.wire.extend_from_slice(b"\r\n");
    }

    fn write_end(&mut self, fields: Option<&HeaderMap>) {
        self.has_ended = true;
        let Some(announced) = &self.trailers else { return };
        self.wire.extend_from_slice(b"0\r\n");
        for (name, value) in
            fields.into_iter().flatten().filter(|(name, _)| announced.contains(name))
        {
            write_field(&mut self.wire, name.as_str(), value.as_bytes());
        }
        self.wire.extend_from_slice(b"\r\n");
    }
}

/// Neither a name nor a value can hold the end of a line: their types see to that.
fn write_field(wire: &mut Vec<u8>, name: &str, value: &[u8]) {
    for part in [name.as_bytes(), b": ", value, b"\r\n"] {
        wire.extend_from_slice(part);
    }
}

fn is_framing(name: &HeaderName) -> bool {
    matches!(*name, header::CONTENT_LENGTH | header::TRANSFER_ENCODING)
}

/// Some servers take trailers for headers, so none may stand for one that the head has had.
fn announced(headers: &HeaderMap) -> Vec<HeaderName> {
    let names = list_items(headers.get_all(header::TRAILER)).flat_map(HeaderName::from_bytes);
    names.filter(|name| !is_framing(name) && !headers.contains_key(name)).collect()
}
