//! The A2A protocol, versions 1.0 and 0.3, as far as a proxy must know it. Nothing here does I/O.
//!
//! Begin at `operations.rs`: its table says how each operation is written on each binding in each
//! version. [`Routes`] finds the operation of a request, the scanners in [`scan`] read ids and
//! states from bodies, and [`CallInfo`] holds the result. [`translate`] rewrites a whole call for
//! an agent that speaks another binding or version, and [`record`] makes a task of what its agent
//! has said of it.

mod call_info;
mod caller;
pub mod card;
pub mod client;
pub mod compression;
mod error;
mod error_codes;
mod fields;
pub mod framing;
mod get_task;
pub mod grpc;
pub mod headers;
pub mod limits;
pub mod list;
mod operations;
mod path;
mod protobuf;
pub mod record;
mod routes;
pub mod scan;
pub mod strict;
pub mod translate;
pub mod url;

pub use self::{
    call_info::{CallInfo, Endpoint, Ids, ReplyForm},
    caller::{CALLER_HEADER, Caller},
    error::{A2A_DOMAIN, ErrorReply, OWN_DOMAIN},
    get_task::GetTask,
    operations::{Binding, IdsInReply, Operation, Version},
    routes::{CARD_PATHS, RouteMatch, Routes, looks_like_rest},
};
