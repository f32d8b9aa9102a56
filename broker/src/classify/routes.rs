//! Which paths on the agent are A2A.

use http::{Method, Uri, uri::PathAndQuery};

use super::{
    Operation, Transport,
    path::{below, normalise, with_or_without_tenant},
};
use crate::BaseUrl;

const CARD_NAMES: [&str; 2] = [kynomesh_proto::sdk::CARD_PATH, "/.well-known/agent.json"];
/// Where the 0.3 SDK's JSON-RPC server also offers the extended card.
const LEGACY_EXTENDED_CARD: &str = "/agent/authenticatedextendedcard";

/// Normalised paths on the agent.
#[derive(Clone, Debug, Default)]
pub(crate) struct Routes {
    jsonrpc: Vec<String>,
    rest: Vec<String>,
    card: String,
    /// The agent has not yet said where its routes are, so whatever looks like A2A is.
    guessing: bool,
}

impl Routes {
    pub(crate) fn new(card_path: &str, guessing: bool) -> Self {
        Self { card: normalise(card_path).into(), guessing, ..Self::default() }
    }

    /// Takes a path with an optional query. gRPC needs no route: its service's name tells.
    pub(crate) fn add(&mut self, transport: Transport, path: &str) {
        let paths = match transport {
            Transport::JsonRpc => &mut self.jsonrpc,
            Transport::Rest => &mut self.rest,
            Transport::Grpc | Transport::Passthrough => return,
        };
        let path = normalise(path.split(['?', '#']).next().unwrap_or_default()).into_owned();
        if !paths.contains(&path) {
            paths.push(path);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.jsonrpc.is_empty() && self.rest.is_empty()
    }

    /// Returns nothing for ordinary passthrough. The content type plays no part, since agents
    /// run a call whatever it says.
    pub(super) fn classify(&self, method: &Method, path: &str) -> Option<(Transport, Operation)> {
        let path = &*normalise(path);
        let reads = matches!(*method, Method::GET | Method::HEAD);
        if method == Method::POST {
            if let Some(class) = grpc(path) {
                return Some(class);
            }
            if self.jsonrpc.iter().any(|route| route == path) {
                return Some((Transport::JsonRpc, Operation::Other));
            }
        }
        if reads && (path == self.card || CARD_NAMES.iter().any(|name| path.ends_with(name))) {
            return Some((Transport::Passthrough, Operation::PublicCard));
        }
        if reads && path.ends_with(LEGACY_EXTENDED_CARD) {
            return Some((Transport::Rest, Operation::ExtendedCard));
        }
        match self.rest_operation(method, path) {
            Some(operation) => Some((Transport::Rest, operation)),
            None if self.guessing && method == Method::POST => {
                Some((Transport::JsonRpc, Operation::Other))
            }
            None => None,
        }
    }

    fn rest_operation(&self, method: &Method, path: &str) -> Option<Operation> {
        if self.guessing {
            return path.match_indices('/').find_map(|(at, _)| rest(method, &path[at..]));
        }
        // The specification puts a tenant after the prefix; the Python server puts it before.
        with_or_without_tenant(path)
            .flat_map(|path| self.rest.iter().filter_map(|prefix| below(prefix, path)))
            .flat_map(with_or_without_tenant)
            .find_map(|route| rest(method, below("/v1", route).unwrap_or(route)))
    }

    /// The agent's own path for a request that still has the public prefix, which some gateways
    /// strip and others leave.
    pub(super) fn without_prefix(&self, base: &BaseUrl, uri: &Uri) -> Option<PathAndQuery> {
        if base.prefix().is_empty() {
            return None;
        }
        let stripped = base.strip(uri.path())?;
        // The agent's routes may begin with the same word as the prefix.
        let prefix = normalise(base.prefix());
        let is_lookalike = |path| {
            let path = normalise(path);
            let mut routes = self.jsonrpc.iter().chain(&self.rest);
            routes.any(|route| below(&prefix, route).is_some() && below(route, &path).is_some())
        };
        if is_lookalike(uri.path()) && !is_lookalike(stripped) {
            return None;
        }
        let path = if stripped.is_empty() { "/" } else { stripped };
        let query = uri.query().map(|query| format!("?{query}"));
        format!("{path}{}", query.unwrap_or_default()).try_into().ok()
    }
}

fn grpc(path: &str) -> Option<(Transport, Operation)> {
    let (service, method) = path.strip_prefix('/')?.split_once('/')?;
    match service.rsplit('.').next()? {
        "a2aservice" => Some((Transport::Grpc, Operation::of_grpc(method))),
        "serverreflection" if service.starts_with("grpc.reflection.") => {
            Some((Transport::Passthrough, Operation::Reflection))
        }
        _ => None,
    }
}

/// The operation at a route below a REST prefix. The forms with a slash for the colon are the
/// Rust SDK's.
fn rest(method: &Method, route: &str) -> Option<Operation> {
    match route {
        _ if method == Method::OPTIONS => None,
        "/extendedagentcard" | "/card" | "/agent-card/extended" => Some(Operation::ExtendedCard),
        "/message:send" | "/message:stream" | "/message/send" | "/message/stream" => {
            Some(Operation::Send)
        }
        _ => {
            let task = below("/tasks", route)?;
            let has_verb =
                |verb| task.strip_suffix(verb).is_some_and(|it: &str| it.ends_with([':', '/']));
            Some(match *method {
                Method::POST if has_verb("cancel") => Operation::Cancel,
                _ if has_verb("subscribe") => Operation::Subscribe,
                Method::GET if task.is_empty() => Operation::List,
                Method::GET if task.matches('/').count() == 1 => Operation::Get,
                _ => Operation::Other,
            })
        }
    }
}
