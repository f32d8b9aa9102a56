//! The broker as a whole: its ports, its threads and its stacks. Only this knows all the parts.

mod activator;
mod activator_stack;
mod admin;
mod checks;
mod run;
mod set_state;
mod signals;
mod stacks;
mod start_error;
mod state;
mod work_state;
mod workers;

pub use self::{activator::run_activator, run::run, start_error::StartError};

#[cfg(test)]
mod back_pressure_tests;
#[cfg(test)]
mod tests;
