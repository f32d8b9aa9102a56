//! Sends a request to the agent, at most once.

use std::{
    error::Error,
    pin::Pin,
    rc::Rc,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::{Request, Response, Uri, Version, header, uri::Scheme};
use http_body::{Body, Frame, SizeHint};
use hyper::{body::Incoming, client::conn::TrySendError};
use tokio::{sync::Semaphore, task, time::Instant};
use tokio_util::sync::CancellationToken;
use tracing::debug;

use super::{AgentAddress, http1, http2};
use crate::{call::Reply, fault::Fault, request_body::RequestBody, server::Shared};

/// How many connections may close under a request, before any of it is written, until the agent
/// counts as unreachable.
const ATTEMPTS: usize = 3;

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
        let Pools { http1: pool, executor, descriptors, shared, .. } = &*self.0;
        let address = &shared.config.agent;
        address_for_http1(&mut request, address);
        for _ in 0..ATTEMPTS {
            let mut sender = match pool.take() {
                Some(sender) => sender,
                None => {
                    // One HTTP/2 connection can ask for thousands of these.
                    let Ok(descriptor) =
                        descriptors.clone().map(Semaphore::try_acquire_owned).transpose()
                    else {
                        let (fault, unsent) =
                            (Fault::TooManyConnections, Some(request.into_body()));
                        return Err(Box::new(Unanswered {
                            fault,
                            cause: "no descriptor is left".into(),
                            unsent,
                        }));
                    };
                    match Box::pin(http1::connect(address, executor, descriptor)).await {
                        Ok(sender) => sender,
                        Err(error) => return Err(self.unreachable(&error, request)),
                    }
                }
            };
            match sender.try_send_request(request).await {
                Ok(response) => {
                    return Ok(self.reply(response, Lease::Http1(sender, Instant::now())));
                }
                Err(error) => request = self.take_back(error)?,
            }
        }
        Err(self.unreachable(&"it closes each connection at once", request))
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
                    Err(error) => return Err(self.unreachable(&error, request)),
                },
            };
            match link.sender.clone().try_send_request(request).await {
                Ok(response) => return Ok(self.reply(response, Lease::Http2 { _link: link })),
                Err(error) => request = self.take_back(error)?,
            }
        }
        Err(self.unreachable(&"it closes each connection at once", request))
    }

    fn reply(&self, response: Response<Incoming>, lease: Lease) -> Reply {
        response.map(|body| {
            let has_ended = body.is_end_stream();
            Box::pin(AgentBody { body, has_ended, lease: Some(lease), agent: self.clone() }) as _
        })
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

    fn unreachable(&self, cause: &dyn ToString, request: Request<RequestBody>) -> Box<Unanswered> {
        let fault = if self.is_cut() { Fault::DrainDeadline } else { Fault::AgentUnreachable };
        Box::new(Unanswered { fault, cause: cause.to_string(), unsent: Some(request.into_body()) })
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

/// HTTP/1.1 has the path in the request line and the host in a header.
fn address_for_http1(request: &mut Request<RequestBody>, address: &AgentAddress) {
    *request.version_mut() = Version::HTTP_11;
    if request.uri().authority().is_some() {
        *request.uri_mut() =
            request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
    }
    if !request.headers().contains_key(header::HOST)
        && let Ok(host) = address.authority().try_into()
    {
        request.headers_mut().insert(header::HOST, host);
    }
}

/// HTTP/2 has both in the URI.
fn address_for_http2(request: &mut Request<RequestBody>, address: &AgentAddress) {
    *request.version_mut() = Version::HTTP_2;
    request.headers_mut().remove(header::HOST);
    let mut uri = std::mem::take(request.uri_mut()).into_parts();
    uri.scheme = Some(Scheme::HTTP);
    uri.authority = uri.authority.or_else(|| address.authority().try_into().ok());
    *request.uri_mut() = Uri::from_parts(uri).unwrap_or_default();
}

/// Runs connections to the agent until a drain's deadline. Ending them fails every call that is
/// left, by the same path as when the agent dies.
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

/// The connection that a reply is using.
enum Lease {
    /// With the time at which the reply began.
    Http1(http1::Sender, Instant),
    Http2 {
        _link: Rc<http2::Link>,
    },
}

struct AgentBody {
    body: Incoming,
    has_ended: bool,
    lease: Option<Lease>,
    agent: Agent,
}

impl Body for AgentBody {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Fault>>> {
        let piece = ready!(Pin::new(&mut self.body).poll_frame(cx));
        self.has_ended = piece.is_none() || self.body.is_end_stream();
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

impl Drop for AgentBody {
    /// A connection whose reply was abandoned closes, which tells the agent that the caller left.
    fn drop(&mut self) {
        if let (true, Some(Lease::Http1(sender, replied))) = (self.has_ended, self.lease.take()) {
            self.agent.0.http1.give_back(sender, replied);
        }
    }
}
