//! The wait of a call that has found no free slot, with each way in which that wait can end.

use std::{future::pending, rc::Rc, sync::Arc};

use bytes::Bytes;
use kynomesh_a2a::grpc;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{balancer::Balancer, borrow_slot::SlotBorrower};
use crate::{
    admission::{Admission, Applicant, CallerKey, Permit, Refusal},
    load::WorkMeter,
    net::{CallerLeft, Fault, ProxyResult, ReadAhead, Request, RequestExt},
    siblings::{Question, Waited},
    telemetry::Metrics,
};

pub(crate) struct SlotWaiter {
    pub(crate) admission: Admission<SlotBorrower>,
    pub(crate) read_ahead: Arc<ReadAhead>,
    /// Cancelled when a drain has too little time left for a new send.
    pub(crate) too_late: CancellationToken,
    pub(crate) metrics: Arc<Metrics>,
    /// These two exist only in a set.
    pub(crate) meter: Option<Arc<WorkMeter>>,
    pub(crate) balancer: Option<Rc<Balancer>>,
}

pub(crate) enum WaitEnd {
    Admitted(Permit),
    Refused(Refusal),
    /// A sibling has served it.
    HandedOn(ProxyResult),
    /// It goes back to the sibling that has offered it.
    Declined,
    Failed(Fault),
}

impl SlotWaiter {
    pub(crate) async fn wait(&self, request: &mut Request, caller: CallerKey) -> WaitEnd {
        let (call, began) = (request.info().clone(), Instant::now());
        let Waited(waited) = request.extensions().get().copied().unwrap_or_default();
        let timeout = grpc::timeout(request.headers());
        let applicant =
            Applicant::new(caller, waited, self.admission.cap.rules().max_wait(), timeout);
        if !self.admission.may_wait(&call) {
            return match self.admission.acquire(&call, &applicant).await {
                Ok(permit) => WaitEnd::Admitted(permit),
                Err(Refusal::CapReached) if is_offer(request) => WaitEnd::Declined,
                Err(refusal) => WaitEnd::Refused(refusal),
            };
        }
        let can_move = starts_new_conversation(request);
        // That a caller has left shows only after all that it has sent.
        if !request.body().is_read() {
            let whose = CallerKey::of(&call, || call.caller).0;
            let reading = self.read_ahead.read_rest(request.body_mut(), call.is_grpc, whose);
            if timeout_at(applicant.until, reading).await.is_err() {
                return WaitEnd::Refused(Refusal::NoTurn { retry_seconds: 1 });
            }
        }
        if let Some(fault) = request.body().fault() {
            return WaitEnd::Failed(fault);
        }
        let end = self.wait_in_queue(request, &applicant, can_move, began).await;
        grpc::shorten_timeout(request.headers_mut(), began.elapsed());
        if matches!(end, WaitEnd::Admitted(_) | WaitEnd::Refused(_)) {
            self.metrics.queue_wait.observe(applicant.since.elapsed().as_secs_f64());
        }
        end
    }

    async fn wait_in_queue(
        &self,
        request: &mut Request,
        applicant: &Applicant,
        can_move: bool,
        began: Instant,
    ) -> WaitEnd {
        let balancer = self.balancer.as_deref().filter(|_| can_move);
        loop {
            let waiting = self.meter.as_deref().map(WorkMeter::count_waiting);
            let (balancer, load) = tokio::select! {
                biased;
                () = until_caller_leaves(request) => return WaitEnd::Failed(Fault::BadRequest),
                // A drain still serves reads, by which callers fetch their results.
                () = self.too_late.cancelled(), if request.info().is_send() => {
                    return WaitEnd::Failed(Fault::DrainDeadlineUnsent);
                }
                result = self.admission.acquire(request.info(), applicant) => {
                    return result.map_or_else(WaitEnd::Refused, WaitEnd::Admitted);
                }
                Some(better) = async {
                    Some((balancer?, balancer?.until_better_replica(is_offer(request)).await))
                } => better,
            };
            drop(waiting);
            if is_offer(request) {
                return WaitEnd::Declined;
            }
            let head = request.copy_with(Bytes::new());
            let hand_on = async |body| {
                let mut copy = head.copy_with(Bytes::new()).map(|_| body);
                grpc::shorten_timeout(copy.headers_mut(), began.elapsed());
                Box::pin(balancer.hand_on(load, copy, applicant.since.elapsed())).await
            };
            tokio::select! {
                () = until_caller_leaves(&head) => return WaitEnd::Failed(Fault::BadRequest),
                result = request.body_mut().send_on(hand_on) => if let Some(result) = result {
                    return WaitEnd::HandedOn(result);
                },
            }
            if let Some(fault) = request.body().fault() {
                return WaitEnd::Failed(fault);
            }
        }
    }
}

/// Other requests are dropped when their caller leaves, and so need not be told.
async fn until_caller_leaves(request: &Request) {
    match request.extensions().get() {
        Some(CallerLeft(left)) => left.cancelled().await,
        None => pending().await,
    }
}

fn is_offer(request: &Request) -> bool {
    matches!(request.extensions().get(), Some(Question::Offer(_)))
}

/// Any other call is here because this replica has its task or its context.
fn starts_new_conversation(request: &Request) -> bool {
    let call = request.info();
    let names_nothing = call.ids == Default::default() && call.referenced_task.is_empty();
    call.is_send() && names_nothing && request.body().is_whole()
}
