//! The three bindings. The SDK serves each one, behind a layer that corrects it where it departs
//! from the specification.

mod body;
mod checks;
pub(super) mod grpc;
pub(super) mod jsonrpc;
pub(super) mod rest;
mod version;
