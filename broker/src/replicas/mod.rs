//! What makes an agent's replicas behave as one. A broker that runs alone uses none of it.
//!
//! The daemon tells each broker of its siblings, the agent's other brokers, and of its share of the
//! cap. All else passes between the brokers, so it goes on while the daemon is down.

mod background_tasks;
mod borrow_slot;
mod daemon_link;
mod list_tasks;
mod owners;
mod protocol;
mod recent_map;
mod replica;
mod share_interfaces;
mod sibling_client;
mod siblings;
mod task_poller;
mod task_tracker;
mod work_meter;

pub(crate) use self::{
    background_tasks::BackgroundTasks,
    borrow_slot::{SlotBorrower, lend_slot},
    daemon_link::{DaemonLink, LAST_REPORT_TIME},
    list_tasks::list_on_all_replicas,
    owners::IdHash,
    protocol::{LOAD, Question, UNSENT},
    replica::Replica,
    share_interfaces::share_interfaces,
    sibling_client::{FromSibling, SiblingClient},
    siblings::{Siblings, is_clearly_less},
    task_poller::TaskPoller,
    task_tracker::TaskTracker,
    work_meter::WorkMeter,
};
