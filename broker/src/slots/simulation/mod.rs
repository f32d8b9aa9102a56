//! Brokers with their real queues, loans and leases, and a daemon's real sharing, on a paused
//! clock. Only the processes and the messages between them are simulated.

mod broker;
mod daemon;
mod faults;
mod process;
mod queueing;
mod world;
