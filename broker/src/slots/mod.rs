//! Gets a call a slot: by a wait, by a loan from a sibling, or at a replica that is less busy.

mod advertised_load;
mod balancer;
mod borrow_slot;
mod saved_cap;
mod slot_waiter;

pub(crate) use self::{
    advertised_load::AdvertisedLoad,
    balancer::Balancer,
    borrow_slot::{SlotBorrower, lend_slot, lend_slot_in_turn},
    saved_cap::SavedCap,
    slot_waiter::{SlotWaiter, WaitEnd},
};
