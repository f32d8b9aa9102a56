//! Runs a journal: its threads, its gRPC service and its background work.

mod background;
mod operator_service;
mod server;
mod service;
pub(crate) mod start;
mod workers;
