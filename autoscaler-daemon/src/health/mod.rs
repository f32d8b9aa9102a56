//! How an agent is doing. Like `autoscaler`, this is pure: it
//! takes load reports and the time.
//!
//! `monitor` gathers the facts, `calls` holds the results of recent calls, and `verdict` names the
//! trouble.
//!
//! `service` watches the other ways in which callers go unserved, with the counts in `service_log`
//! and the rules in `unserved` and `overdue`. `troubled_peer` traces trouble from one agent to another.

pub(crate) mod calls;
pub(crate) mod loops;
pub(crate) mod monitor;
mod overdue;
pub(crate) mod service;
pub(crate) mod service_log;
pub(crate) mod troubled_peer;
mod unserved;
mod verdict;

#[cfg(test)]
mod service_tests;
#[cfg(test)]
mod tests;
