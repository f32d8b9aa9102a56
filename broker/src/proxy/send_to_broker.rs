//! The service at the bottom of the activator's stack. It holds a call until one of the agent's
//! brokers takes work, and sends it there. It sends it again only if it surely has not run.

use std::{rc::Rc, time::Duration};

use bytes::Bytes;
use kynomesh_a2a::grpc;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::{
    activator::Sleeper,
    admission::{Applicant, CallerKey},
    config::AgentAddress,
    net::{
        Fault, ProxyError, ProxyResult, Request, RequestExt, SharedService, caller_address, headers,
    },
    siblings::{Counted, LOAD, Question, UNSENT, write_trust},
    upstream::OfferUpgrade,
};

/// After a broker has not taken a call. It may have gone since the daemon listed it.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Handles {
    pub(crate) sleeper: Rc<Sleeper>,
    pub(crate) wake_time: Duration,
    /// Cancelled when a drain has too little time left for a new call.
    pub(crate) too_late: CancellationToken,
}

pub(crate) fn service(handles: Handles) -> SharedService {
    let handles = Rc::new(handles);
    SharedService::from_fn(move |request| Box::pin(handles.clone().deliver(request)))
}

impl Handles {
    async fn deliver(self: Rc<Self>, mut request: Request) -> ProxyResult {
        let address = || caller_address(request.headers(), &self.sleeper.frontend.trusted_proxies);
        let (caller, timeout) =
            (CallerKey::of(request.info(), address), grpc::timeout(request.headers()));
        let applicant = Applicant::new(caller, Duration::ZERO, self.wake_time, timeout);
        let mut pause = Duration::ZERO;
        loop {
            let holding = self.hold(&applicant, pause);
            let address = match self.sleeper.unserved.count_if_given_up(holding).await {
                Ok(broker) => broker,
                Err(fault) => return Err(ProxyError::unsent(fault, request.into_body())),
            };
            let mut copy = request.copy_with(Bytes::new());
            // A body that is not at hand can be sent only once.
            let can_repeat = request.body().is_whole();

            grpc::shorten_timeout(copy.headers_mut(), applicant.since.elapsed());
            Question::Route.write_to(copy.headers_mut());
            write_trust(&mut copy);
            let send = async |body| self.sleeper.send(&address, copy.map(|_| body)).await;
            let unsent_body = match request.body_mut().send_on(send).await {
                Ok(reply) if reply.headers().contains_key(UNSENT) => {
                    Counted.write_to(request.headers_mut());
                    None
                }
                Ok(mut reply) => {
                    headers::remove_hop_by_hop_from_reply(&mut reply);
                    reply.headers_mut().remove(LOAD);
                    return Ok(reply);
                }
                Err(error)
                    if matches!(error.fault, Fault::AgentUnreachable | Fault::GrpcNotServed) =>
                {
                    error.unsent_body
                }
                failed => return failed,
            };
            if !can_repeat {
                // HTTP/1.1 may have taken some of it already.
                let unsent_body =
                    unsent_body.filter(|_| request.extensions().get::<OfferUpgrade>().is_none());
                *request.body_mut() = *unsent_body.ok_or(Fault::AgentUnreachable)?;
            }
            if let Some(fault) = request.body().fault() {
                return Err(fault.into());
            }
            pause = RETRY_PAUSE;
        }
    }

    /// Waits for `pause`, and then for a broker.
    async fn hold(&self, applicant: &Applicant, pause: Duration) -> Result<AgentAddress, Fault> {
        let broker = async {
            if !pause.is_zero() {
                sleep(pause).await;
            }
            self.sleeper.next_broker().await
        };
        tokio::select! {
            biased;
            broker = broker => Ok(broker),
            () = self.too_late.cancelled() => Err(Fault::DrainDeadlineUnsent),
            fault = self.sleeper.held.hold(applicant) => Err(fault),
        }
    }
}
