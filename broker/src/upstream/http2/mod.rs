//! An HTTP/2 client on the h2 crate, for gRPC to the agent and for any call to a sibling.
//!
//! hyper's client, which is built on the same crate, passes each call through a channel and a task.

mod client;
mod connection;
mod exchange;

pub(crate) use self::client::Http2Client;
