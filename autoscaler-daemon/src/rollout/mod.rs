//! Judges each new version of an agent beside the old one. Like `autoscaler`, this is pure: it takes
//! load reports and the time.
//!
//! `judge` follows the candidates, and `trial` takes one through its steps. `evidence` has the
//! calls of both versions, which `compare` weighs with the test in `odds`. `activity` knows whether
//! the agent is idle, and `replicas` what each version has.

mod activity;
mod compare;
mod evidence;
pub(crate) mod judge;
mod odds;
mod replicas;
mod trial;

#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
