//! A set's certificates, and mutual TLS with them.

mod certificates;
mod client;
mod server;

pub use self::{
    certificates::*,
    client::{grpc_channel, handshake, root_cause},
    server::{ClientCertificate, serve_http, serve_port},
};
