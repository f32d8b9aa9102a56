//! From AgentSets to Kubernetes objects.
//!
//! `render` and `status` are pure functions. `control` is the loop that applies the one and
//! reports the other.

mod control;
mod render;
mod status;

pub use control::{Config, StartError, run};
pub use render::{Image, render_deploy, render_set};
