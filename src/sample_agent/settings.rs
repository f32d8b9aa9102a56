//! What the command line tells the sample agent.

use std::{num::NonZeroU16, path::PathBuf, time::Duration};

use super::listen::Address;

pub(crate) struct Settings {
    pub(crate) name: String,
    pub(crate) http: Address,
    pub(crate) grpc: Address,
    pub(crate) work_time: Duration,
    pub(crate) capacity: Option<NonZeroU16>,
    pub(crate) failure_percentage: u8,
    pub(crate) topology_file: Option<PathBuf>,
}
