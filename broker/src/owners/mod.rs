//! In a set: finds a task's or a context's **owner**, which is the replica that has it.

mod ask_siblings;
mod claims;
mod directory;
mod early_askers;
mod owner_finder;
mod owner_search;
mod search_round;
mod search_state;

pub(crate) use self::{
    claims::Claims,
    owner_finder::{IfUnknown, OwnerFinder, Placement},
    search_state::SearchState,
};
