//! The request, the response and the error that pass between the layers.

use std::{
    cell::RefCell,
    mem,
    rc::Rc,
    sync::{Arc, LazyLock},
    task::{Context, Poll},
};

use bytes::Bytes;
use futures::future::{self, LocalBoxFuture};
use http::{HeaderValue, Uri, header, uri::PathAndQuery};
use kynomesh_a2a::CallInfo;
use tokio_util::sync::CancellationToken;
use tower::Service;

use super::{client::Client, fault::Fault, reply_body::ReplyBody, request_body::RequestBody};

pub(crate) type Request = http::Request<RequestBody>;
pub(crate) type Response = http::Response<ReplyBody>;
pub(crate) type ProxyResult = Result<Response, ProxyError>;
pub(crate) type ResponseFuture = LocalBoxFuture<'static, ProxyResult>;

/// A Tower service with any future. Where layers that wrap every call are neighbours, they take and
/// give this, so that their futures share one allocation.
pub(crate) trait UnboxedService:
    Service<Request, Response = Response, Error = ProxyError, Future: 'static> + 'static
{
}

impl<S> UnboxedService for S where
    S: Service<Request, Response = Response, Error = ProxyError, Future: 'static> + 'static
{
}

pub(crate) fn boxed(replying: impl Future<Output = ProxyResult> + 'static) -> ResponseFuture {
    Box::pin(replying)
}

/// A service that many calls on one thread can hold, without a copy of all the layers in it.
#[derive(Clone)]
pub(crate) struct SharedService(Rc<dyn Fn(Request) -> ResponseFuture>);

impl SharedService {
    pub(crate) fn from_fn(handle: impl Fn(Request) -> ResponseFuture + 'static) -> Self {
        Self(Rc::new(handle))
    }

    pub(crate) fn boxing(service: impl UnboxedService) -> Self {
        let service = RefCell::new(service);
        Self::from_fn(move |request| boxed(service.borrow_mut().call(request)))
    }

    pub(crate) fn call(&self, request: Request) -> ResponseFuture {
        self.0(request)
    }
}

impl Service<Request> for SharedService {
    type Response = Response;
    type Error = ProxyError;
    type Future = ResponseFuture;

    /// It is always ready, because the broker refuses a call that it has no room for.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), ProxyError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> ResponseFuture {
        self.0(request)
    }
}

/// Why a request has no response. `proxy/render_errors.rs` turns it into one.
pub(crate) struct ProxyError {
    pub(crate) fault: Fault,
    /// For logs only, since it may name the agent's address. It may be empty.
    pub(crate) cause: String,
    /// The request's body, if none of it was sent. The JSON-RPC id may still be in it.
    pub(crate) unsent_body: Option<Box<RequestBody>>,
}

impl ProxyError {
    /// For a request that goes no further.
    pub(crate) fn unsent(fault: Fault, body: RequestBody) -> Self {
        Self { unsent_body: Some(Box::new(body)), ..fault.into() }
    }

    pub(crate) fn caused_by(self, cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), ..self }
    }
}

impl From<Fault> for ProxyError {
    fn from(fault: Fault) -> Self {
        Self { fault, cause: String::new(), unsent_body: None }
    }
}

/// An extension of a request that may not be served, because of who makes it or of what it names.
#[derive(Clone, Copy)]
pub(crate) struct Refused(pub(crate) Fault);

/// An extension of a request that goes on when its caller leaves. It is cancelled at that moment.
#[derive(Clone)]
pub(crate) struct CallerLeft(pub(crate) CancellationToken);

/// What the layers ask of a request.
pub(crate) trait RequestExt {
    /// What `proxy/read_call.rs` has found. A request that has not passed it is no A2A call.
    fn info(&self) -> &Arc<CallInfo>;
    fn client(&self) -> &Arc<Client>;
    /// The host that the caller asked for, wherever its version of HTTP puts that.
    fn host(&self) -> Option<HeaderValue>;
    /// Replaces the path and the query.
    fn set_target(&mut self, target: PathAndQuery);
    /// The same request with another body.
    fn copy_with(&self, body: Bytes) -> Self;
    /// Answers with one of the broker's errors.
    fn refuse(self, fault: Fault) -> ResponseFuture;
}

impl RequestExt for Request {
    fn info(&self) -> &Arc<CallInfo> {
        static PASSTHROUGH: LazyLock<Arc<CallInfo>> = LazyLock::new(Arc::default);
        self.extensions().get::<Arc<CallInfo>>().unwrap_or_else(|| &PASSTHROUGH)
    }

    fn client(&self) -> &Arc<Client> {
        static NONE: LazyLock<Arc<Client>> = LazyLock::new(|| Arc::new(Client::none()));
        self.extensions().get::<Arc<Client>>().unwrap_or_else(|| &NONE)
    }

    fn host(&self) -> Option<HeaderValue> {
        match self.uri().authority() {
            Some(authority) => HeaderValue::from_str(authority.as_str()).ok(),
            None => self.headers().get(header::HOST).filter(|host| !host.is_empty()).cloned(),
        }
    }

    fn set_target(&mut self, target: PathAndQuery) {
        let mut parts = mem::take(self.uri_mut()).into_parts();
        parts.path_and_query = Some(target);
        *self.uri_mut() = Uri::from_parts(parts).unwrap_or_default();
    }

    fn copy_with(&self, body: Bytes) -> Self {
        let mut copy = Self::new(body.into());
        *copy.method_mut() = self.method().clone();
        *copy.uri_mut() = self.uri().clone();
        *copy.headers_mut() = self.headers().clone();
        *copy.extensions_mut() = self.extensions().clone();
        copy
    }

    fn refuse(self, fault: Fault) -> ResponseFuture {
        Box::pin(future::err(ProxyError::unsent(fault, self.into_body())))
    }
}
