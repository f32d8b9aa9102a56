//! Whole sets, and the commands around them.

mod affinity;
mod autoscaling;
mod balance;
mod cap;
mod daemon;
mod files;
mod siblings;
mod up;
