//! Opens the store, and reads and writes its rows in transactions.

pub(crate) mod cancels;
pub(crate) mod counters;
pub(crate) mod directory;
pub(crate) mod first_sends;
pub(crate) mod location;
pub(crate) mod schema;
pub(crate) mod session;
pub(crate) mod task_row;
pub(crate) mod tasks;
pub(crate) mod transaction;
pub(crate) mod usage;
