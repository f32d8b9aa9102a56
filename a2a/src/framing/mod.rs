//! Takes messages out of a body: out of gRPC's frames, and out of server-sent events.

mod events;
mod grpc;
mod piece;
mod splitter;

pub use self::{
    grpc::{only_message, unpack_message},
    piece::{Piece, SplitError},
    splitter::ReplySplitter,
};

#[cfg(test)]
mod tests;
