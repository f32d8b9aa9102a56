//! Finds the binding, version and operation of a request from its method and its path.

use http::Method;

use crate::{
    call_info::Endpoint,
    operations::{Binding, Operation, REST_ALIASES, TABLE, Version},
    path::{PathReading, Prefix, Segment, has_dot_segment},
    url::BaseUrl,
};

/// Where clients look for a card: the path of 1.0 and 0.3, and that of earlier versions.
pub const CARD_PATHS: [&str; 2] = ["/.well-known/agent-card.json", "/.well-known/agent.json"];
/// Where the JSON-RPC server of the Python SDK 0.3 also offers the extended card.
const LEGACY_EXTENDED_CARD: &str = "/agent/authenticatedExtendedCard";

/// What the method and the path say about a request.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RouteMatch {
    /// On JSON-RPC, only the binding is known from the path.
    pub endpoint: Endpoint,
    /// The tenant in a REST path, or empty.
    pub tenant: String,
    /// The task's id in a REST path, or empty.
    pub task: String,
    /// Whether the path surely leads to a route that the agent has declared. If not, it only
    /// resembles such a route, and on some server it may lead anywhere.
    pub is_certain: bool,
}

impl RouteMatch {
    fn new(binding: Option<Binding>, version: Version, operation: Operation) -> Self {
        Self {
            endpoint: Endpoint { binding, version, operation },
            is_certain: true,
            ..Self::default()
        }
    }

    fn certain_if(self, condition: bool) -> Self {
        Self { is_certain: self.is_certain && condition, ..self }
    }
}

/// The paths at which an agent serves A2A. gRPC needs none, since the name of its service tells.
#[derive(Clone, Debug, Default)]
pub struct Routes {
    jsonrpc: Vec<Prefix>,
    rest: Vec<Prefix>,
    cards: Vec<Prefix>,
    is_guessing: bool,
}

impl Routes {
    /// Routes for an agent that has not yet declared any. Whatever looks like A2A is taken for it.
    pub fn guessing() -> Self {
        Self { is_guessing: true, ..Self::default() }
    }

    /// Whether these were made by [`Self::guessing`].
    pub fn is_guessing(&self) -> bool {
        self.is_guessing
    }

    /// Adds the path of an interface. It may have a query.
    pub fn add(&mut self, binding: Binding, path: &str) {
        let (prefixes, prefix) = match binding {
            Binding::JsonRpc => (&mut self.jsonrpc, Prefix::new(path)),
            Binding::Rest => (&mut self.rest, Prefix::new(path)),
            Binding::Grpc => return,
        };
        if !prefixes.contains(&prefix) {
            prefixes.push(prefix);
        }
    }

    /// Adds a path at which the public card is served, beside the usual ones.
    pub fn add_card(&mut self, path: &str) {
        self.cards.push(Prefix::new(path));
    }

    /// Whether no path is known for JSON-RPC or REST.
    pub fn is_empty(&self) -> bool {
        self.jsonrpc.is_empty() && self.rest.is_empty()
    }

    /// A request is A2A if any server could read its path so. The content type plays no part,
    /// because agents run a call whatever it says.
    pub fn classify(&self, method: &Method, path: &str) -> RouteMatch {
        if method == Method::OPTIONS {
            return self.classify_preflight(path);
        }
        let mut best = RouteMatch::default();
        for reading in PathReading::all_for(path) {
            match self.find(method, &reading.segments(path)) {
                Some(found) if found.endpoint.operation != Operation::Unknown => {
                    best = found;
                    break;
                }
                Some(found) if best.endpoint.binding.is_none() => best = found,
                _ => {}
            }
        }
        best.certain_if(!has_dot_segment(path))
    }

    fn classify_preflight(&self, path: &str) -> RouteMatch {
        let is_served = |method| self.classify(&method, path).is_certain;
        match [Method::POST, Method::GET].into_iter().any(is_served) {
            true => RouteMatch::new(None, Version::default(), Operation::Preflight),
            false => RouteMatch::default(),
        }
    }

    fn find(&self, method: &Method, path: &[Segment]) -> Option<RouteMatch> {
        let jsonrpc =
            || RouteMatch::new(Some(Binding::JsonRpc), Version::default(), Operation::Unknown);
        let declared = match *method {
            Method::POST if self.jsonrpc.iter().any(|route| route.is(path)) => Some(jsonrpc()),
            Method::POST => match_grpc(path),
            Method::GET | Method::HEAD => self.find_card(path),
            _ => None,
        };
        declared.or_else(|| self.find_rest(method, path)).or_else(|| {
            let guess =
                || guess_rest(method, path).or_else(|| (method == Method::POST).then(jsonrpc));
            Some(self.is_guessing.then(guess)??.certain_if(false))
        })
    }

    /// A card is recognised under any prefix, so that none passes with the agent's address in it.
    fn find_card(&self, path: &[Segment]) -> Option<RouteMatch> {
        let public = || RouteMatch::new(None, Version::default(), Operation::GetPublicCard);
        if self.cards.iter().any(|card| card.is(path)) {
            return Some(public());
        }
        let (prefix, last_two) = path.split_last_chunk::<2>()?;
        let ends_with = |name: &str| match_pattern(&name[1..], last_two).is_some();
        let found = if CARD_PATHS.into_iter().any(ends_with) {
            public()
        } else if ends_with(LEGACY_EXTENDED_CARD) {
            RouteMatch::new(Some(Binding::Rest), Version::V0_3, Operation::GetExtendedCard)
        } else {
            return None;
        };
        // An agent that is mounted under a prefix has its card and its interfaces there.
        let prefix = Prefix::new(&prefix.iter().map(Segment::name).collect::<Vec<_>>().join("/"));
        let mut known = self.jsonrpc.iter().chain(&self.rest).chain(&self.cards);
        Some(
            found
                .certain_if(prefix == Prefix::default() || known.any(|it| it.starts_with(&prefix))),
        )
    }

    /// The specification puts a tenant after the prefix; the Python server puts it before.
    fn find_rest(&self, method: &Method, path: &[Segment]) -> Option<RouteMatch> {
        let below_prefix = |path| {
            let mut routes = self.rest.iter().filter_map(|prefix| prefix.strip(path));
            routes.find_map(|route| {
                match_rest(method, route)
                    .or_else(|| Some(with_tenant(match_rest(method, route.get(1..)?)?, &route[0])))
            })
        };
        below_prefix(path).or_else(|| {
            let (tenant, path) = path.split_first()?;
            // With a slash in it, the tenant could be a path to somewhere else.
            Some(
                with_tenant(below_prefix(path)?, tenant)
                    .certain_if(!tenant.text.contains(['/', '\\'])),
            )
        })
    }

    /// The agent's own path for a request that still has the public prefix, which some gateways
    /// strip and others leave. Returns nothing if the path is the agent's already.
    pub fn without_prefix<'a>(&self, base: &BaseUrl, path: &'a str) -> Option<&'a str> {
        let stripped = base.strip(path).filter(|_| !base.prefix().is_empty())?;
        // The agent's own routes may begin with the same words as the prefix.
        let prefix = Prefix::new(base.prefix());
        let is_own_route = |path| {
            let path = PathReading::FULL.segments(path);
            let mut routes = self.jsonrpc.iter().chain(&self.rest);
            routes.any(|route| route.starts_with(&prefix) && route.strip(&path).is_some())
        };
        let stripped = if stripped.is_empty() { "/" } else { stripped };
        (!is_own_route(path) || is_own_route(stripped)).then_some(stripped)
    }
}

/// Whether a path ends in a REST route that only A2A would have, such as `/message:send`.
pub fn looks_like_rest(method: &Method, path: &str) -> bool {
    use Operation::{CancelTask, SubscribeToTask};
    let path = PathReading::FULL.segments(path);
    guess_rest(method, &path).is_some_and(|RouteMatch { endpoint, task, .. }| {
        endpoint.operation.is_send()
            || matches!(endpoint.operation, CancelTask | SubscribeToTask)
            // Agents of A2A 0.1 often serve each JSON-RPC method at a path of the same name.
            || method == Method::POST && Operation::of_jsonrpc(format!("tasks/{task}").as_bytes()).is_some()
    })
}

fn with_tenant(found: RouteMatch, tenant: &Segment) -> RouteMatch {
    RouteMatch { tenant: tenant.text.to_string(), ..found }
}

fn match_grpc(path: &[Segment]) -> Option<RouteMatch> {
    let [service, method] = path else { return None };
    let name = service.name().rsplit('.').next()?;
    if name.eq_ignore_ascii_case("A2AService") {
        let version =
            if service.is(Version::V0_3.grpc_service()) { Version::V0_3 } else { Version::V1_0 };
        let (operation, version) =
            Operation::of_grpc(method.name(), version).unwrap_or((Operation::Unknown, version));
        return Some(RouteMatch::new(Some(Binding::Grpc), version, operation));
    }
    let is_reflection = name.eq_ignore_ascii_case("ServerReflection")
        && service.name().to_ascii_lowercase().starts_with("grpc.reflection.");
    is_reflection.then(|| RouteMatch::new(None, Version::default(), Operation::Reflection))
}

/// A REST route under any prefix.
fn guess_rest(method: &Method, path: &[Segment]) -> Option<RouteMatch> {
    (0..path.len()).find_map(|skipped| match_rest(method, &path[skipped..]))
}

/// Takes what follows a REST interface's prefix and the tenant.
fn match_rest(method: &Method, route: &[Segment]) -> Option<RouteMatch> {
    let (version, route) = match route {
        [first, rest @ ..] if first.is("v1") => (Version::V0_3, rest),
        _ => (Version::V1_0, route),
    };
    let found = |operation, task: &str| RouteMatch {
        task: task.to_owned(),
        ..RouteMatch::new(Some(Binding::Rest), version, operation)
    };
    // From the end, so that `tasks/{task}:subscribe` is tried before `tasks/{task}`.
    let rows =
        TABLE.iter().rev().flat_map(|row| row.rest.1.map(|it| (row.rest.0, it, row.operation)));
    let mut patterns = rows.chain(REST_ALIASES).filter(|(verb, ..)| *verb == "*" || method == verb);
    patterns
        .find_map(|(_, pattern, operation)| Some(found(operation, match_pattern(pattern, route)?)))
        // Whatever else is under `tasks` still concerns a task, and is counted.
        .or_else(|| {
            let task = route.get(1).map_or("", |task| &task.text);
            route.first()?.is("tasks").then(|| found(Operation::Unknown, task))
        })
}

/// Returns what stands for `{task}` in the pattern, or an empty text if it has none.
fn match_pattern<'a>(pattern: &str, route: &'a [Segment]) -> Option<&'a str> {
    let (mut segments, mut task) = (route.iter(), "");
    for part in pattern.split('/') {
        let segment = segments.next()?;
        match part.strip_prefix("{task}") {
            Some("") => task = &segment.text,
            Some(verb) => {
                let name = segment.name();
                let (id, suffix) = name.split_at_checked(name.len().checked_sub(verb.len())?)?;
                task = suffix.eq_ignore_ascii_case(verb).then_some(id)?;
            }
            None if part == "{config}" || segment.is(part) => {}
            None => return None,
        }
    }
    segments.next().is_none().then_some(task)
}

#[cfg(test)]
mod tests;
