//! In the activator: answers the requests that must not wake an agent. Those are for its card,
//! from probes and crawlers, and from strangers.

use std::{
    rc::Rc,
    sync::Arc,
    task::{Context, Poll},
};

use futures::future;
use http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use kynomesh_a2a::{Operation, grpc};
use prost::Message;
use tonic_health::pb::{HealthCheckResponse, health_check_response::ServingStatus};
use tower::{Layer, Service, layer::layer_fn, service_fn};

use crate::{
    activator::Sleeper,
    config::Config,
    discovery::Discovery,
    net::{
        Fault, HttpService, ProxyError, ReplyBody, Request, RequestExt, Response, ResponseFuture,
        SharedService, boxed,
    },
};

/// Where load balancers usually probe. `--health-path` adds one.
const PROBE_PATHS: [&str; 5] = ["/health", "/healthz", "/livez", "/ready", "/readyz"];
const GRPC_HEALTH: &str = "/grpc.health.v1.Health/Check";

#[derive(Clone)]
pub(crate) struct Handles {
    pub(crate) sleeper: Rc<Sleeper>,
    pub(crate) config: Arc<Config>,
    /// It serves [`known_card`] as a broker would.
    pub(crate) cards: SharedService,
    pub(crate) has_access_control: bool,
}

pub(crate) struct AnswerForSleeper<S> {
    handles: Handles,
    inner: S,
}

pub(crate) fn layer<S: HttpService>(
    handles: Handles,
) -> impl Layer<S, Service = AnswerForSleeper<S>> {
    layer_fn(move |inner| AnswerForSleeper { handles: handles.clone(), inner })
}

/// Stands for the agent, and answers any request with the card that it last gave.
pub(crate) fn known_card(discovery: Arc<Discovery>) -> impl HttpService {
    service_fn(move |_| {
        let mut reply = Response::new(ReplyBody::whole(discovery.view().card.clone()));
        let json = HeaderValue::from_static("application/json");
        reply.headers_mut().insert(header::CONTENT_TYPE, json);
        boxed(future::ok(reply))
    })
}

impl<S: HttpService> Service<Request> for AnswerForSleeper<S> {
    type Response = Response;
    type Error = ProxyError;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ProxyError>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request) -> ResponseFuture {
        let Handles { sleeper, config, cards, .. } = &self.handles;
        let (call, path, view) = (request.info(), request.uri().path(), sleeper.discovery.view());
        let is_health_path = config.health_path.as_ref().is_some_and(|it| it.path() == path);
        if call.operation() == Operation::GetPublicCard && !call.is_grpc && !view.card.is_empty() {
            cards.call(request)
        } else if sleeper.is_awake() {
            self.inner.call(request)
        } else if !config.passthrough && !call.has_certain_route && !view.routes.is_guessing() {
            request.refuse(Fault::NotA2a)
        } else if path == GRPC_HEALTH {
            boxed(future::ok(grpc_serving()))
        } else if is_read(&request) && (is_health_path || PROBE_PATHS.contains(&path)) {
            boxed(future::ok(Response::new(ReplyBody::whole("asleep\n"))))
        } else if self.handles.wakes(&request) {
            self.inner.call(request)
        } else {
            request.refuse(Fault::AgentAsleep)
        }
    }
}

impl Handles {
    /// The caller has been checked by now, unless anyone may make this request.
    fn wakes(&self, request: &Request) -> bool {
        let call = request.info();
        if call.operation() == Operation::GetPublicCard || request.method() == Method::OPTIONS {
            return !self.has_access_control || call.identity.is_some();
        }
        // Other requests with a body, such as a webhook's, are meant to have an effect.
        call.is_a2a() || !is_read(request) && !request.uri().path().starts_with("/grpc.")
    }
}

fn is_read(request: &Request) -> bool {
    [Method::GET, Method::HEAD].contains(request.method())
}

fn grpc_serving() -> Response {
    let message = HealthCheckResponse { status: ServingStatus::Serving.into() }.encode_to_vec();
    let ok = HeaderMap::from_iter([(HeaderName::from_static("grpc-status"), 0.into())]);
    let mut reply = Response::new(ReplyBody::with_trailers(grpc::frame(&message), ok));
    grpc::set_content_type(reply.headers_mut());
    reply
}
