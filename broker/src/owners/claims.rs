//! The contexts that this broker is about to take, while it asks its siblings about them.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::tasks::IdHash;

/// With the number of calls that claim each.
#[derive(Default)]
pub(crate) struct Claims(Mutex<HashMap<IdHash, usize>>);

/// Dropping it withdraws one call's claim.
pub(super) struct Claim<'a>(&'a Claims, IdHash);

impl Claims {
    pub(super) fn begin(&self, context: IdHash) -> Claim<'_> {
        *self.0.lock().entry(context).or_default() += 1;
        Claim(self, context)
    }

    pub(crate) fn count(&self) -> u32 {
        self.0.lock().len() as u32
    }

    pub(super) fn ids(&self) -> Vec<u64> {
        self.0.lock().keys().map(|id| id.0).collect()
    }

    pub(super) fn has(&self, context: IdHash) -> bool {
        self.0.lock().contains_key(&context)
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let mut claims = self.0.0.lock();
        if let Some(calls @ 2..) = claims.remove(&self.1) {
            claims.insert(self.1, calls - 1);
        }
    }
}
