//! gRPC's framing and status. Each message follows a compression flag and a four-byte length.

use std::{sync::LazyLock, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, header};
use prost_reflect::{DescriptorPool, MessageDescriptor};

use crate::headers::GRPC_MEDIA_TYPE;

/// The schemas of A2A 1.0 and 0.3 and of errors' details, as an encoded `FileDescriptorSet`.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/a2a.descriptors"));
/// The bytes before each message.
pub const PREFIX_BYTES: usize = 5;
/// The header that names the coding of the messages that are compressed.
pub const ENCODING: HeaderName = HeaderName::from_static("grpc-encoding");
/// The header that lists the codings which a caller can read.
pub const ACCEPT_ENCODING: HeaderName = HeaderName::from_static("grpc-accept-encoding");
pub(crate) const STATUS: HeaderName = HeaderName::from_static("grpc-status");
const TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");
/// The units of a timeout, from the finest. Its number has at most eight digits.
const TIMEOUT_UNITS: [(char, Duration); 6] = [
    ('n', Duration::from_nanos(1)),
    ('u', Duration::from_micros(1)),
    ('m', Duration::from_millis(1)),
    ('S', Duration::from_secs(1)),
    ('M', Duration::from_secs(60)),
    ('H', Duration::from_secs(3600)),
];
const TIMEOUT_LIMIT: u32 = 100_000_000;

/// They are decoded at their first use, and then kept.
pub(crate) static SCHEMAS: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(DESCRIPTORS).unwrap_or_default());

pub(crate) fn message_type(full_name: &str) -> Option<MessageDescriptor> {
    SCHEMAS.get_message_by_name(full_name)
}

/// How long the caller will wait, if it has said so.
pub fn timeout(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(TIMEOUT)?.to_str().ok()?;
    TIMEOUT_UNITS.iter().find_map(|(letter, unit)| {
        let count: u32 = text.strip_suffix(*letter)?.parse().ok()?;
        (count < TIMEOUT_LIMIT).then(|| *unit * count)
    })
}

/// Takes the time that a request has `spent` waiting off its timeout, if it has one.
pub fn shorten_timeout(headers: &mut HeaderMap, spent: Duration) {
    let Some(left) = timeout(headers).map(|it| it.saturating_sub(spent)) else { return };
    let mut counts =
        TIMEOUT_UNITS.iter().map(|(letter, unit)| (left.as_nanos() / unit.as_nanos(), letter));
    if let Some((count, letter)) = counts.find(|(count, _)| *count < TIMEOUT_LIMIT.into())
        && let Ok(value) = format!("{}{letter}", count.max(1)).try_into()
    {
        headers.insert(TIMEOUT, value);
    }
}

/// Marks a request or a reply as gRPC.
pub fn set_content_type(headers: &mut HeaderMap) {
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(GRPC_MEDIA_TYPE));
}

/// The status code in trailers, or in the head of a reply that has no body. 0 is success.
pub fn status(headers: &HeaderMap) -> Option<i32> {
    const UNKNOWN: i32 = 2;
    let code = headers.get(STATUS)?.to_str().ok();
    Some(code.and_then(|code| code.parse().ok()).unwrap_or(UNKNOWN))
}

/// An uncompressed message with its prefix. It must be shorter than 4 GiB.
pub fn frame(message: &[u8]) -> Bytes {
    [&[0], &(message.len() as u32).to_be_bytes()[..], message].concat().into()
}

/// The length of a message with its prefix.
pub fn framed_length(&[_, length @ ..]: &[u8; PREFIX_BYTES]) -> u64 {
    PREFIX_BYTES as u64 + u64::from(u32::from_be_bytes(length))
}

/// The message that follows the prefix in `framed`. It is empty if that says it is compressed.
pub(crate) fn unframe(framed: &[u8]) -> &[u8] {
    match framed.split_first_chunk::<PREFIX_BYTES>() {
        Some(([0, ..], message)) => message,
        _ => &[],
    }
}

/// Finds where the messages of a stream end.
#[derive(Default)]
pub(crate) struct MessageCounter {
    prefix_seen: usize,
    /// The length so far while in the prefix; then what is left of the message.
    length: usize,
}

impl MessageCounter {
    /// How many bytes can be fed without passing the end of a message.
    pub(crate) fn wanted(&self) -> usize {
        if self.prefix_seen == PREFIX_BYTES { self.length } else { PREFIX_BYTES - self.prefix_seen }
    }

    /// Returns how many messages ended in `bytes`.
    pub(crate) fn feed(&mut self, mut bytes: &[u8]) -> u64 {
        let mut messages = 0;
        while let Some(&byte) = bytes.first() {
            let mut used = 1;
            match self.prefix_seen {
                0 => self.prefix_seen = 1,
                PREFIX_BYTES => {
                    used = self.length.min(bytes.len());
                    self.length -= used;
                }
                _ => {
                    self.length = self.length << 8 | usize::from(byte);
                    self.prefix_seen += 1;
                }
            }
            if self.prefix_seen == PREFIX_BYTES && self.length == 0 {
                self.prefix_seen = 0;
                messages += 1;
            }
            bytes = &bytes[used..];
        }
        messages
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_loses_the_time_spent_and_one_that_cannot_be_read_stays() {
        for (before, after) in [
            ("3S", "2000000u"),
            ("1050m", "50000000n"),
            ("5m", "1n"),
            ("99999999H", "99999998H"),
            ("100000000S", "100000000S"),
            ("soon", "soon"),
        ] {
            let mut headers = HeaderMap::from_iter([(TIMEOUT, HeaderValue::from_static(before))]);
            shorten_timeout(&mut headers, Duration::from_secs(1));
            assert_eq!(headers[TIMEOUT], after);
        }
    }
}
