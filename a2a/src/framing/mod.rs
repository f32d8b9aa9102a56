//! Takes messages out of a body: out of gRPC's frames, and out of server-sent events.

mod grpc;

pub use self::grpc::{only_message, unpack_message};
