//! Whole sets, and the commands around them.

mod affinity;
mod autoscaling;
mod balance;
mod cap;
mod codings;
mod daemon;
mod files;
mod idle_contexts;
mod large_bodies;
mod leases;
mod lists;
mod owners;
mod queue;
mod resources;
mod restarts;
mod retirement;
mod siblings;
mod sick_replicas;
mod sleep;
mod slots;
mod translation;
mod up;
mod up_journal;
mod values;
mod verdicts;
mod watch;
