//! The project's two promises, as tests.
//!
//! 1. What the manual of a release shows keeps working in every later release. `records/` lists it, one fact to
//!    a line. A test fails when a fact goes, and passes when one is added.
//! 2. What users have stored opens whole. `samples/` has a file of each stored format.
//!
//! Before a release, `make record` adds what is new to the records. Add samples of new formats
//! by hand. Never remove a line or change a sample to make a test pass.
//!
//! These tests use only the binary and public items.

mod commands;
mod crds;
mod fake_cluster;
mod json;
mod metrics;
mod protobuf;
mod record;
mod routes;
mod stored;
mod variables;
