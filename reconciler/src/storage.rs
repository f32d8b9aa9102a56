//! Decides where a set's journal keeps its records, and how large its volume claim has to be.

use kynomesh_api::Journal;
use serde::{Deserialize, Serialize};

const MIB: u64 = 1 << 20;
/// What a volume needs beyond the records and a quarter more: for the file system, and for the
/// store's write-ahead log.
const SPARE_BYTES: u64 = 256 * MIB;

/// Where the records are. The journal's Deployment has the choice in an annotation, by these names.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub(crate) enum Storage {
    Claim,
    /// For a cluster with no default StorageClass.
    EmptyDir,
    Postgres,
}

impl Storage {
    /// What the spec asks for, or else the earlier choice. With neither, the cluster decides.
    pub(crate) fn chosen(journal: &Journal, recorded: Option<Self>) -> Option<Self> {
        match (&journal.postgres, &journal.storage_class_name) {
            (Some(_), _) => Some(Self::Postgres),
            (None, Some(_)) => Some(Self::Claim),
            (None, None) => recorded.filter(|it| *it != Self::Postgres),
        }
    }
}

/// The size of a claim for a store of `max_bytes`, in whole MiB.
pub(crate) fn claim_size(max_bytes: u64) -> String {
    format!("{}Mi", claim_bytes(max_bytes) / MIB)
}

pub(crate) fn claim_bytes(max_bytes: u64) -> u64 {
    (max_bytes + max_bytes.div_ceil(4) + SPARE_BYTES).next_multiple_of(MIB)
}

/// The journal's bound on a volume of `volume_bytes`. It is lower than `max_bytes` on one that is
/// too small, so that old records go before the volume is full.
pub(crate) fn bytes_that_fit(max_bytes: u64, volume_bytes: u64) -> u64 {
    if volume_bytes >= claim_bytes(max_bytes) {
        return max_bytes;
    }
    let room = volume_bytes.saturating_sub(SPARE_BYTES) / 5 * 4;
    max_bytes.min(room.max(volume_bytes / 2).max(MIB))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Storage::*, *};

    #[test]
    fn only_the_spec_changes_an_earlier_choice() {
        let postgres = json!({"postgres": {"secretName": "db"}, "storageClassName": "fast"});
        for (spec, recorded, expected) in [
            (json!({}), None, None),
            (json!({}), Some(EmptyDir), Some(EmptyDir)),
            (json!({}), Some(Claim), Some(Claim)),
            (json!({}), Some(Postgres), None),
            (json!({"storageClassName": "fast"}), Some(EmptyDir), Some(Claim)),
            (postgres, Some(Claim), Some(Postgres)),
        ] {
            let journal = serde_json::from_value(spec).unwrap();
            assert_eq!(Storage::chosen(&journal, recorded), expected, "{journal:?}");
        }
    }

    #[test]
    fn a_store_always_leaves_room_on_its_volume() {
        assert_eq!(claim_size(1 << 30), "1536Mi");
        for max_bytes in [MIB, 1_000_000_007, 1 << 50] {
            assert_eq!(bytes_that_fit(max_bytes, claim_bytes(max_bytes)), max_bytes);
        }
        for (volume, expected) in [(1536, 1024), (100, 50), (0, 1)] {
            assert_eq!(bytes_that_fit(8 << 30, volume * MIB), expected * MIB);
        }
    }
}
