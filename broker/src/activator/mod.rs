//! The state of the activator. It stands in for the agents of a set that sleep, holds their
//! calls, has the daemon wake them, and then sends each call on.

mod daemon_link;
mod held_calls;
mod sleeper;

pub(crate) use self::{daemon_link::report_held_calls, sleeper::Sleeper};
