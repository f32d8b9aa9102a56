use std::{cell::Cell, num::NonZeroU32};

use futures::FutureExt;
use kynomesh_a2a::{Endpoint, Operation::*};
use kynomesh_proto::daemon::{AdmissionRules, plan};

use super::*;

/// A sibling with so many slots to lend.
impl Lender for Cell<u32> {
    async fn borrow(&self) -> Option<Permit> {
        self.set(self.get().checked_sub(1)?);
        Some(Permit::Borrowed { _released: tokio::sync::oneshot::channel().0 })
    }

    async fn ask_leader(&self, _: u64, _: &Applicant) -> Option<Result<Permit, Refusal>> {
        None
    }
}

/// A sibling with no slot, and so slow that a call of ours ends while it is asked.
impl Lender for Cell<Option<Permit>> {
    async fn borrow(&self) -> Option<Permit> {
        drop(self.take());
        None
    }

    async fn ask_leader(&self, _: u64, _: &Applicant) -> Option<Result<Permit, Refusal>> {
        None
    }
}

fn anyone() -> Applicant {
    Applicant::new(CallerKey::NOBODY, Duration::ZERO, Duration::ZERO, None)
}

fn admission(limit: u32) -> Admission<Cell<u32>> {
    Admission::new(Arc::new(Cap::new(NonZeroU32::new(limit))), Some(Cell::new(1)))
}

fn call(operation: Operation) -> CallInfo {
    CallInfo { endpoint: Endpoint { operation, ..Endpoint::default() }, ..CallInfo::default() }
}

fn admit(admission: &Admission<Cell<u32>>, operation: Operation) -> Option<Permit> {
    admission.acquire(&call(operation), &anyone()).now_or_never().unwrap().ok()
}

#[test]
fn a_dropped_slot_is_free_again() {
    let admission = admission(2);
    let first = admit(&admission, Unknown).unwrap();
    let _second = admit(&admission, SendMessage).unwrap();
    assert!(admit(&admission, Unknown).is_none());
    drop(first);
    assert_eq!(admission.cap.usage(), (1, Some(2)));
    assert!(admit(&admission, Unknown).is_some());
}

#[test]
fn only_cancels_use_the_allowance_and_it_is_bounded() {
    let admission = admission(1);
    let _call = admit(&admission, Unknown).unwrap();
    let cancels: Vec<_> = (0..100).filter_map(|_| admit(&admission, CancelTask)).collect();
    assert_eq!(cancels.len() as u32, limits::CANCEL_ALLOWANCE);
    assert_eq!(admission.cap.usage(), (1, Some(1)));
    drop(cancels);
    assert!(admit(&admission, GetTask).is_none());
    admission.cap.set_counts_tasks(true);
    assert!(admit(&admission, GetTask).is_some());
    assert!(admit(&admission, Unknown).is_none());
}

#[test]
fn a_cancel_whose_body_is_still_arriving_gets_no_allowance() {
    let admission = admission(1);
    let _call = admit(&admission, Unknown).unwrap();
    let cancel = CallInfo { is_provisional: true, ..call(CancelTask) };
    assert!(admission.acquire(&cancel, &anyone()).now_or_never().unwrap().is_err());
}

#[test]
fn a_slot_that_comes_free_during_the_search_for_a_lender_is_taken() {
    let cap = Arc::new(Cap::new(None));
    assert!(cap.apply_plan(0, plan::Cap::Share(1)));
    let admission = Admission::new(cap.clone(), Some(Cell::new(cap.try_take())));
    assert!(admission.acquire(&call(SendMessage), &anyone()).now_or_never().unwrap().is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_call_waits_for_slots_in_transit_but_not_for_long() {
    let cap = Arc::new(Cap::new(None));
    assert!(cap.apply_plan(0, plan::Cap::Share(0)));
    cap.set_has_slots_in_transit(true);
    let (admission, send) = (Admission::new(cap.clone(), Some(Cell::new(0))), call(SendMessage));
    let (began, applicant) = (Instant::now(), anyone());
    assert!(admission.acquire(&send, &applicant).await.is_err());
    assert!(began.elapsed() <= limits::SLOT_TRANSIT_TIME + RETRY_PAUSE);
    let arrive = async {
        sleep(Duration::from_millis(150)).await;
        cap.apply_plan(0, plan::Cap::Share(1));
        cap.set_has_slots_in_transit(false);
    };
    assert!(tokio::join!(admission.acquire(&send, &applicant), arrive).0.is_ok());
}

#[test]
fn a_slot_is_borrowed_only_from_a_shared_cap_and_only_when_none_is_free() {
    let admission = admission(1);
    let own = admit(&admission, SendMessage);
    assert!(admit(&admission, SendMessage).is_none());
    assert!(admission.cap.apply_plan(0, plan::Cap::Share(1)));
    drop(own);
    let permits = [(); 3].map(|()| admit(&admission, SendMessage));
    assert!(matches!(permits, [Some(Permit::Own(..)), Some(Permit::Borrowed { .. }), None]));
}

#[tokio::test(start_paused = true)]
async fn a_wait_ends_at_the_limit_or_just_before_the_callers_own_deadline() {
    let (admission, seconds) = (admission(1), Duration::from_secs);
    admission.cap.set_rules(AdmissionRules::new(1, 0, 10, None));
    let _running = admit(&admission, SendMessage);
    for (waited, own, millis) in [(0, None, 10_000), (4, None, 6000), (0, Some(2), 1900)] {
        let applicant =
            Applicant::new(CallerKey(1), seconds(waited), seconds(10), own.map(seconds));
        let began = Instant::now();
        let result = admission.acquire(&call(SendMessage), &applicant).await;
        assert!(matches!(result, Err(Refusal::NoTurn { .. })));
        assert_eq!((began.elapsed().as_millis(), admission.cap.queue_length()), (millis, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancel_beyond_the_allowance_is_refused_and_does_not_wait() {
    let admission = admission(1);
    admission.cap.set_rules(AdmissionRules::new(1, 0, 10, None));
    let applicant = Applicant::new(CallerKey(1), Duration::ZERO, Duration::from_secs(10), None);
    let cancel = || admission.acquire(&call(CancelTask), &applicant).now_or_never().unwrap();
    let _running: Vec<_> = (0..=limits::CANCEL_ALLOWANCE).map(|_| cancel().ok().unwrap()).collect();
    assert_eq!(cancel().err(), Some(Refusal::CapReached));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_cannot_wait_pushes_no_other_out_of_a_full_queue() {
    let admission = admission(1);
    admission.cap.set_rules(AdmissionRules::new(1, 0, 10, Some(2)));
    let _running = admit(&admission, SendMessage);
    let applicant = |caller, wait| Applicant::new(CallerKey(caller), Duration::ZERO, wait, None);
    let loud = applicant(1, Duration::from_secs(10));
    let mut waiting = [(); 2].map(|()| Box::pin(admission.cap.wait_for_slot(&loud)));
    assert!(waiting.iter_mut().all(|it| it.now_or_never().is_none()));
    assert!(admission.cap.wait_for_slot(&applicant(2, Duration::ZERO)).await.is_err());
    assert_eq!(admission.cap.queue_length(), 2);
}
