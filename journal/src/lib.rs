//! An AgentSet's record of its tasks, which outlives the replicas that ran them.
//!
//! Each folder uses only those before it: `sql` speaks to SQLite and PostgreSQL, `task` decides
//! what a change does, `store` runs transactions, `operations` does the work of each call,
//! `webhooks` delivers endings, and `serving` answers gRPC.

mod error;
mod keys;
mod operations;
mod serving;
mod settings;
mod sql;
mod store;
mod task;
mod webhooks;

pub use error::StartError;
pub use serving::start::{Config, Storage, embed, run, serve};
pub use settings::{MAX_MESSAGE_BYTES, Settings, parse_range, parse_retention, parse_size};
pub use store::directory::back_up;
