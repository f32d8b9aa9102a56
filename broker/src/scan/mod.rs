//! Scanners that learn a little from bytes as they pass.
//!
//! They keep no body, take any input, and give the same result however the bytes are split.

mod envelope;
mod events;
mod grpc;
mod ids;
mod json;
mod outcome;
mod protobuf;
mod reply;

pub(crate) use envelope::{Envelope, SharedEnvelope};
pub(crate) use events::EventScanner;
pub(crate) use grpc::{MESSAGE_PREFIX, MessageScanner, frame_message, framed_length};
pub(crate) use ids::{Ids, is_legacy_grpc};
pub(crate) use outcome::{Outcome, OutcomeScanner, Shape, Sighting};
pub(crate) use protobuf::{field, unframe};
pub(crate) use reply::ReplyScanner;

#[cfg(test)]
mod tests;
