//! Tests of the whole binary. They share one executable, since each more costs a link.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "all of it is a test")]

mod broker;
mod call;
mod call_habits;
mod callers;
#[path = "../compatibility/mod.rs"]
mod compatibility;
mod controller;
mod credentials;
mod grpc_compression;
mod journal;
mod logs;
mod sample_agent;
mod set;
mod support;
