//! The slots that this broker has lent and borrowed, and their leases.
//!
//! A loan lasts as long as the lender's reply. A broker that is frozen or cut off closes nothing,
//! so each side also acts on the other's silence. One lease covers all of a borrower's loans and its
//! places in the queue. Nothing here knows of HTTP.

use std::{collections::BTreeMap, pin::pin, sync::Arc};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, oneshot, watch},
    task,
};
use tokio_util::sync::CancellationToken;

use crate::{
    admission::{Applicant, CallerKey, Cap, Leader, Permit, Refusal},
    config::limits,
};

pub(crate) struct Loans {
    cap: Arc<Cap>,
    /// By id, the siblings that have lately asked for a slot or renewed their lease.
    borrowers: Mutex<BTreeMap<u64, Lease>>,
    /// By id, whether a lender is silent. Each loan and each request for one has a receiver.
    lenders: Mutex<BTreeMap<u64, watch::Sender<bool>>>,
    /// Notified when either of those gains one.
    pub(super) has_new_sibling: Notify,
}

#[derive(Default)]
struct Lease {
    silent_periods: u32,
    lapsed: CancellationToken,
}

/// A slot that has been lent. Dropping it frees the slot.
pub(super) struct Loan {
    _permit: Permit,
    lapsed: CancellationToken,
}

impl Loan {
    /// Returns when the borrower has been silent for too long.
    pub(super) async fn until_lapsed(&self) {
        self.lapsed.cancelled().await;
    }
}

/// While one lives, this broker renews its lease with that lender.
pub(super) struct LenderWatch(watch::Receiver<bool>);

impl Loans {
    pub(super) fn new(cap: Arc<Cap>) -> Self {
        let (borrowers, lenders) = Default::default();
        Self { cap, borrowers, lenders, has_new_sibling: Notify::new() }
    }

    /// Lends a free slot of a shared cap.
    pub(super) fn lend(&self, borrower: Option<u64>) -> Option<Loan> {
        let permit = self.cap.is_shared().then(|| self.cap.try_take())??;
        Some(Loan { _permit: permit, lapsed: self.renew(borrower) })
    }

    /// Lends a slot when the call's turn has come. Returns nothing if this broker does not lead, or
    /// if the lease lapses first.
    pub(super) async fn lend_in_turn(
        &self,
        borrower: Option<u64>,
        applicant: &Applicant,
    ) -> Option<Result<Loan, Refusal>> {
        (self.cap.leader() == Leader::ThisBroker).then_some(())?;
        let lapsed = self.renew(borrower);
        let result = lapsed.run_until_cancelled(self.cap.wait_for_slot(applicant)).await?;
        Some(result.map(|permit| Loan { _permit: permit, lapsed }))
    }

    /// Returns the token that is cancelled when the lease lapses. A borrower of the last release
    /// gives no id and renews nothing, so its lease never does.
    pub(super) fn renew(&self, borrower: Option<u64>) -> CancellationToken {
        let Some(id) = borrower else { return CancellationToken::new() };
        let mut borrowers = self.borrowers.lock();
        let lease = borrowers.entry(id).or_insert_with(|| self.new_sibling());
        lease.silent_periods = 0;
        lease.lapsed.clone()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.borrowers.lock().is_empty() && self.lenders.lock().is_empty()
    }

    /// Call it once in each renewal period.
    pub(super) fn age_leases(&self) {
        self.borrowers.lock().retain(|_, lease| {
            lease.silent_periods += 1;
            if lease.silent_periods > limits::LEASE_PERIODS {
                lease.lapsed.cancel();
            }
            !lease.lapsed.is_cancelled()
        });
    }

    /// Call it before asking that sibling for a slot.
    pub(super) fn watch_lender(&self, id: u64) -> LenderWatch {
        let mut lenders = self.lenders.lock();
        LenderWatch(lenders.entry(id).or_insert_with(|| self.new_sibling()).subscribe())
    }

    fn new_sibling<T: Default>(&self) -> T {
        self.has_new_sibling.notify_one();
        T::default()
    }

    /// The siblings at which this broker holds a slot, or waits for one.
    pub(super) fn lenders(&self) -> Vec<u64> {
        let mut lenders = self.lenders.lock();
        lenders.retain(|_, is_silent| !is_silent.is_closed());
        lenders.keys().copied().collect()
    }

    pub(super) fn set_lender_is_silent(&self, id: u64, is_silent: bool) {
        if let Some(lender) = self.lenders.lock().get(&id) {
            lender.send_if_modified(|old| std::mem::replace(old, is_silent) != is_silent);
        }
    }

    /// The permit for a borrowed slot. `loan` returns if the lender ends the loan or goes, and
    /// dropping it gives the slot back.
    ///
    /// The share of a lender that is gone or silent is handed out again. So the call then counts
    /// against this broker's share, unless the lender answers again with the loan still open.
    pub(super) fn hold(
        &self,
        LenderWatch(mut is_silent): LenderWatch,
        loan: impl Future + 'static,
        caller: CallerKey,
    ) -> Permit {
        let ((permit, mut released), cap) = (oneshot::channel(), self.cap.clone());
        task::spawn_local(async move {
            let mut own_slot = None;
            {
                let mut loan = pin!(loan);
                loop {
                    own_slot = (*is_silent.borrow_and_update())
                        .then(|| own_slot.unwrap_or_else(|| cap.force_take(caller)));
                    tokio::select! {
                        biased;
                        _ = &mut released => return,
                        _ = &mut loan => break,
                        Ok(()) = is_silent.changed() => {}
                    }
                }
            }
            drop(is_silent);
            let _own_slot = own_slot.unwrap_or_else(|| cap.force_take(caller));
            let _ = released.await;
        });
        Permit::Borrowed { _released: permit }
    }
}
