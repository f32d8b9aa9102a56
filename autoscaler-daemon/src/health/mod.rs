//! How an agent is doing, and whether its rollout has to stop. Like `autoscaler`, this is pure: it
//! takes load reports and the time.
//!
//! `monitor` gathers the facts, `calls` holds the results of recent calls, `verdict` names the
//! trouble, and `rollout` compares a new version with the old.

pub(crate) mod calls;
pub(crate) mod monitor;
mod rollout;
pub(crate) mod troubled_peer;
mod verdict;

#[cfg(test)]
mod tests;
