//! Scanners that learn a little from bytes as they pass.
//!
//! They keep no body, take any input, and give the same result however the bytes are split.

mod envelope;
mod events;
mod grpc;
mod json;
mod outcome;

pub(crate) use envelope::{Envelope, SharedEnvelope};
pub(crate) use events::EventScanner;
pub(crate) use grpc::{MESSAGE_PREFIX, MessageScanner, frame_message};
pub(crate) use outcome::{Outcome, OutcomeScanner};

#[cfg(test)]
mod tests;
