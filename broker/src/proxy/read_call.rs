//! Reads a request once, and attaches the [`CallInfo`] on which all later layers act.
//!
//! It is the only layer that reads a body ahead, and does so only for a caller who is let in. It
//! refuses nothing, so that every refusal can be recorded and can be given in the caller's own binding.

use std::{borrow::Cow, rc::Rc, sync::Arc};

use futures::future::poll_immediate;
use http::{Method, header};
use http_body::Body;
use kynomesh_a2a::{
    Binding, CALLER_HEADER, CallInfo, Caller, Endpoint, Operation, RouteMatch, Version,
    compression::{PlainBody, coding_of},
    grpc,
    headers::is_grpc,
    limits::UNPACKED_REQUEST_BYTES,
    scan::{RequestScanner, describe_call},
    strict::{self, Ambiguity},
    translate::Offer,
    url::BaseUrl,
};
use tokio::{sync::watch, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::{
    admission::{CallerKey, Cap},
    callers::{Access, AccessControl, Audience, Source},
    config::{IpRange, limits},
    discovery::{AgentView, Discovery},
    net::{
        Fault, FnLayer, ReadAhead, Refused, Request, RequestBody, RequestExt, caller_address,
        from_fn,
    },
    siblings::Siblings,
};

/// When a large body is read to its end, and not just for its first 64 KiB.
#[derive(Clone)]
pub(crate) enum ReadWhole {
    /// A broker that runs alone streams it to the agent, unless it is to be translated.
    Never,
    /// Its ids may come last, and the call may have to be sent to a sibling.
    IfAnyOf(Arc<Siblings>),
    /// The sibling that sends it has all of it already, or every id in it has to be checked.
    Always,
}

#[derive(Clone)]
pub(crate) struct CallReader {
    pub(crate) view: watch::Receiver<Arc<AgentView>>,
    /// The activator has neither of these two.
    pub(crate) discovery: Option<Arc<Discovery>>,
    pub(crate) cap: Option<Arc<Cap>>,
    pub(crate) read_ahead: Arc<ReadAhead>,
    pub(crate) read_whole: ReadWhole,
    /// No body is waited for after this, so that its caller is still told that nothing was sent.
    pub(crate) drain_deadline: CancellationToken,
    /// Its prefix is taken off the path or put on it, as the agent needs.
    pub(crate) public_base: Option<BaseUrl>,
    /// Absent if anyone may call.
    pub(crate) access_control: Option<Arc<AccessControl>>,
    pub(crate) source: Source,
    pub(crate) trusted_proxies: Vec<IpRange>,
    /// Whether tasks are private, so that a call has to read in only one way.
    pub(crate) is_strict: bool,
}

pub(crate) fn layer(reader: CallReader) -> FnLayer {
    let reader = Rc::new(reader);
    from_fn(move |mut request, inner| {
        let (reader, inner) = (reader.clone(), inner.clone());
        Box::pin(async move {
            reader.read(&mut request).await;
            inner.call(request).await
        })
    })
}

impl CallReader {
    async fn read(&self, request: &mut Request) {
        let (caller, is_refused) = (request.client().ip, request.client().refusal.is_some());
        let mut view = self.view.borrow().clone();
        // An agent that was away may be back with other routes, and no call may slip past those.
        if let Some(discovery) = self.discovery.as_ref().filter(|_| view.is_absent && !is_refused) {
            Box::pin(discovery.refresh_card()).await;
            view = self.view.borrow().clone();
        }
        let route = self.find_route(request, &view);
        let audience = self.audience_of(request, &route);
        let access = self.check_access(request, audience).await;
        let (identity, is_grpc) = (access.caller.clone(), is_grpc(request.headers()));
        let is_read = route.endpoint.binding.is_some() && !is_refused && access.refusal.is_none();
        let is_strict = self.is_strict || access.depends_on_operation();
        if is_read {
            self.read_start(request.body_mut()).await;
            if !request.body().is_read() && (is_strict || self.wants_whole(request, &route, &view))
            {
                let CallerKey(whose) = self.caller_of(request, identity.clone());
                let reading = self.read_ahead.read_rest(request.body_mut(), is_grpc, whose);
                Box::pin(self.drain_deadline.run_until_cancelled(reading)).await;
            }
        }
        // Later layers refuse a call on a doubtful route, and one whose body has failed.
        let is_strict =
            is_strict && is_read && route.is_certain && request.body().fault().is_none();
        let ((mut call, scanner), mut refusal) = match is_strict
            .then(|| read_strictly(request, &route))
        {
            Some(Ok(call)) => ((call, None), None),
            failed => (scan(request, route), failed.and_then(Result::err).map(Fault::Ambiguous)),
        };
        (call.caller, call.identity, call.is_grpc) = (Some(caller), identity, is_grpc);
        call.has_open_path = audience == Audience::OpenPath;
        if let Some(control) = &self.access_control {
            // The activator may not know the routes yet. The broker that it wakes checks the rules too.
            let is_too_early = self.discovery.is_none() && view.routes.is_guessing();
            // A later layer refuses a call whose body has failed, and names that cause.
            let is_refused_anyway = refusal.is_some() || request.body().fault().is_some();
            let checked = Some(&call).filter(|_| !is_too_early && !is_refused_anyway);
            refusal = control.conclude(&access, checked).or(refusal);
            // Until the agent has shown its routes, any POST is taken for A2A. A webhook's sender
            // tries again after a 503, and not after a 401.
            let is_unknown = view.is_absent && view.routes.is_guessing();
            if is_unknown && control.is_open_path(request.uri().path()) {
                refusal = refusal.and(Some(Fault::AgentUnreachable));
            }
        }
        let call = Arc::new(call);
        if let Some(scanner) = scanner {
            request.body_mut().scan_rest(scanner, &call);
        }
        request.extensions_mut().insert(call);
        if let Some(fault) = refusal {
            request.extensions_mut().insert(Refused(fault));
        }
    }

    fn audience_of(&self, request: &Request, route: &RouteMatch) -> Audience {
        let Some(control) = &self.access_control else { return Audience::Public };
        let is_plain_http = || {
            route.endpoint.binding.is_none()
                && !is_grpc(request.headers())
                && !request.headers().contains_key(header::UPGRADE)
        };
        match is_public(request, route) {
            true => Audience::Public,
            false if control.is_open_path(request.uri().path()) && is_plain_http() => {
                Audience::OpenPath
            }
            false => Audience::Callers,
        }
    }

    async fn check_access(&self, request: &mut Request, audience: Audience) -> Access {
        let known = match self.source {
            Source::Caller => request.client().agent.clone(),
            Source::Sibling => {
                request.headers().get(CALLER_HEADER).and_then(Caller::from_header).map(Arc::new)
            }
        };
        match &self.access_control {
            Some(control) => {
                control.check(known, request.headers_mut(), audience, self.source).await
            }
            None => Access::granted_to(known),
        }
    }

    /// Its body is unread, so a tenant does not count. Nor is the client in `X-Forwarded-For` yet.
    fn caller_of(&self, request: &Request, identity: Option<Arc<Caller>>) -> CallerKey {
        let (client, trusted) = (request.client().ip, &self.trusted_proxies);
        let is_proxy =
            matches!(self.source, Source::Sibling) || trusted.iter().any(|it| it.contains(client));
        let address =
            || caller_address(request.headers(), trusted).filter(|_| is_proxy).or(Some(client));
        CallerKey::of(&CallInfo { identity, ..CallInfo::default() }, address)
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
        // Some servers take no notice of the method, so what is no real preflight may run as a call.
        let is_disguised = request.method() == Method::OPTIONS && !could_be_preflight(request);
        let method = if is_disguised { &Method::POST } else { request.method() };
        let route = view.routes.classify(method, request.uri().path());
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
    async fn read_start(&self, body: &mut RequestBody) {
        body.start_upload_timeout();
        // Most bodies come with their head, and need no timer.
        if poll_immediate(self.read_ahead.read_start(body)).await.is_none() {
            Box::pin(self.drain_deadline.run_until_cancelled(self.wait_for_start(body))).await;
        }
    }

    fn wants_whole(&self, request: &Request, route: &RouteMatch, view: &AgentView) -> bool {
        let for_this_stack = match &self.read_whole {
            ReadWhole::Never => false,
            ReadWhole::IfAnyOf(siblings) => !siblings.is_empty(),
            ReadWhole::Always => true,
        };
        for_this_stack
            || view.offer.as_ref().is_some_and(|it| may_be_translated(request, route, it))
    }

    /// At a full cap with no queue a slow body is not waited for, since its call will be refused.
    async fn wait_for_start(&self, body: &mut RequestBody) {
        let briefly = timeout(limits::REFUSAL_READ_TIME, self.read_ahead.read_start(body)).await;
        let refuses = |cap: &Cap| cap.is_full() && !cap.rules().has_queue();
        if briefly.is_err() && !self.cap.as_deref().is_some_and(refuses) {
            self.read_ahead.read_start(body).await;
        }
    }
}

/// Whether it fetches the public card or is a browser's preflight, and surely does nothing else.
fn is_public(request: &Request, route: &RouteMatch) -> bool {
    let has = |name| request.headers().contains_key(name);
    let is_card = route.endpoint.operation == Operation::GetPublicCard && route.is_certain;
    let is_preflight = could_be_preflight(request) && has(header::ACCESS_CONTROL_REQUEST_METHOD);
    (is_card || is_preflight) && request.body().is_end_stream() && !has(header::UPGRADE)
}

fn could_be_preflight(request: &Request) -> bool {
    request.method() == Method::OPTIONS
        && request.body().is_end_stream()
        && !is_grpc(request.headers())
}

/// A JSON-RPC method may come last, and until then the call may be of either version.
fn may_be_translated(request: &Request, route: &RouteMatch, offer: &Offer) -> bool {
    let mut scanner = RequestScanner::default();
    if route.endpoint.binding == Some(Binding::JsonRpc) {
        scanner.feed(request.body().buffered());
    }
    Version::ALL.into_iter().any(|version| {
        let (operation, version) = scanner.method().unwrap_or((Operation::SendMessage, version));
        let endpoint = Endpoint { operation, version, ..route.endpoint };
        offer.upstream_for(endpoint, request.uri().path(), request.headers()).is_some()
    })
}

/// Also returns the scanner, if the rest of the body may have more for it.
fn scan(request: &Request, route: RouteMatch) -> (CallInfo, Option<RequestScanner>) {
    let is_json = matches!(route.endpoint.binding, Some(Binding::JsonRpc | Binding::Rest));
    let mut scanner = is_json.then(RequestScanner::default);
    let plain = PlainBody::of(request.headers(), request.body().buffered(), UNPACKED_REQUEST_BYTES);
    let is_whole = request.body().is_read() && plain.error.is_none();
    scanner.iter_mut().for_each(|scanner| scanner.feed(&plain.bytes));
    let call = describe_call(route, scanner.as_mut(), &plain.bytes, is_whole);
    let scanner = scanner.filter(|_| call.is_provisional && coding_of(request.headers()).is_none());
    (call, scanner)
}

/// A compressed body goes on unpacked, so that the agent gets the very bytes that were read here.
fn read_strictly(request: &mut Request, route: &RouteMatch) -> Result<CallInfo, Ambiguity> {
    if !request.body().is_whole() {
        return Err(Ambiguity::Incomplete);
    }
    let codings = [header::CONTENT_ENCODING, grpc::ENCODING];
    if request.headers().keys().any(|name| codings.contains(name)) {
        let plain =
            PlainBody::of(request.headers(), request.body().buffered(), UNPACKED_REQUEST_BYTES);
        if plain.error.is_some() {
            return Err(Ambiguity::Coding);
        }
        if let Cow::Owned(bytes) = plain.bytes {
            request.body_mut().replace(bytes.into());
            request.headers_mut().remove(header::CONTENT_LENGTH);
        }
        codings.into_iter().for_each(|name| _ = request.headers_mut().remove(name));
    }
    strict::read_call(route, request.uri(), request.headers(), request.body().buffered())
}
