//! Reads a reply from bytes as they come: its head, and its body by RFC 9112, section 6.3.

use std::{
    io,
    mem::{self, MaybeUninit},
};

use bytes::{Buf, Bytes, BytesMut};
use http::{
    HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, header, response::Parts,
};
use http_body::Frame;
use httparse::{EMPTY_HEADER, Header, ParserConfig, Status};
use kynomesh_a2a::headers::list_items;

use crate::config::limits::{HEAD_BYTES, HEAD_FIELDS};

#[derive(Default)]
pub(super) struct Decoder {
    unread: Bytes,
    has_closed: bool,
    next: Next,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Next {
    #[default]
    Head,
    /// So many bytes are left of the body.
    Bytes(u64),
    UntilClose,
    ChunkSize,
    /// So many bytes are left of a chunk, before the end of its line.
    Chunk(u64),
    Trailers,
}

pub(super) enum Decoded {
    Frame(Frame<Bytes>),
    NeedsMore,
    End,
}

impl Decoder {
    /// Empty bytes mean that the connection has closed.
    pub(super) fn feed(&mut self, bytes: Bytes) {
        self.has_closed = bytes.is_empty();
        self.unread = match mem::take(&mut self.unread) {
            earlier if earlier.is_empty() => bytes,
            earlier => {
                let mut joined = BytesMut::from(earlier);
                joined.extend_from_slice(&bytes);
                joined.freeze()
            }
        };
    }

    /// The final head once it is whole, and whether the connection outlasts this reply.
    pub(super) fn head(&mut self, method: &Method) -> io::Result<Option<(Parts, bool)>> {
        while !self.unread.is_empty() {
            let mut fields = [const { MaybeUninit::uninit() }; HEAD_FIELDS];
            let mut parsed = httparse::Response::new(&mut []);
            // A proxy has to remove such spaces, and not fail (RFC 9112, section 5.1).
            let status = ParserConfig::default()
                .allow_spaces_after_header_name_in_responses(true)
                .parse_response_with_uninit_headers(&mut parsed, self.start(), &mut fields);
            let Status::Complete(length) = status.map_err(invalid)? else { break };
            let (mut head, ()) = Response::new(()).into_parts();
            head.status = StatusCode::from_u16(parsed.code.unwrap_or_default()).map_err(invalid)?;
            head.headers = self.header_map(parsed.headers)?;
            let is_http_1_0 = parsed.version == Some(0);
            if is_http_1_0 && head.headers.contains_key(header::TRANSFER_ENCODING) {
                return Err(invalid("HTTP/1.0 has no transfer coding"));
            }
            let is_kept = !is_http_1_0
                && !list_items(head.headers.get_all(header::CONNECTION)).any(|it| is(it, "close"));
            self.unread.advance(length);
            if !head.status.is_informational() || head.status == StatusCode::SWITCHING_PROTOCOLS {
                self.next = framing(method, &mut head)?;
                return Ok(Some((head, is_kept && self.next != Next::UntilClose)));
            }
        }
        self.needs_more().map(|_| None)
    }

    pub(super) fn body(&mut self) -> io::Result<Decoded> {
        loop {
            self.next = match self.next {
                Next::Bytes(0) => return Ok(Decoded::End),
                Next::UntilClose if self.has_closed => Next::Bytes(0),
                _ if self.unread.is_empty() => break,
                Next::UntilClose => return Ok(Decoded::Frame(Frame::data(self.take_rest()))),
                Next::Chunk(0) if self.unread.len() < 2 => break,
                Next::Chunk(0) if self.unread.get_u16().to_be_bytes() == *b"\r\n" => {
                    Next::ChunkSize
                }
                Next::Bytes(ref mut left) | Next::Chunk(ref mut left @ 1..) => {
                    let data = self.unread.split_to((*left).min(self.unread.len() as u64) as usize);
                    *left -= data.len() as u64;
                    return Ok(Decoded::Frame(Frame::data(data)));
                }
                Next::ChunkSize if self.unread[0].is_ascii_hexdigit() => {
                    let parsed = httparse::parse_chunk_size(self.start()).map_err(invalid)?;
                    let Status::Complete((length, size)) = parsed else { break };
                    self.unread.advance(length);
                    if size == 0 { Next::Trailers } else { Next::Chunk(size) }
                }
                Next::Trailers => {
                    let mut fields = [EMPTY_HEADER; HEAD_FIELDS];
                    let parsed =
                        httparse::parse_headers(self.start(), &mut fields).map_err(invalid)?;
                    let Status::Complete((length, fields)) = parsed else { break };
                    let trailers = self.header_map(fields)?;
                    self.unread.advance(length);
                    self.next = Next::Bytes(0);
                    return Ok(if trailers.is_empty() {
                        Decoded::End
                    } else {
                        Decoded::Frame(Frame::trailers(trailers))
                    });
                }
                _ => return Err(invalid("a chunk is malformed")),
            };
        }
        // Even when it is empty it keeps the last read in memory, and a stream may now wait long.
        if self.unread.is_empty() {
            self.unread = Bytes::new();
        }
        self.needs_more()
    }

    pub(super) fn length_left(&self) -> Option<u64> {
        if let Next::Bytes(left) = self.next { Some(left) } else { None }
    }

    /// Whether the reply has ended, and nothing has come after it.
    pub(super) fn has_ended_cleanly(&self) -> bool {
        self.next == Next::Bytes(0) && self.unread.is_empty()
    }

    pub(super) fn take_rest(&mut self) -> Bytes {
        mem::take(&mut self.unread)
    }

    /// As much as a head, a chunk's size or the trailers may take.
    fn start(&self) -> &[u8] {
        &self.unread[..self.unread.len().min(HEAD_BYTES)]
    }

    fn needs_more(&mut self) -> io::Result<Decoded> {
        match self.unread.len() {
            HEAD_BYTES.. => return Err(invalid("a head is too large")),
            _ if self.has_closed => return Err(io::ErrorKind::UnexpectedEof.into()),
            // An empty slice would still keep its whole buffer alive.
            0 => self.unread = Bytes::new(),
            _ => {}
        }
        Ok(Decoded::NeedsMore)
    }

    fn header_map(&self, fields: &[Header]) -> io::Result<HeaderMap> {
        let mut headers = HeaderMap::with_capacity(fields.len());
        for Header { name, value } in fields {
            let name = HeaderName::from_bytes(name.as_bytes()).map_err(invalid)?;
            headers.append(
                name,
                HeaderValue::from_maybe_shared(self.unread.slice_ref(value)).map_err(invalid)?,
            );
        }
        Ok(headers)
    }
}

/// Finds out how the body ends. It leaves `Content-Length` as one number, or removes it.
fn framing(method: &Method, head: &mut Parts) -> io::Result<Next> {
    if method == Method::HEAD || matches!(head.status.as_u16(), 101 | 204 | 304) {
        return Ok(Next::Bytes(0));
    }
    if is_chunked(&head.headers)? {
        head.headers.remove(header::CONTENT_LENGTH);
        return Ok(Next::ChunkSize);
    }
    let Some(length) = content_length(&head.headers)? else { return Ok(Next::UntilClose) };
    if list_items(head.headers.get_all(header::CONTENT_LENGTH)).nth(1).is_some() {
        head.headers.insert(header::CONTENT_LENGTH, HeaderValue::from(length));
    }
    Ok(Next::Bytes(length))
}

/// Any other coding is an error: the broker has asked for none, and the caller would not be told.
fn is_chunked(headers: &HeaderMap) -> io::Result<bool> {
    let mut codings =
        list_items(headers.get_all(header::TRANSFER_ENCODING)).filter(|it| !it.is_empty());
    match (codings.next(), codings.next()) {
        (None, _) => Ok(false),
        (Some(only), None) if is(only, "chunked") => Ok(true),
        _ => Err(invalid("its transfer coding is not chunked")),
    }
}

/// A length may be repeated, if it is the same each time.
fn content_length(headers: &HeaderMap) -> io::Result<Option<u64>> {
    let number =
        |digits: &[u8]| str::from_utf8(digits).ok().filter(|it| !it.starts_with('+'))?.parse().ok();
    let mut lengths = list_items(headers.get_all(header::CONTENT_LENGTH)).map(number);
    match lengths.next() {
        None => Ok(None),
        Some(first @ Some(_)) if lengths.all(|other| other == first) => Ok(first),
        Some(_) => Err(invalid("its length is not one number")),
    }
}

fn is(item: &[u8], word: &str) -> bool {
    item.eq_ignore_ascii_case(word.as_bytes())
}

fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The status, the body, any trailers, and whether the connection can be used again.
    fn read(method: &Method, bytes: &str, piece: usize) -> io::Result<String> {
        let (mut decoder, mut pieces) = (Decoder::default(), bytes.as_bytes().chunks(piece));
        let mut next = || Bytes::copy_from_slice(pieces.next().unwrap_or_default());
        let (head, is_kept) = loop {
            match decoder.head(method)? {
                Some(head) => break head,
                None => decoder.feed(next()),
            }
        };
        let mut read = format!("{} ", head.status.as_u16());
        loop {
            match decoder.body()? {
                Decoded::Frame(frame) => match frame.into_data() {
                    Ok(data) => read += str::from_utf8(&data).unwrap(),
                    Err(frame) => read += &format!("{:?}", frame.trailers_ref().unwrap()),
                },
                Decoded::NeedsMore => decoder.feed(next()),
                Decoded::End => break,
            }
        }
        Ok(read
            + if is_kept && decoder.has_ended_cleanly() && next().is_empty() {
                " kept"
            } else {
                ""
            })
    }

    #[test]
    fn each_framing_gives_the_same_in_pieces_of_any_size() {
        let chunked = "HTTP/1.1 200 OK|Transfer-Encoding: Chunked|content-length: 1||";
        for (method, reply, expected) in [
            (Method::GET, "HTTP/1.1 200 OK|content-length: 2||ab", Some("200 ab kept")),
            (
                Method::GET,
                "HTTP/1.1 200|content-length: 2, 2|content-length: 2||ab",
                Some("200 ab kept"),
            ),
            (Method::GET, "HTTP/1.1 200 OK|content-length: 1||ab", Some("200 a")),
            (
                Method::GET,
                "HTTP/1.1 200 OK|content-length: 2|connection: x, Close||ab",
                Some("200 ab"),
            ),
            (Method::GET, "HTTP/1.0 200 OK|content-length: 2||ab", Some("200 ab")),
            (Method::GET, "HTTP/1.1 200 OK||ab", Some("200 ab")),
            (
                Method::GET,
                "HTTP/1.1 100 Continue||HTTP/1.1 103 Hints|a: b||HTTP/1.1 204 None||",
                Some("204  kept"),
            ),
            (Method::GET, "HTTP/1.1 304 Same|content-length: 2||", Some("304  kept")),
            (Method::HEAD, chunked, Some("200  kept")),
            (
                Method::GET,
                &format!("{chunked}1;a=b|a|A|0123456789|0||"),
                Some("200 a0123456789 kept"),
            ),
            (Method::GET, &format!("{chunked}1|a|0|sum: 1||"), Some(r#"200 a{"sum": "1"} kept"#)),
            (Method::GET, &format!("{chunked}1|a|"), None),
            (Method::GET, &format!("{chunked}1|a|0|"), None),
            (Method::GET, &format!("{chunked}1|abc0||"), None),
            (Method::GET, &format!("{chunked}||"), None),
            (Method::GET, &format!("{chunked}fffffffffffffffff|a"), None),
            (Method::GET, "HTTP/1.1 200 OK|transfer-encoding: gzip, chunked||0||", None),
            (Method::GET, "HTTP/1.1 200 OK|transfer-encoding: gzip||ab", None),
            (Method::GET, "HTTP/1.1 200 OK|content-length: 3||ab", None),
            (Method::GET, "HTTP/1.1 200 OK|content-length: 1|content-length: 2||ab", None),
            (Method::GET, "HTTP/1.1 200 OK|content-length: +2||ab", None),
            (Method::GET, "HTTP/1.1 200 OK|a: b", None),
            (Method::GET, "HTTP/1.1 200 OK|content-length : 2||ab", Some("200 ab kept")),
            (Method::GET, "HTTP/1.1 200 OK|transfer-encoding: , chunked||0||", Some("200  kept")),
            (Method::GET, "HTTP/1.1 200 OK|a: b| folded|content-length: 0||", None),
            (Method::GET, "HTTP/1.0 200 OK|transfer-encoding: chunked||0||", None),
            (Method::GET, "SSH-2.0||", None),
            (Method::GET, "", None),
        ] {
            for piece in 1..=reply.len() + 9 {
                let read = read(&method, &reply.replace('|', "\r\n"), piece);
                assert_eq!(read.ok().as_deref(), expected, "{reply} in pieces of {piece}");
            }
        }
    }

    #[test]
    fn a_repeated_length_is_passed_on_once() {
        let mut decoder = Decoder::default();
        decoder.feed("HTTP/1.1 200 OK\r\ncontent-length: 2, 2\r\ncontent-length: 2\r\n\r\n".into());
        let (head, _) = decoder.head(&Method::GET).unwrap().unwrap();
        assert_eq!(format!("{:?}", head.headers), r#"{"content-length": "2"}"#);
    }

    #[test]
    fn a_head_has_a_limit() {
        let head = |bytes| format!("HTTP/1.1 204 None\r\na: {}\r\n\r\n", "b".repeat(bytes));
        for piece in [9999, usize::MAX] {
            assert!(read(&Method::GET, &head(HEAD_BYTES - 99), piece).is_ok());
            assert!(read(&Method::GET, &head(HEAD_BYTES), piece).is_err());
        }
    }
}
