//! From AgentSets to Kubernetes objects.
//!
//! `render`, `status` and `gate` are pure functions, and `control` has the loops around them.
//! `manager` is the process: it runs those loops while it is the leader, and the `webhook` all the
//! time.

mod control;
mod gate;
mod manager;
mod metrics;
mod render;
mod sleep;
mod status;
mod storage;
mod webhook;

pub use self::status::NO_DAEMON;
pub use manager::{Config, StartError, run};
pub use render::{Image, render_deploy, render_set};
