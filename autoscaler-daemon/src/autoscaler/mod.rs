//! The daemon's decisions and statistics, as pure functions of load reports and the time.
//!
//! Nothing here does I/O or reads a clock, so tests and the benchmark can simulate hours of traffic.

pub(crate) mod agent;
mod arrivals;
mod backlog;
pub(crate) mod capacity_test;
pub(crate) mod cordon;
mod curve;
pub(crate) mod decide;
pub(crate) mod drift;
mod early_evidence;
mod evidence;
pub(crate) mod forecast;
pub(crate) mod history;
pub(crate) mod knee;
mod learner;
mod life_table;
mod offered_load;
mod peaks;
pub(crate) mod replicas;
pub(crate) mod returns;
mod shedding;
pub(crate) mod sleep;
pub(crate) mod windows;
