//! gRPC's framing: each message follows a compression flag and a four-byte length.

use bytes::Bytes;

/// The bytes before each message.
pub(crate) const MESSAGE_PREFIX: usize = 5;

/// An uncompressed message with its prefix. It must be shorter than 4 GiB.
pub(crate) fn frame_message(message: &[u8]) -> Bytes {
    [&[0], &(message.len() as u32).to_be_bytes()[..], message].concat().into()
}

/// The length of a message with its prefix.
pub(crate) fn framed_length(&[_, length @ ..]: &[u8; MESSAGE_PREFIX]) -> u64 {
    MESSAGE_PREFIX as u64 + u64::from(u32::from_be_bytes(length))
}

/// Counts the messages of a stream.
#[derive(Default)]
pub(crate) struct MessageScanner {
    prefix_seen: usize,
    /// The length so far while in the prefix; then what is left of the message.
    length: usize,
}

impl MessageScanner {
    /// How many bytes can be fed without passing the end of a message.
    pub(super) fn wanted(&self) -> usize {
        if self.prefix_seen == MESSAGE_PREFIX {
            self.length
        } else {
            MESSAGE_PREFIX - self.prefix_seen
        }
    }

    /// Returns how many messages ended in `bytes`.
    pub(crate) fn feed(&mut self, mut bytes: &[u8]) -> u64 {
        let mut messages = 0;
        while let Some(&byte) = bytes.first() {
            let mut used = 1;
            match self.prefix_seen {
                0 => self.prefix_seen = 1,
                MESSAGE_PREFIX => {
                    used = self.length.min(bytes.len());
                    self.length -= used;
                }
                _ => {
                    self.length = self.length << 8 | usize::from(byte);
                    self.prefix_seen += 1;
                }
            }
            if self.prefix_seen == MESSAGE_PREFIX && self.length == 0 {
                self.prefix_seen = 0;
                messages += 1;
            }
            bytes = &bytes[used..];
        }
        messages
    }
}
