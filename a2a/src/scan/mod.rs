//! Scanners that learn a little from bytes as they pass.
//!
//! They keep no body, take any input, and give the same result however the bytes are split.

mod events;
mod json;
mod outcome;
mod reply;
mod request;

pub use self::{
    outcome::{Outcome, ReplySummary},
    reply::ReplyScanner,
    request::{RequestScanner, describe_call},
};

#[cfg(test)]
mod tests;
