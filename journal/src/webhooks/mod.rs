//! Tells a task's webhooks of an ending that the journal wrote.

mod address;
pub(crate) mod client;
