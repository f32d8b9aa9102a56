//! Gets a call a slot: by a wait, by a loan from a sibling, or at a replica that is less busy.

mod advertised_load;
mod balancer;
mod borrow_slot;
mod leases;
mod lend_slot;
mod loans;
mod rate_limiter;
mod renewals;
mod saved_cap;
#[cfg(test)]
mod simulation;
mod slot_waiter;

pub(crate) use self::{
    advertised_load::AdvertisedLoad,
    balancer::Balancer,
    borrow_slot::SlotBorrower,
    leases::Leases,
    lend_slot::{lend_slot, lend_slot_in_turn, renew_lease},
    rate_limiter::RateLimiter,
    renewals::renew_leases,
    saved_cap::SavedCap,
    slot_waiter::{SlotWaiter, WaitEnd},
};
