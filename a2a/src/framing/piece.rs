//! What a reply is cut into, and why it may have no more.

use bytes::Bytes;
use http::StatusCode;

/// What a reply has next.
#[derive(Debug, PartialEq)]
pub enum Piece {
    /// A whole body, the data of an event, or a gRPC message without its prefix.
    Message(Bytes),
    /// A comment or a ping in a stream of events, which shows that the agent is still there.
    KeepAlive,
}

/// Why a reply has no further piece.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SplitError {
    /// The agent has answered with an error: this status and this body, or an event named `error`.
    #[error("the agent answered with an error")]
    Failed(StatusCode, Bytes),
    /// A message is over this limit, in bytes.
    #[error("it is over {} MiB", .0 >> 20)]
    TooLarge(usize),
    /// The body or a message cannot be unpacked.
    #[error("it is compressed, and is damaged or too large")]
    CannotUnpack,
}
