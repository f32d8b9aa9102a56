//! Translates a call from its caller's [`Dialect`] into its agent's, and the reply back.
//!
//! Each message is read into one model, that of A2A 1.0 (`model.rs`), and written from there:
//!
//! | Codec | Files |
//! |---|---|
//! | JSON of 1.0, on JSON-RPC and REST | `json.rs` |
//! | JSON of 0.3 | The same, with the renamings in `from_0_3.rs` and `to_0_3.rs` |
//! | Protobuf | `protobuf.rs`, and `protobuf_json.rs` for metadata and data parts |
//! | REST and gRPC of 0.3 | Those for JSON and protobuf, with the renamings in `protobuf_0_3.rs` and `calls_0_3.rs` |
//! | Errors | `call_error.rs`, `grpc_status.rs` and `errors_0_3.rs` |
//!
//! [`Offer`] says which calls are translated, and an [`Exchange`] translates one of them. What a
//! dialect cannot express is refused with the name of its field. The records of tasks instead use
//! `codec.rs`, which has every dialect and writes the nearest thing.
//!
//! The official crates' types do not serve as the model. Those for protobuf bring an async runtime,
//! and all of them drop unknown fields, round large numbers in metadata, and copy each file.

mod call_error;
mod calls_0_3;
pub(crate) mod codec;
mod dialect;
mod errors_0_3;
mod exchange;
mod extended_card;
pub(crate) mod field_error;
pub(crate) mod from_0_3;
mod grpc_status;
mod headers;
pub(crate) mod json;
mod jsonrpc;
pub(crate) mod model;
mod nearest;
mod offer;
mod params;
mod protobuf;
pub(crate) mod protobuf_0_3;
mod protobuf_json;
mod raw_json;
mod reply;
mod request;
mod rest;
pub(crate) mod schema;
pub(crate) mod shallow;
pub(crate) mod to_0_3;
mod wire;

pub(crate) use self::headers::of_request as request_headers;
pub use self::{
    call_error::CallError,
    dialect::{Dialect, Upstream},
    exchange::Exchange,
    offer::Offer,
    request::AgentRequests,
};

#[cfg(test)]
mod tests;
