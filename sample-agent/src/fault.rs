//! Ways to fail every send while the card and the health checks stay good, as a bad version may.

use std::future;

use a2a::{A2AError, methods};

/// How every send fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Fault {
    /// HTTP 500, or INTERNAL on gRPC
    ServerError,
    /// An internal error after a stream's first event, or in place of a reply that is no stream
    StreamError,
    /// -32601 on JSON-RPC, HTTP 501 on REST, and UNIMPLEMENTED on gRPC
    UnknownMethod,
    /// No answer at all
    Hang,
}

impl Fault {
    pub(crate) const MESSAGE: &str = "it fails because of --fault";

    /// The error that a send ends in, if it ever ends.
    pub(crate) async fn error(self) -> A2AError {
        match self {
            Self::ServerError | Self::StreamError => A2AError::internal(Self::MESSAGE),
            Self::UnknownMethod => A2AError::method_not_found(methods::SEND_MESSAGE),
            Self::Hang => future::pending().await,
        }
    }
}
