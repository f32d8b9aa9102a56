//! A call on its way through the stack, and the reply that comes back.

use std::{mem, pin::Pin, rc::Rc};

use bytes::Bytes;
use futures::stream;
use http::{HeaderMap, HeaderValue, Request, Response, Uri, header, request, uri::PathAndQuery};
use http_body::Frame;
use http_body_util::{BodyExt, Full, Limited, StreamBody};
use hyper::body::Incoming;

use crate::{
    BaseUrl, Config,
    admission::Slot,
    agent::FORWARDED_PROTO,
    base_url::host_ip,
    classify::{Class, Operation, Transport},
    fault::{Dialect, Fault},
    listener::Caller,
    request_body::RequestBody,
    scan::{Ids, Shape},
};

/// The body of a reply. A step that watches it wraps it.
pub(crate) type Body = Pin<Box<dyn http_body::Body<Data = Bytes, Error = Fault>>>;

/// The agent's answer, or the broker's in its place.
pub(crate) type Reply = Response<Body>;

/// A body that is complete already.
pub(crate) fn whole(bytes: impl Into<Bytes>) -> Body {
    Box::pin(Full::new(bytes.into()).map_err(|never| match never {}))
}

/// The same with trailers. It states no length, which would leave no room for them on HTTP/1.1.
pub(crate) fn with_trailers(bytes: Bytes, trailers: HeaderMap) -> Body {
    Box::pin(StreamBody::new(stream::iter([Frame::data(bytes), Frame::trailers(trailers)].map(Ok))))
}

/// All of a body, and its trailers.
pub(crate) async fn read_whole(
    body: Body,
    limit: usize,
    too_large: Fault,
) -> Result<(Bytes, Option<HeaderMap>), Fault> {
    let all = Limited::new(body, limit).collect().await;
    let all = all.map_err(|error| error.downcast_ref().copied().unwrap_or(too_large))?;
    let trailers = all.trailers().cloned();
    Ok((all.to_bytes(), trailers))
}

/// Whether nothing follows this, which a poll of `body` has just given.
pub(crate) fn is_last(piece: &Option<Result<Frame<Bytes>, Fault>>, body: &Body) -> bool {
    !matches!(piece, Some(Ok(frame)) if frame.is_data()) || body.is_end_stream()
}

/// A request, and what the steps so far have found out about it.
pub(crate) struct Call {
    pub(crate) head: request::Parts,
    pub(crate) body: RequestBody,
    pub(crate) caller: Rc<Caller>,
    pub(crate) class: Class,
    /// Its place under the cap.
    pub(crate) slot: Option<Slot>,
    /// The protocol to which the agent is asked to switch.
    pub(crate) upgrade: Option<HeaderValue>,
}

impl Call {
    /// Boxed, because every step's future holds it.
    pub(crate) fn new(request: Request<Incoming>, caller: Rc<Caller>) -> Box<Self> {
        let (head, body) = request.into_parts();
        Box::new(Self {
            body: RequestBody::new(body, head.version, caller.busy()),
            class: Class::passthrough(&head.headers),
            head,
            caller,
            slot: None,
            upgrade: None,
        })
    }

    /// The same call with another body, which is whole.
    pub(crate) fn with_body(&self, body: Bytes) -> Box<Self> {
        let (head, caller) = (self.head.clone(), self.caller.clone());
        Box::new(Self {
            head,
            body: self.body.replaced(body),
            caller,
            class: self.class,
            slot: None,
            upgrade: None,
        })
    }

    /// What the caller asks for, as far as is known.
    pub(crate) fn operation(&self) -> Operation {
        match self.body.envelope() {
            // A body that is still arriving may name a second method, which the agent would obey.
            Some(envelope) => match envelope.borrow().operation() {
                operation if operation.may_pass_the_cap() && !self.body.is_read() => {
                    Operation::Other
                }
                operation => operation,
            },
            None => self.class.operation,
        }
    }

    /// The shape in which this caller expects an error.
    pub(crate) fn dialect(&self) -> Dialect {
        match self.body.envelope() {
            Some(envelope) => Dialect::JsonRpc(envelope.clone()),
            None if self.class.speaks_grpc => Dialect::Grpc,
            None => Dialect::Rest,
        }
    }

    pub(crate) fn is_a2a(&self) -> bool {
        self.class.transport != Transport::Passthrough
    }

    /// Whether it gives the agent work. Only a message is so large that its method is yet to come.
    pub(crate) fn is_work(&self) -> bool {
        matches!(self.operation(), Operation::Send | Operation::SendStream)
            || !self.body.is_read()
                && self.body.envelope().is_some_and(|it| !it.borrow().has_method())
    }

    /// The task and the context in as much of the request as is held.
    pub(crate) fn ids(&self) -> Ids {
        let (path, body) = (self.head.uri.path(), self.body.held());
        match self.class.transport {
            Transport::Grpc => Ids::of_grpc(path, body),
            Transport::Rest if !self.is_work() => Ids::of_path(path),
            _ => Ids::of_json(body),
        }
    }

    /// Where the reply names a task, if it concerns one.
    pub(crate) fn reply_shape(&self) -> Shape {
        match self.operation() {
            Operation::Get | Operation::Cancel if self.class.transport != Transport::JsonRpc => {
                Shape::Task
            }
            Operation::Get | Operation::Cancel | Operation::Subscribe => Shape::Wrapped,
            _ if self.is_work() => Shape::Wrapped,
            _ => Shape::Nameless,
        }
    }

    /// The host that the caller asked for.
    pub(crate) fn host(&self) -> Option<HeaderValue> {
        match self.head.uri.authority() {
            Some(authority) => HeaderValue::from_str(authority.as_str()).ok(),
            None => self.head.headers.get(header::HOST).cloned(),
        }
    }

    /// Replaces the path and the query.
    pub(crate) fn set_path(&mut self, path: PathAndQuery) {
        let mut parts = mem::take(&mut self.head.uri).into_parts();
        parts.path_and_query = Some(path);
        self.head.uri = Uri::from_parts(parts).unwrap_or_default();
    }

    /// The way in which the caller came to the broker.
    pub(crate) fn approach(&self) -> Approach {
        let secure = match self.caller.is_sibling {
            true => self.head.headers.get(FORWARDED_PROTO).is_some_and(|proto| proto == "https"),
            false => self.caller.secure,
        };
        Approach { host: self.host(), secure, caller: self.caller.clone() }
    }

    /// Answers in the agent's place.
    pub(crate) async fn refuse(mut self: Box<Self>, fault: Fault) -> Reply {
        self.body.skip_to_id().await;
        fault.reply(&self.dialect())
    }
}

/// The scheme and host that a caller used. Few replies need them, so they are parsed on demand.
pub(crate) struct Approach {
    host: Option<HeaderValue>,
    secure: bool,
    caller: Rc<Caller>,
}

impl Approach {
    /// The origin that the caller named, or else the socket that it reached.
    pub(crate) fn origin(&self) -> Option<BaseUrl> {
        let origin = |host: &str| BaseUrl::of_caller(self.secure, host);
        let named = self.host.as_ref().and_then(|host| origin(host.to_str().ok()?));
        named.or_else(|| origin(&self.caller.reached.to_string()))
    }

    /// The address to advertise to this caller.
    pub(crate) fn advertised(&self, config: &Config) -> Option<BaseUrl> {
        let is_own = |origin: &BaseUrl| {
            config.service_names.iter().any(|name| name == origin.host().trim_end_matches('.'))
                || host_ip(origin.host()).is_some_and(|ip| ip.is_loopback())
        };
        config.public_base_url.clone().or_else(|| match config.service_names.first() {
            Some(_) => self.origin().filter(is_own).or_else(|| config.usual_base()),
            None => self.origin(),
        })
    }
}
