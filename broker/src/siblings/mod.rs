//! In a set: the agent's other brokers, and what this one says to them.
//!
//! The daemon lists them. All else passes between the brokers, so it goes on while the daemon is down.

mod list_tasks;
mod member;
mod protocol;
mod share_interfaces;
mod sibling_client;
mod sibling_list;

pub(crate) use self::{
    list_tasks::list_on_all_replicas,
    member::{LastPlan, Member},
    protocol::{
        Answer, Answers, Borrower, Counted, LOAD, MAX_IDS, NoRoomFor, Question, UNSENT, Waited,
        read_ids, read_refusal, read_standing, take_trust, write_ids, write_refusal,
        write_standing, write_trust,
    },
    share_interfaces::share_interfaces,
    sibling_client::{FromSibling, SiblingClient, answers_within},
    sibling_list::{Contact, Sibling, Siblings, from_random_start},
};
