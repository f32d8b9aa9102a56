//! All in a request by which an agent may tell one caller from another.
//!
//! A value is *compared* if it is known to be a credential: a reader of the journal needs the same
//! one. It is *unknown* if it may be one, such as a gateway's `X-Forwarded-User`.

use std::{
    hash::{BuildHasher, Hash, Hasher, RandomState},
    sync::LazyLock,
};

use aws_lc_rs::digest::{Context, SHA256};
use bytes::Bytes;
use http::{HeaderName, HeaderValue, header};
use kynomesh_a2a::{CallInfo, Caller, card::security::CredentialPlaces};

use crate::net::{Request, RequestExt};

/// Its key is secret, so that no caller can give its request the shape of another's.
static SHAPES: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// They are kept in memory only, and only the scope leaves the broker.
#[derive(Clone, Default)]
pub(crate) struct Credentials {
    /// A digest of the verified caller, the tenant and the compared values. Empty if there are none.
    pub(crate) scope: Bytes,
    /// Whether one of the compared values is a credential that only the agent can check.
    pub(crate) needs_agent: bool,
    /// The same for two requests that differ in nothing but their scope, as far as an agent could
    /// use it to name a caller.
    pub(crate) shape: u64,
    compared: Values,
    unknown: Values,
}

/// Which of the values a question carries. Each has those of the one before it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Replay {
    Nothing,
    Compared,
    All,
}

#[derive(Clone, Default)]
struct Values {
    headers: Vec<(HeaderName, HeaderValue)>,
    /// Each is `name=value`, as it was written.
    cookies: Vec<Box<[u8]>>,
    query: Vec<Box<str>>,
}

enum Role {
    Compared,
    /// A token that the broker has verified. The caller's name stands in for it.
    Verified,
    Cookies,
    Unknown,
    /// It says where the call comes from or goes to. The broker's own questions cannot repeat that.
    Circumstance,
    /// It differs from one call of a caller to the next, and so cannot name that caller.
    OfOneCall,
}

impl Credentials {
    pub(crate) fn of(request: &Request, places: &CredentialPlaces) -> Self {
        let (call, mut this, mut shape) = (request.info(), Self::default(), SHAPES.build_hasher());
        let (caller, mut token) = (call.identity.as_deref(), None);
        for (name, value) in request.headers() {
            name.as_str().hash(&mut shape);
            match role_of(name.as_str(), places, caller) {
                Role::Compared => this.compared.headers.push(copy(name, value)),
                Role::Verified => token = Some(copy(name, value)),
                Role::Cookies => this.add_cookies(value, places),
                Role::Unknown => this.unknown.headers.push(copy(name, value)),
                Role::Circumstance => value.hash(&mut shape),
                Role::OfOneCall => {}
            }
        }
        request.uri().query().inspect(|query| this.add_query(query, places));
        let Values { headers, cookies, query } = &this.unknown;
        (headers, cookies, query, call.tenant.is_empty(), request.uri().path()).hash(&mut shape);
        (this.compared.cookies.len(), this.compared.query.len()).hash(&mut shape);
        // A tenant may be in the part of the body that has not been read.
        this.shape = if request.body().is_read() { shape.finish() } else { fastrand::u64(..) };
        this.needs_agent = !this.compared.is_empty();
        this.scope = scope(caller, &call.tenant, &this.compared);
        this.compared.headers.extend(token);
        this
    }

    fn add_cookies(&mut self, header: &HeaderValue, places: &CredentialPlaces) {
        for cookie in header.as_bytes().split(|byte| *byte == b';').map(<[u8]>::trim_ascii) {
            let is_named = places.cookies.iter().any(|name| has_name(cookie, name));
            if is_named { &mut self.compared } else { &mut self.unknown }
                .cookies
                .push(cookie.into());
        }
    }

    fn add_query(&mut self, query: &str, places: &CredentialPlaces) {
        for pair in query.split('&').filter(|it| !it.is_empty()) {
            if places.query.iter().any(|name| has_name(pair.as_bytes(), name)) {
                self.compared.query.push(pair.into());
            } else if !pair.to_ascii_lowercase().starts_with("a2a-version=") {
                self.unknown.query.push(pair.into());
            }
        }
    }

    /// Whether there is no value, and so none that could expire.
    pub(crate) fn is_empty(&self) -> bool {
        self.compared.is_empty() && self.unknown.is_empty()
    }

    /// Whether the scope has a verified caller or a credential. A tenant is neither.
    pub(super) fn names_somebody(&self, call: &CallInfo) -> bool {
        call.identity.is_some() || self.needs_agent
    }

    pub(super) fn digest_of_unknown(&self) -> Bytes {
        let Values { headers, cookies, query } = &self.unknown;
        let mut headers: Vec<_> =
            headers.iter().map(|(name, it)| [name.as_ref(), it.as_bytes()]).collect();
        headers.sort_by_key(|[name, _]| *name);
        let others = cookies.iter().map(|it| &**it).chain(query.iter().map(|it| it.as_bytes()));
        digest_of(headers.into_iter().flatten().chain(others))
    }

    pub(crate) fn has_unknown(&self) -> bool {
        !self.unknown.is_empty()
    }

    pub(crate) fn unknown_headers(&self) -> Vec<String> {
        let cookie = self.unknown.cookies.first().map(|_| &header::COOKIE);
        let names = self.unknown.headers.iter().map(|(name, _)| name);
        names.chain(cookie).map(HeaderName::to_string).collect()
    }

    /// Returns nothing if the result would be no valid request.
    pub(super) fn add_to(&self, request: &mut http::Request<Bytes>, replay: Replay) -> Option<()> {
        let both = [&self.compared, &self.unknown];
        let chosen = &both[..replay as usize];
        for (name, value) in chosen.iter().flat_map(|it| &it.headers) {
            request.headers_mut().append(name, value.clone());
        }
        let cookies: Vec<_> = chosen.iter().flat_map(|it| &it.cookies).map(|it| &**it).collect();
        if !cookies.is_empty() {
            request.headers_mut().insert(header::COOKIE, cookies.join(&b"; "[..]).try_into().ok()?);
        }
        let mut pairs: Vec<_> = chosen.iter().flat_map(|it| &it.query).map(|it| &**it).collect();
        if !pairs.is_empty() {
            pairs.extend(request.uri().query());
            let target = format!("{}?{}", request.uri().path(), pairs.join("&"));
            *request.uri_mut() = target.try_into().ok()?;
        }
        Some(())
    }
}

impl Values {
    fn is_empty(&self) -> bool {
        self.headers.is_empty() && self.cookies.is_empty() && self.query.is_empty()
    }
}

fn role_of(name: &str, places: &CredentialPlaces, caller: Option<&Caller>) -> Role {
    let begins_with = |prefixes: &[&str]| prefixes.iter().any(|it| name.starts_with(it));
    match name {
        "authorization" if caller.is_some_and(Caller::has_token) => Role::Verified,
        "authorization" | "x-api-key" => Role::Compared,
        _ if places.headers.iter().any(|it| it == name) => Role::Compared,
        "cookie" => Role::Cookies,
        "content-length"
        | "date"
        | "grpc-timeout"
        | "last-event-id"
        | "idempotency-key"
        | "kynomesh-cause"
        | "traceparent"
        | "tracestate"
        | "b3"
        | "sentry-trace"
        | "cf-ray"
        | "x-request-id"
        | "x-correlation-id"
        | "x-amzn-trace-id"
        | "x-cloud-trace-context" => Role::OfOneCall,
        // The scope has this one.
        "x-kynomesh-caller" => Role::OfOneCall,
        "host"
        | "accept"
        | "user-agent"
        | "a2a-version"
        | "a2a-extensions"
        | "x-a2a-extensions"
        | "x-forwarded-for"
        | "x-forwarded-host"
        | "x-forwarded-proto"
        | "x-forwarded-port"
        | "x-forwarded-scheme"
        | "x-real-ip"
        | "forwarded"
        | "via"
        | "te"
        | "grpc-encoding"
        | "grpc-accept-encoding"
        | "origin"
        | "referer"
        | "cache-control"
        | "pragma"
        | "priority" => Role::Circumstance,
        _ if begins_with(&["x-b3-", "x-datadog-"]) => Role::OfOneCall,
        _ if begins_with(&["accept-", "content-", "sec-", "x-envoy-"]) => Role::Circumstance,
        _ => Role::Unknown,
    }
}

/// The original value would keep the whole head in memory.
fn copy(name: &HeaderName, value: &HeaderValue) -> (HeaderName, HeaderValue) {
    (name.clone(), HeaderValue::from_bytes(value.as_bytes()).unwrap_or_else(|_| value.clone()))
}

fn has_name(pair: &[u8], name: &str) -> bool {
    pair.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(b"="))
}

/// The journal stores what follows from this, so it must never change.
fn scope(caller: Option<&Caller>, tenant: &[u8], compared: &Values) -> Bytes {
    if caller.is_none() && tenant.is_empty() && compared.is_empty() {
        return Bytes::new();
    }
    let headers = compared.headers.iter().map(|(name, it)| (name.as_str(), it.as_bytes()));
    let cookies = compared.cookies.iter().map(|it| (":cookie", &**it));
    let query = compared.query.iter().map(|it| (":query", it.as_bytes()));
    let mut values: Vec<_> = headers.chain(cookies).chain(query).collect();
    // Values of one name keep their order, since an agent may read only the first.
    values.sort_by_key(|(name, _)| *name);
    let values = values.into_iter().flat_map(|(name, value)| [name.as_bytes(), value]);
    digest_of([caller.map_or("", Caller::name).as_bytes(), tenant].into_iter().chain(values))
}

/// No other list of parts has the same one.
pub(super) fn digest_of<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Bytes {
    let mut digest = Context::new(&SHA256);
    for part in parts {
        digest.update(&(part.len() as u64).to_be_bytes());
        digest.update(part);
    }
    Bytes::copy_from_slice(digest.finish().as_ref())
}
