//! Sends a request to the agent, at most once.

use std::{
    error::Error,
    future::poll_fn,
    pin::Pin,
    rc::Rc,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::{Request, Uri, Version, header, uri::Scheme};
use http_body::{Body, Frame, SizeHint};
use hyper::{body::Incoming, client::conn::TrySendError};
use tokio::{sync::Semaphore, task};
use tokio_util::sync::CancellationToken;
use tracing::debug;

use super::{
    AgentAddress,
    http1::{self, Exchange, Upload},
    http2,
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
        address_for_http2(&mut request, address);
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
                    return Ok(response.map(|body| {
                        Box::pin(Http2Body { body, _link: link, agent: self.clone() }) as _
                    }));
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
                fault: self.blame(&error),
                cause: error.to_string(),
                unsent: None,
            })
        })
    }

    fn unsent(&self, fault: Fault, cause: &dyn ToString, body: RequestBody) -> Box<Unanswered> {
        let fault = if self.is_cut() { Fault::DrainDeadline } else { fault };
        Box::new(Unanswered { fault, cause: cause.to_string(), unsent: Some(body) })
    }

    fn blame(&self, error: &hyper::Error) -> Fault {
        let source = error.source();
        let reset = source.and_then(|source| source.downcast_ref::<h2::Error>());
        if self.is_cut() {
            Fault::DrainDeadline
        } else if let Some(of_the_body) = source.and_then(<dyn Error>::downcast_ref) {
            *of_the_body
        } else if error.is_user() && source.is_some_and(<dyn Error>::is::<hyper::Error>) {
            // The caller's own body failed.
            Fault::BadRequest
        } else if reset.is_some_and(was_not_taken) {
            Fault::AgentUnreachable
        } else if reset.is_some_and(|r| {
            r.is_remote() && r.is_reset() && r.reason() == Some(h2::Reason::CANCEL)
        }) {
            Fault::AgentCancelled
        } else {
            Fault::AgentFailed
        }
    }

    fn is_cut(&self) -> bool {
        self.0.executor.0.is_cancelled()
    }
}

/// Whether the server has said that it did nothing with a stream (RFC 9113, section 8.7).
fn was_not_taken(error: &h2::Error) -> bool {
    let reason = if error.is_go_away() { h2::Reason::NO_ERROR } else { h2::Reason::REFUSED_STREAM };
    error.is_remote() && error.reason() == Some(reason)
}

/// HTTP/1.1 has the host in a header.
fn address_for_http1(request: &mut Request<RequestBody>, address: &AgentAddress) {
    if !request.headers().contains_key(header::HOST)
        && let Ok(host) = address.authority().try_into()
    {
        request.headers_mut().insert(header::HOST, host);
    }
}

/// HTTP/2 has it in the URI.
fn address_for_http2(request: &mut Request<RequestBody>, address: &AgentAddress) {
    *request.version_mut() = Version::HTTP_2;
    request.headers_mut().remove(header::HOST);
    let mut uri = std::mem::take(request.uri_mut()).into_parts();
    uri.scheme = Some(Scheme::HTTP);
    uri.authority = uri.authority.or_else(|| address.authority().try_into().ok());
    *request.uri_mut() = Uri::from_parts(uri).unwrap_or_default();
}

/// Runs HTTP/2 connections to the agent until a drain's deadline. Ending them fails every call
/// that is left, by the same path as when the agent dies.
#[derive(Clone)]
pub(super) struct UntilCut(CancellationToken);

impl<F: Future + 'static> hyper::rt::Executor<F> for UntilCut {
    fn execute(&self, future: F) {
        task::spawn_local(futures::future::select(
            Box::pin(self.0.clone().cancelled_owned()),
            Box::pin(future),
        ));
    }
}

struct Http2Body {
    body: Incoming,
    _link: Rc<http2::Link>,
    agent: Agent,
}

impl Body for Http2Body {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Fault>>> {
        let piece = ready!(Pin::new(&mut self.body).poll_frame(cx));
        Poll::Ready(piece.map(|piece| {
            piece.map_err(|error| {
                debug!(?error, "the agent's reply broke off");
                match self.agent.blame(&error) {
                    Fault::AgentUnreachable => Fault::AgentFailed,
                    fault => fault,
                }
            })
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
