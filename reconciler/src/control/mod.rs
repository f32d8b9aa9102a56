//! The controller's I/O: it watches the cluster, applies what `render` makes, and writes statuses.

mod apply;
mod cache;
mod cached_object;
mod certificates;
mod context;
mod credential_checks;
mod daemon;
mod deploy;
mod gate;
mod journal;
mod journal_store;
mod label_index;
mod loops;
mod outcome;
mod pods;
mod removal;
mod set;
mod sleep;
mod status_writer;

pub(crate) use self::context::Context;
