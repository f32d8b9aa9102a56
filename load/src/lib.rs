//! Pure rules about load, which brokers, the daemon and the autoscaler's simulator share: how it is
//! measured, how one cap is split among replicas, when a call is worth passing on, who may
//! have a context, and which calls go to a version on trial.

pub mod arbiter;
pub mod balance;
pub mod cap_planner;
pub mod context_filter;
pub mod division;
pub mod leader;
pub mod meter;
pub mod share;
pub mod split;
mod survival;
pub mod trial_log;
