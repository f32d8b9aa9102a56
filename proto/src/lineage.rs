//! What a send's lineage says of it.

use crate::journal::Lineage;

impl Lineage {
    /// The id of the request, which is that of its first send.
    pub fn request(&self) -> Option<u64> {
        self.sends.first().copied()
    }

    /// The id of the send itself.
    pub fn own(&self) -> Option<u64> {
        self.sends.last().copied()
    }

    /// The sends that have led to it, the nearest last.
    pub fn ancestors(&self) -> &[u64] {
        self.sends.split_last().map_or(&[], |(_, ancestors)| ancestors)
    }

    /// Those that are not inferred.
    pub fn certain_ancestors(&self) -> &[u64] {
        self.ancestors().get(self.certain_from as usize..).unwrap_or_default()
    }
}
