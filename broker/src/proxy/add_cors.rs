//! Lets a page read the broker's own errors and the journal's answers, if the agent lets that page
//! read its replies.
//!
//! The broker repeats what the agent has said of each origin. If the agent has said nothing and
//! cannot be asked, a page that sends no cookies may read errors, since they hold nothing of the agent's.

use std::{cell::RefCell, collections::HashMap, rc::Rc, time::Duration};

use http::{HeaderMap, HeaderValue, Method, Uri, header};
use kynomesh_a2a::Operation;
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use crate::{
    journal::FromJournal,
    net::{Fault, FnLayer, RequestExt, from_fn},
    upstream::{AgentClient, own_request},
};

/// How many origins each worker remembers, and when it would ask about one again.
const ORIGINS: usize = 256;
const MEMORY_TIME: Duration = Duration::from_secs(600);
/// The longest name of a host, with a scheme and a port.
const ORIGIN_BYTES: usize = 300;
/// How long a refusal waits for the agent to answer the broker's own preflight.
const PREFLIGHT_TIME: Duration = Duration::from_secs(1);

/// The activator has no `agent` to ask, and knows only what the replies that have passed it said.
pub(crate) fn layer(agent: Option<Rc<AgentClient>>) -> FnLayer {
    let origins = Rc::new(Origins { agent, known: RefCell::default(), asking: Mutex::default() });
    from_fn(move |request, inner| {
        let origin = request.headers().get(header::ORIGIN).filter(|it| it.len() <= ORIGIN_BYTES);
        let Some(origin) = origin.cloned() else { return inner.call(request) };
        let (method, uri) = (request.method().clone(), request.uri().clone());
        let is_preflight = request.info().operation() == Operation::Preflight;
        let is_on_route = request.info().has_certain_route;
        let (replying, origins) = (inner.call(request), origins.clone());
        Box::pin(async move {
            let mut reply = replying.await?;
            let fault = reply.extensions().get::<Fault>().copied();
            if fault.is_none() && reply.extensions().get::<FromJournal>().is_none() {
                // A reply with no CORS header may just be a page that the policy leaves out.
                let access = Access::of(reply.headers(), &origin);
                if is_preflight || access != Access::Denied {
                    origins.remember(&origin, access);
                }
                return Ok(reply);
            }
            // The browser's preflight may have gone to another replica.
            if fault.is_none_or(|it| may_ask_agent(it, is_on_route))
                && origins.recent(&origin).is_none()
            {
                let _ = timeout(PREFLIGHT_TIME, origins.ask_agent(&origin, method, uri)).await;
            }
            let if_unknown = if fault.is_some() { Access::Allowed } else { Access::Denied };
            origins.last_known(&origin).unwrap_or(if_unknown).write_to(reply.headers_mut(), origin);
            Ok(reply)
        })
    })
}

/// A refusal must not bring the agent a request for a path that no caller may reach.
fn may_ask_agent(fault: Fault, is_on_route: bool) -> bool {
    match fault {
        Fault::Overloaded | Fault::NoTurn(_) | Fault::CallerAtLimit(_) => true,
        Fault::AgentUnreachable | Fault::TooManyConnections | Fault::TlsRequired => false,
        _ => is_on_route,
    }
}

/// What the agent allows an origin.
#[derive(Clone, Copy, PartialEq)]
enum Access {
    Denied,
    Allowed,
    AllowedWithCredentials,
}

impl Access {
    fn of(reply: &HeaderMap, origin: &HeaderValue) -> Self {
        let credentials = reply.get(header::ACCESS_CONTROL_ALLOW_CREDENTIALS);
        match reply.get(header::ACCESS_CONTROL_ALLOW_ORIGIN) {
            Some(named) if named == origin && credentials.is_some_and(|it| it == "true") => {
                Self::AllowedWithCredentials
            }
            Some(named) if named == origin || named == "*" => Self::Allowed,
            _ => Self::Denied,
        }
    }

    fn write_to(self, reply: &mut HeaderMap, origin: HeaderValue) {
        let text = HeaderValue::from_static;
        reply.append(header::VARY, text("origin"));
        if self != Self::Denied {
            reply.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            reply.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, text("retry-after"));
        }
        if self == Self::AllowedWithCredentials {
            reply.insert(header::ACCESS_CONTROL_ALLOW_CREDENTIALS, text("true"));
        }
    }
}

struct Origins {
    agent: Option<Rc<AgentClient>>,
    known: RefCell<HashMap<Vec<u8>, (Access, Instant)>>,
    /// Held during a preflight. The agent may be at its cap, so it gets only one at a time.
    asking: Mutex<()>,
}

impl Origins {
    fn last_known(&self, origin: &HeaderValue) -> Option<Access> {
        self.known.borrow().get(origin.as_bytes()).map(|(access, _)| *access)
    }

    fn recent(&self, origin: &HeaderValue) -> Option<Access> {
        let (access, since) = *self.known.borrow().get(origin.as_bytes())?;
        (since.elapsed() < MEMORY_TIME).then_some(access)
    }

    fn remember(&self, origin: &HeaderValue, access: Access) {
        let mut known = self.known.borrow_mut();
        if known.len() >= ORIGINS {
            known.clear();
        }
        known.insert(origin.as_bytes().into(), (access, Instant::now()));
    }

    /// Sends the preflight that a browser would have sent.
    async fn ask_agent(&self, origin: &HeaderValue, method: Method, uri: Uri) {
        let _asking = self.asking.lock().await;
        let preflight = http::Request::options(uri)
            .header(header::ORIGIN, origin)
            .header(header::ACCESS_CONTROL_REQUEST_METHOD, method.as_str());
        if self.recent(origin).is_none()
            && let Some(agent) = &self.agent
            && let Ok(preflight) = preflight.body(Default::default()).map(own_request)
            && let Ok(reply) = agent.http.send(preflight).await
            && !reply.status().is_server_error()
        {
            self.remember(origin, Access::of(reply.headers(), origin));
        }
    }
}
