//! Sends a request to the agent, at most once.

use std::{future::poll_fn, rc::Rc, sync::Arc, task::Poll};

use http::{Request, header};
use hyper::client::conn::TrySendError;
use tokio::{sync::Semaphore, task};

use super::{
    AgentAddress,
    http1::{self, Exchange, Upload},
    http2::{self, UntilCut},
};
use crate::{call::Reply, fault::Fault, request_body::RequestBody, server::Shared};

/// How many connections may close under a request, before any of it is written, until the agent
/// counts as unreachable.
const ATTEMPTS: usize = 3;
const CLOSES_AT_ONCE: &str = "it closes each connection at once";

/// One thread's way to the agent.
#[derive(Clone)]
pub(crate) struct Agent(Rc<Pools>);

struct Pools {
    http1: Rc<http1::Pool>,
    http2: http2::Pool,
    executor: UntilCut,
    descriptors: Option<Arc<Semaphore>>,
    shared: Arc<Shared>,
}

/// Why there is no reply.
pub(crate) struct Unanswered {
    pub(crate) fault: Fault,
    /// For logs. It may name the agent's address.
    pub(crate) cause: String,
    /// The request's body, if none of it was sent.
    pub(super) unsent: Option<RequestBody>,
}

impl Agent {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self::with(http2::Pool::default(), Some(shared.descriptors.clone()), shared)
    }

    /// For the broker's own looks, which have descriptors set aside.
    pub(crate) fn for_probes(shared: Arc<Shared>) -> Self {
        Self::with(http2::Pool::default(), None, shared)
    }

    /// The way to a sibling, which takes any call over [`Self::grpc`].
    pub(crate) fn sibling(shared: Arc<Shared>) -> Self {
        Self::with(http2::Pool::with_tls(shared.config.membership.clone()), None, shared)
    }

    pub(crate) fn shared(&self) -> &Shared {
        &self.0.shared
    }

    fn with(http2: http2::Pool, descriptors: Option<Arc<Semaphore>>, shared: Arc<Shared>) -> Self {
        let executor = UntilCut(shared.drain.cut.clone());
        Self(Rc::new(Pools { http1: Rc::default(), http2, executor, descriptors, shared }))
    }

    /// Sends a request over HTTP/1.1.
    pub(crate) async fn http(
        &self,
        mut request: Request<RequestBody>,
    ) -> Result<Reply, Box<Unanswered>> {
        address_for_http1(&mut request, &self.0.shared.config.agent);
        let (head, body) = request.into_parts();
        let (mut upload, method) = (Upload::new(&head, body), head.method);
        drop((head.headers, head.uri));
        let broken = |fault, cause| Box::new(Unanswered { fault, cause, unsent: None });
        let gathered = poll_fn(|cx| Poll::Ready(upload.gather(cx))).await;
        gathered.map_err(|fault| broken(fault, fault.to_string()))?;
        // Calls that came together are then written together, and wake the agent once.
        task::yield_now().await;
        for _ in 0..ATTEMPTS {
            let connection = match self.0.http1.take() {
                Some(connection) => connection,
                None => match Box::pin(self.connect()).await {
                    Ok(connection) => connection,
                    Err((fault, cause)) => return Err(self.unsent(fault, &cause, upload.body)),
                },
            };
            upload = match Exchange::begin(connection, upload).await {
                Ok(exchange) => {
                    let reply = exchange.reply(&method).await;
                    return reply
                        .map_err(|error| broken(http1::fault_of(&error), error.to_string()));
                }
                Err(upload) => upload,
            };
        }
        Err(self.unsent(Fault::AgentUnreachable, &CLOSES_AT_ONCE, upload.body))
    }

    async fn connect(&self) -> Result<Rc<http1::Connection>, (Fault, String)> {
        let Pools { http1: pool, descriptors, shared, .. } = &*self.0;
        // One HTTP/2 connection can ask for thousands of these.
        let descriptor = descriptors.clone().map(Semaphore::try_acquire_owned).transpose();
        let descriptor =
            descriptor.map_err(|_| (Fault::TooManyConnections, "no descriptor is left".into()))?;
        let io = shared.config.agent.connect().await;
        let io = io.map_err(|error| (Fault::AgentUnreachable, error.to_string()))?;
        Ok(pool.adopt(io, descriptor, &shared.drain.cut))
    }

    /// Sends a request over HTTP/2.
    pub(crate) async fn grpc(
        &self,
        address: &AgentAddress,
        mut request: Request<RequestBody>,
    ) -> Result<Reply, Box<Unanswered>> {
        let Pools { http2: pool, executor, .. } = &*self.0;
        http2::address(&mut request, address);
        for _ in 0..ATTEMPTS {
            let link = match pool.find(address) {
                Some(link) => link,
                None => match Box::pin(pool.connect(address, executor)).await {
                    Ok(link) => link,
                    Err(error) => {
                        return Err(self.unsent(
                            Fault::AgentUnreachable,
                            &error,
                            request.into_body(),
                        ));
                    }
                },
            };
            match link.sender.clone().try_send_request(request).await {
                Ok(response) => {
                    return Ok(response.map(|body| Box::pin(http2::Reply { body, link }) as _));
                }
                Err(error) => request = self.take_back(error)?,
            }
        }
        Err(self.unsent(Fault::AgentUnreachable, &CLOSES_AT_ONCE, request.into_body()))
    }

    /// hyper returns a request only if it wrote none of it.
    fn take_back(
        &self,
        mut error: TrySendError<Request<RequestBody>>,
    ) -> Result<Request<RequestBody>, Box<Unanswered>> {
        error.take_message().ok_or_else(|| {
            let error = error.into_error();
            Box::new(Unanswered {
                fault: self.0.executor.blame(&error),
                cause: error.to_string(),
                unsent: None,
            })
        })
    }

    fn unsent(&self, fault: Fault, cause: &dyn ToString, body: RequestBody) -> Box<Unanswered> {
        let fault = if self.0.executor.is_cut() { Fault::DrainDeadline } else { fault };
        Box::new(Unanswered { fault, cause: cause.to_string(), unsent: Some(body) })
    }
}

/// HTTP/1.1 has the host in a header.
fn address_for_http1(request: &mut Request<RequestBody>, address: &AgentAddress) {
    if !request.headers().contains_key(header::HOST)
        && let Ok(host) = address.authority().try_into()
    {
        request.headers_mut().insert(header::HOST, host);
    }
}
