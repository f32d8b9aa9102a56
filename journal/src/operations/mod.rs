//! The work of each call and of housekeeping, written once for both stores.

pub(crate) mod cancel;
pub(crate) mod deduplicate;
pub(crate) mod deliveries;
pub(crate) mod erase;
mod eviction;
mod fair_share;
pub(crate) mod housekeeping;
pub(crate) mod inspect;
pub(crate) mod list;
pub(crate) mod owners;
pub(crate) mod read;
pub(crate) mod replicas;
pub(crate) mod search;
pub(crate) mod status;
mod telling_headers;
pub(crate) mod write;
