//! What the command line tells the sample agent.

use std::{num::NonZeroU16, path::PathBuf, time::Duration};

use crate::{fault::Fault, listen::Address};

/// What the sample agent is told at its start.
pub struct Settings {
    /// The name in its card, and of its artifact.
    pub name: String,
    /// For the card, JSON-RPC and REST.
    pub http: Address,
    /// For gRPC.
    pub grpc: Address,
    /// How long each task takes.
    pub work_time: Duration,
    /// How many tasks it works on at once, if that is limited.
    pub capacity: Option<NonZeroU16>,
    /// The share of its tasks that fail.
    pub failure_percentage: u8,
    /// How every send fails, if it does.
    pub fault: Option<Fault>,
    /// Lists the peers to which it passes each message.
    pub topology_file: Option<PathBuf>,
}
