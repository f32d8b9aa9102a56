//! How an agent is doing. Like `autoscaler`, this is pure: it
//! takes load reports and the time.
//!
//! `monitor` gathers the facts, `calls` holds the results of recent calls, and `verdict` names the
//! trouble.

pub(crate) mod calls;
pub(crate) mod monitor;
pub(crate) mod troubled_peer;
mod verdict;

#[cfg(test)]
mod tests;
