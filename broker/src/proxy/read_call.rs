//! Reads a request once, and attaches the [`CallInfo`] on which all later layers act.
//!
//! It is the only layer that reads a body ahead. It refuses nothing, so that every refusal can be
//! recorded and can be given in the caller's own binding.

use std::{
    rc::Rc,
    sync::Arc,
    task::{Context, Poll},
};

use futures::future::poll_immediate;
use kynomesh_a2a::{
    Binding, RouteMatch,
    compression::{PlainBody, coding_of},
    headers::is_grpc,
    limits::UNPACKED_REQUEST_BYTES,
    scan::{RequestScanner, describe_call},
    url::BaseUrl,
};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tower::{Layer, Service, layer::layer_fn};

use crate::{
    admission::Cap,
    config::limits,
    discovery::{AgentView, Discovery},
    net::{
        HttpService, ProxyError, ReadAhead, Request, RequestBody, RequestExt, Response,
        ResponseFuture, SharedService,
    },
    replicas::Siblings,
};

/// When a large body is read to its end, and not just for its first 64 KiB.
#[derive(Clone)]
pub(crate) enum ReadWhole {
    /// A broker that runs alone streams it to the agent.
    Never,
    /// Its ids may come last, and the call may have to be sent to a sibling.
    IfAnyOf(Arc<Siblings>),
    /// The sibling that sends it has all of it already.
    Always,
}

#[derive(Clone)]
pub(crate) struct CallReader {
    pub(crate) discovery: Arc<Discovery>,
    pub(crate) read_ahead: Arc<ReadAhead>,
    pub(crate) read_whole: ReadWhole,
    pub(crate) cap: Arc<Cap>,
    /// No body is waited for after this, so that its caller is still told that nothing was sent.
    pub(crate) drain_deadline: CancellationToken,
    /// Its prefix is taken off the path or put on it, as the agent needs.
    pub(crate) public_base: Option<BaseUrl>,
}

pub(crate) struct ReadCall(Rc<(CallReader, SharedService)>);

pub(crate) fn layer<S: HttpService>(reader: CallReader) -> impl Layer<S, Service = ReadCall> {
    layer_fn(move |inner| ReadCall(Rc::new((reader.clone(), SharedService::new(inner)))))
}

impl Service<Request> for ReadCall {
    type Response = Response;
    type Error = ProxyError;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), ProxyError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request) -> ResponseFuture {
        let this = self.0.clone();
        Box::pin(async move {
            let (reader, inner) = &*this;
            reader.read(&mut request).await;
            inner.call(request).await
        })
    }
}

impl CallReader {
    async fn read(&self, request: &mut Request) {
        let (caller, is_refused) = (request.client().ip, request.client().refusal.is_some());
        let mut view = self.discovery.view();
        // An agent that was away may be back with other routes, and no call may slip past those.
        if view.is_absent && !is_refused {
            Box::pin(self.discovery.refresh_card()).await;
            view = self.discovery.view();
        }
        let route = self.find_route(request, &view);
        let (binding, is_grpc) = (route.endpoint.binding, is_grpc(request.headers()));
        if binding.is_some() && !is_refused {
            self.read_body(request.body_mut(), is_grpc).await;
        }

        let is_json = binding == Some(Binding::JsonRpc) || binding == Some(Binding::Rest);
        let mut scanner = is_json.then(RequestScanner::default);
        let plain =
            PlainBody::of(request.headers(), request.body().buffered(), UNPACKED_REQUEST_BYTES);
        let is_whole = request.body().is_read() && plain.error.is_none();
        scanner.iter_mut().for_each(|scanner| scanner.feed(&plain.bytes));
        let mut call = describe_call(route, scanner.as_mut(), &plain.bytes, is_whole);
        (call.caller, call.is_grpc) = (Some(caller), is_grpc);
        let call = Arc::new(call);
        if let Some(scanner) =
            scanner.filter(|_| call.is_provisional && coding_of(request.headers()).is_none())
        {
            request.body_mut().scan_rest(scanner, &call);
        }
        request.extensions_mut().insert(call);
    }

    fn find_route(&self, request: &mut Request, view: &AgentView) -> RouteMatch {
        let uri = request.uri();
        if let Some(base) = &self.public_base
            && let Some(path) = view.path_on_agent(base, request.method(), uri.path())
            && let Ok(target) =
                uri.query().map_or(path.to_string(), |query| format!("{path}?{query}")).try_into()
        {
            request.set_target(target);
        }
        let route = view.routes.classify(request.method(), request.uri().path());
        // An agent that has only gRPC never declares routes. Its other services are no JSON-RPC.
        let is_other_grpc =
            || route.endpoint.binding != Some(Binding::Grpc) && is_grpc(request.headers());
        if view.routes.is_guessing() && !route.is_certain && is_other_grpc() {
            return RouteMatch::default();
        }
        route
    }

    /// A call goes on only once the start of its body is here. Otherwise a few callers who never
    /// finish their requests could hold every slot.
    async fn read_body(&self, body: &mut RequestBody, is_grpc: bool) {
        body.start_upload_timeout();
        // Most bodies come with their head, and need no timer.
        if poll_immediate(self.read_ahead.read_start(body)).await.is_none() {
            Box::pin(self.drain_deadline.run_until_cancelled(self.wait_for_start(body))).await;
        }
        let wants_whole = || match &self.read_whole {
            ReadWhole::Never => false,
            ReadWhole::IfAnyOf(siblings) => !siblings.is_empty(),
            ReadWhole::Always => true,
        };
        if !body.is_read() && wants_whole() {
            let reading = self.read_ahead.read_rest(body, is_grpc);
            Box::pin(self.drain_deadline.run_until_cancelled(reading)).await;
        }
    }

    /// At a full cap a slow body is not waited for, since its call will be refused.
    async fn wait_for_start(&self, body: &mut RequestBody) {
        let briefly = timeout(limits::REFUSAL_READ_TIME, self.read_ahead.read_start(body)).await;
        if briefly.is_err() && !self.cap.is_full() {
            self.read_ahead.read_start(body).await;
        }
    }
}
