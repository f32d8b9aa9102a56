//! Finds a running set, under `up` or on a cluster, and reaches it with the user's own rights.

mod cluster;
mod flags;
mod port_forward;
mod running_set;

pub(crate) use self::{
    cluster::{Cluster, plain},
    flags::Place,
    running_set::{DaemonAccess, RunningSet},
};
