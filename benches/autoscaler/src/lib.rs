//! A simulated agent under a trace of calls, scaled by the production autoscaler or by a baseline.
//! `docs/autoscaling.md` has the model and the results.

mod balance;
pub mod chart;
pub mod families;
mod fleet;
mod policy;
mod queue;
mod replica;
pub mod scenarios;
mod simulate;
pub mod team;
pub mod trace;

pub use policy::{Knative, Paced, Policy, Production};
pub use simulate::{Environment, Outcome, Sample, simulate};
