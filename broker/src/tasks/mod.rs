//! All that a broker knows about its agent's tasks and contexts.
//!
//! There are two tables. [`TaskTable`] says, in a set, which ids this replica has and how they
//! stand; its hashes are shared with siblings. [`TaskCallers`] says, when tasks are private, whose
//! each id is; it is saved, under a secret hash.

mod caller_table;
mod callers_file;
mod context_promise;
mod id_hash;
mod idle_contexts;
mod recall_owners;
mod replica_tasks;
mod restore_tasks;
mod task_callers;
mod task_poller;
mod task_table;
mod task_tracker;
mod trial;

pub(crate) use self::{
    context_promise::ContextPromise,
    id_hash::IdHash,
    recall_owners::recall_owners,
    replica_tasks::ReplicaTasks,
    restore_tasks::restore_tasks,
    task_callers::{IdKind, TaskCallers},
    task_poller::TaskPoller,
    task_table::TaskTable,
    task_tracker::{TaskTracker, is_unnamed_send},
    trial::{Side, Trial},
};
