//! Whole sets, and the commands around them.

mod autoscaling;
mod daemon;
mod files;
mod up;
