//! What makes an agent's replicas behave as one. A broker that runs alone uses none of it.
//!
//! The daemon tells each broker of its siblings, the agent's other brokers, and of its share of the
//! cap. All else passes between the brokers, so it goes on while the daemon is down.

mod ask_siblings;
mod balancer;
mod borrow_slot;
mod claims;
mod daemon_connection;
mod daemon_link;
mod directory;
mod early_askers;
mod failure_backoff;
mod id_hash;
mod list_tasks;
mod owner_finder;
mod owner_search;
mod protocol;
mod replica;
mod restore_tasks;
mod retirement;
mod saved_cap;
mod share_interfaces;
mod sibling_client;
mod siblings;
mod slot_waiter;
mod task_poller;
mod task_table;
mod task_tracker;
mod work_meter;

pub(crate) use self::{
    balancer::Balancer,
    borrow_slot::{SlotBorrower, lend_slot, lend_slot_in_turn},
    daemon_connection::connect_to_daemon,
    daemon_link::DaemonLink,
    id_hash::IdHash,
    list_tasks::list_on_all_replicas,
    owner_finder::{IfUnknown, OwnerFinder, Placement},
    protocol::{LOAD, MAX_IDS, Question, UNSENT, Waited},
    replica::Replica,
    restore_tasks::restore_tasks,
    retirement::{announce_leaving, retire},
    saved_cap::SavedCap,
    share_interfaces::share_interfaces,
    sibling_client::{FromSibling, SiblingClient},
    siblings::Siblings,
    slot_waiter::{SlotWaiter, WaitEnd},
    task_poller::TaskPoller,
    task_table::TaskTable,
    task_tracker::TaskTracker,
};
