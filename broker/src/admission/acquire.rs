//! Decides whether a call gets a permit, and from where.

use std::{convert::Infallible, sync::Arc, time::Duration};

use kynomesh_a2a::{CallInfo, Operation};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{
    applicant::{Applicant, CallerKey, Refusal},
    cap::{Cap, Leader, Permit},
};
use crate::config::limits;

/// Between tries for a slot that no queue will offer.
const RETRY_PAUSE: Duration = Duration::from_millis(20);
/// Between tries at a leader that does not answer.
const LEADER_PAUSE: Duration = Duration::from_millis(250);

/// The other replicas, from which a slot of a shared cap can be borrowed.
pub(crate) trait Lender {
    /// A slot that is free now, at any of them.
    async fn borrow(&self) -> Option<Permit>;

    /// What [`Cap::wait_for_slot`] gives at the leader, or nothing if that cannot be asked.
    async fn ask_leader(&self, id: u64, applicant: &Applicant) -> Option<Result<Permit, Refusal>>;
}

/// One worker's access to the cap. A broker that runs alone has no lender.
pub(crate) struct Admission<L> {
    pub(crate) cap: Arc<Cap>,
    lender: Option<L>,
    /// Held by the one waiting call that borrows slots for all of them.
    borrowing: Mutex<()>,
}

impl<L: Lender> Admission<L> {
    pub(crate) fn new(cap: Arc<Cap>, lender: Option<L>) -> Self {
        Self { cap, lender, borrowing: Mutex::default() }
    }

    /// Tries the slot of the call's task, this broker's own slots and then the allowance, which needs no wait.
    pub(crate) fn try_acquire(&self, call: &CallInfo, caller: CallerKey) -> Option<Permit> {
        if self.cap.counts_tasks()
            && is_about_a_task(call)
            && let Some(permit) = self.cap.try_share_with_task(call)
        {
            return Some(permit);
        }
        let must_ask_leader =
            caller != CallerKey::NOBODY && matches!(self.cap.leader(), Leader::Sibling(_));
        let own = if must_ask_leader { None } else { self.cap.try_take_for(caller).ok() };
        own.or_else(|| self.frees_a_slot(call).then(|| self.cap.try_take_from_allowance())?)
    }

    /// Tries those, and then the siblings' slots and the queue.
    pub(crate) async fn acquire(
        &self,
        call: &CallInfo,
        applicant: &Applicant,
    ) -> Result<Permit, Refusal> {
        match self.try_acquire(call, applicant.caller) {
            Some(permit) => Ok(permit),
            None if self.may_wait(call) => self.wait(applicant).await,
            None => self.acquire_soon(&Applicant { until: applicant.since, ..*applicant }).await,
        }
    }

    /// Whether the call joins the queue if it finds no slot. A cancellation never does.
    pub(crate) fn may_wait(&self, call: &CallInfo) -> bool {
        let is_cancel = call.operation() == Operation::CancelTask && !call.is_provisional;
        self.cap.rules().has_queue() && !is_cancel
    }

    /// With no queue, only slots that move between brokers are waited for. Those arrive within a
    /// report or two.
    async fn acquire_soon(&self, applicant: &Applicant) -> Result<Permit, Refusal> {
        let deadline = Instant::now() + limits::SLOT_TRANSIT_TIME;
        loop {
            // Read first, so that a last try follows their arrival.
            let may_come = self.cap.has_slots_in_transit() && Instant::now() < deadline;
            let (mut answer, mut is_leader_silent) = (None, false);
            if let Some((lender, id)) = self.leading_sibling() {
                let asking = timeout(limits::LEADER_TIME, lender.ask_leader(id, applicant));
                answer = asking.await.ok().flatten();
                is_leader_silent = answer.is_none() && Instant::now() < deadline;
            } else if let Some(lender) = self.lender_of_free_slots() {
                answer = lender.borrow().await.map(Ok);
            }
            // One of our own may have come free during the search.
            match answer.unwrap_or_else(|| self.cap.try_take_for(applicant.caller)) {
                Err(Refusal::CapReached) if may_come || is_leader_silent => {
                    sleep(RETRY_PAUSE).await
                }
                result => return result,
            }
        }
    }

    /// The call waits in one queue at a time, and moves when the leader changes.
    async fn wait(&self, applicant: &Applicant) -> Result<Permit, Refusal> {
        let mut leader = self.cap.leader.subscribe();
        // A slot that lies free at a sibling is no reason to have a queue.
        if let Some(lender) = self.lender_of_free_slots().filter(|_| self.cap.queue_length() == 0)
            && self.cap.leader() == Leader::Nobody
            && let Some(permit) = lender.borrow().await
        {
            return Ok(permit);
        }
        loop {
            tokio::select! {
                biased;
                result = self.wait_under_present_leader(applicant) => return result,
                _ = leader.changed() => {}
            }
        }
    }

    async fn wait_under_present_leader(&self, applicant: &Applicant) -> Result<Permit, Refusal> {
        while let Some((lender, id)) = self.leading_sibling() {
            let deadline = applicant.until + limits::LEADER_TIME;
            if let Ok(Some(result)) = timeout_at(deadline, lender.ask_leader(id, applicant)).await {
                return result;
            }
            if let Ok(result) = timeout(LEADER_PAUSE, self.wait_here(applicant)).await {
                return result;
            }
        }
        self.wait_here(applicant).await
    }

    async fn wait_here(&self, applicant: &Applicant) -> Result<Permit, Refusal> {
        tokio::select! {
            biased;
            result = self.cap.wait_for_slot(applicant) => result,
            never = self.borrow_for_the_queue() => match never {},
        }
    }

    /// Until the daemon has named a leader, or while it is down, siblings' slots are polled for.
    async fn borrow_for_the_queue(&self) -> Infallible {
        let _borrowing = self.borrowing.lock().await;
        loop {
            let Some(lender) = self.lender_of_free_slots() else {
                sleep(LEADER_PAUSE).await;
                continue;
            };
            if self.cap.queue_length() > 0
                && let Some(permit) = lender.borrow().await
            {
                self.cap.give_to_next(permit);
            } else {
                sleep(RETRY_PAUSE).await;
            }
        }
    }

    fn leading_sibling(&self) -> Option<(&L, u64)> {
        let Leader::Sibling(id) = self.cap.leader() else { return None };
        Some((self.lender.as_ref()?, id))
    }

    /// A leader has no need to borrow. Nor may any broker if callers are limited, since a slot
    /// that is borrowed in this way counts against no caller.
    fn lender_of_free_slots(&self) -> Option<&L> {
        let may_borrow = self.cap.is_shared()
            && self.cap.leader() != Leader::ThisBroker
            && self.cap.rules().per_caller == 0;
        self.lender.as_ref().filter(|_| may_borrow)
    }

    /// Cancelling frees a slot, so it has to work when none is free. When tasks keep their slots,
    /// the same goes for reading a task, which is how its end becomes known.
    fn frees_a_slot(&self, call: &CallInfo) -> bool {
        match call.operation() {
            // The rest of the body could name a second method, which the agent might obey.
            _ if call.is_provisional => false,
            Operation::CancelTask => true,
            Operation::GetTask | Operation::ListTasks => self.cap.counts_tasks(),
            _ => false,
        }
    }
}

/// Whether it names a task, and surely starts no work.
fn is_about_a_task(call: &CallInfo) -> bool {
    let is_known = !call.is_provisional && call.operation() != Operation::Unknown;
    is_known && !call.is_send() && !call.ids.task.is_empty()
}

#[cfg(test)]
mod tests;
