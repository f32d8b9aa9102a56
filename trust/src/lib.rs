//! A set's certificates, and mutual TLS with them.

mod certificates;
mod server;

pub use self::{
    certificates::*,
    server::{ClientCertificate, serve_http, serve_port},
};
