//! Reads a whole request so that no agent can find an id in it which the proxy has not.
//!
//! The scanners in `scan` make a good guess, which is enough for routing. To keep a caller from
//! another's task, a guess is not enough. Agents differ on repeated keys, on how names are spelt,
//! and on whether the path or the body wins. So here every spelling in every place counts, all of
//! them have to agree, and whatever cannot be read in only one way is refused.

mod ambiguity;
mod call;
mod context_id;
mod grpc;
mod json;
mod named_ids;

pub use self::{ambiguity::Ambiguity, call::read_call, context_id::normalize_context_id};

#[cfg(test)]
mod tests;
