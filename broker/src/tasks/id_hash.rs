//! How the tables, and the questions between siblings, name a task or a context.

use aws_lc_rs::digest::{SHA256, digest};

/// Eight bytes of an id's hash. Ids of any length take the same room, and none reaches a sibling.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct IdHash(pub(crate) u64);

impl IdHash {
    /// An empty id has none.
    pub(crate) fn of_task(id: &[u8]) -> Option<Self> {
        Self::of(0, id)
    }

    pub(super) fn of_context(id: &[u8]) -> Option<Self> {
        Self::of(1, id)
    }

    /// Replicas of different releases have to agree on this.
    fn of(kind: u64, id: &[u8]) -> Option<Self> {
        let hash = (!id.is_empty()).then(|| digest(&SHA256, id))?;
        Some(Self(u64::from_be_bytes(*hash.as_ref().first_chunk()?) ^ kind))
    }
}
