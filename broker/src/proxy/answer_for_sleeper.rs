//! In the activator: answers the requests that must not wake an agent. Those are for its card,
//! from probes and crawlers, and from strangers.

use std::rc::Rc;

use futures::future;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use kynomesh_a2a::{Operation, grpc, headers::list_items};
use prost::Message;
use tonic_health::pb::{HealthCheckResponse, health_check_response::ServingStatus};

use crate::{
    activator::Sleeper,
    config::Frontend,
    discovery::{AgentView, CardRequest, CardRewriter},
    net::{Fault, FnLayer, ProxyResult, ReplyBody, Request, RequestExt, Response, boxed, from_fn},
    upstream::OfferUpgrade,
};

/// Where load balancers usually probe. `--health-path` adds one.
const PROBE_PATHS: [&str; 5] = ["/health", "/healthz", "/livez", "/ready", "/readyz"];
const GRPC_HEALTH: &str = "/grpc.health.v1.Health/Check";

pub(crate) fn layer(sleeper: Rc<Sleeper>) -> FnLayer {
    from_fn(move |request, inner| {
        let (call, path) = (request.info(), request.uri().path());
        let (frontend, view) = (&sleeper.frontend, sleeper.view.borrow().clone());
        let is_health_path = frontend.health_path.as_ref().is_some_and(|it| it.path() == path);
        let is_card = call.operation() == Operation::GetPublicCard && !call.is_grpc;
        // Only the agent knows whether a page may read its card.
        let needs_agent =
            request.headers().contains_key(header::ORIGIN) && wakes(&request, frontend);
        if sleeper.is_awake() {
            inner.call(request)
        } else if is_card && !view.card.is_empty() && !needs_agent {
            boxed(future::ready(known_card(&request, frontend, &view)))
        } else if path == GRPC_HEALTH {
            boxed(future::ok(grpc_serving()))
        } else if is_read(&request) && (is_health_path || PROBE_PATHS.contains(&path)) {
            boxed(future::ok(Response::new(ReplyBody::whole("asleep\n"))))
        } else if wakes(&request, frontend) {
            inner.call(request)
        } else if let Some(reply) = allow_preflight(&request, frontend) {
            boxed(future::ok(reply))
        } else {
            request.refuse(Fault::AgentAsleep)
        }
    })
}

/// The card that the agent last gave, as a broker would serve it.
fn known_card(request: &Request, frontend: &Frontend, view: &AgentView) -> ProxyResult {
    let mut card = http::Response::new(view.card.clone());
    card.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let mut rewriter = CardRewriter::new(CardRequest::of(request), frontend, view)?;
    Ok(rewriter.rewrite_json(card, request.info())?.map(ReplyBody::whole))
}

/// The caller has been checked by now, unless anyone may make this request.
fn wakes(request: &Request, frontend: &Frontend) -> bool {
    let call = request.info();
    if call.operation() == Operation::GetPublicCard || request.method() == Method::OPTIONS {
        return frontend.security.is_open() || call.identity.is_some();
    }
    // Other requests with a body, such as a webhook's, are meant to have an effect.
    let has_effect = !is_read(request) && !request.uri().path().starts_with("/grpc.health.");
    let mut accepted = list_items(request.headers().get_all(header::ACCEPT));
    let is_stream = request.extensions().get::<OfferUpgrade>().is_some()
        || accepted.any(|it| it.starts_with(b"text/event-stream"));
    // A crawler opens no stream, and has no credential.
    call.is_a2a() || call.has_open_path || has_effect || is_stream || call.identity.is_some()
}

/// A preflight has no credential, and so cannot wake an agent that needs one. It is safe to let the
/// page go on without cookies: only a key or a token gets its call in, and the agent's own policy
/// decides whether it may read the reply.
fn allow_preflight(request: &Request, frontend: &Frontend) -> Option<Response> {
    let (asked, mut reply) = (request.headers(), Response::default());
    (request.method() == Method::OPTIONS && !frontend.security.schemes().is_empty())
        .then_some(())?;
    *reply.status_mut() = StatusCode::NO_CONTENT;
    let allowed = reply.headers_mut();
    allowed.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, asked.get(header::ORIGIN)?.clone());
    let method = asked.get(header::ACCESS_CONTROL_REQUEST_METHOD)?;
    allowed.insert(header::ACCESS_CONTROL_ALLOW_METHODS, method.clone());
    for names in asked.get_all(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        allowed.append(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
    allowed.insert(header::ACCESS_CONTROL_MAX_AGE, 0.into());
    Some(reply)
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
