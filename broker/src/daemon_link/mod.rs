//! In a set: the reports to the daemon, the plans that come back, and the replica's retirement.

mod daemon_connection;
mod reporter;
mod retirement;

pub(crate) use self::{
    daemon_connection::daemon_channel, reporter::Reporter, retirement::Retirement,
};
