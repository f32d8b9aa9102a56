//! In a set: how much work this replica's agent has, and whether its sends fail.

mod failure_backoff;
mod work_meter;

pub(crate) use self::{
    failure_backoff::FailureBackoff,
    work_meter::{WorkMeter, WorkTimer},
};
