//! What is known about the agent, and the routes that follow from it.

use std::borrow::Cow;

use bytes::Bytes;
use http::{Method, uri::PathAndQuery};
use kynomesh_a2a::{
    Binding, CARD_PATHS, CallInfo, Endpoint, Operation, Routes, Version,
    card::{self, FixedPaths, Interface, security::CredentialPlaces},
    translate::{Offer, Upstream},
    url::BaseUrl,
};
use kynomesh_proto::{
    daemon::KnownCard,
    sdk::{self, ServerInfo},
};

use super::find_card::CardAnswer;
use crate::{
    config::{AgentAddress, Config, Frontend, limits},
    net::Request,
};

/// What one probe of the card has found.
pub(super) struct CardProbe {
    pub(super) answer: CardAnswer,
    pub(super) sdk: Option<ServerInfo>,
    pub(super) serves_prefix: bool,
}

/// A snapshot, which is replaced as a whole.
#[derive(Clone, Debug)]
pub(crate) struct AgentView {
    pub(crate) routes: Routes,
    pub(crate) sdk: Option<ServerInfo>,
    /// Nothing listened at the last probe.
    pub(crate) is_absent: bool,
    /// The hash of the card that peers get. It is absent if the public address is not known.
    pub(crate) card_hash: Option<String>,
    /// Where the card was last found.
    pub(crate) card_path: PathAndQuery,
    /// Whether the agent has ever answered a request for its card, even with a 404.
    pub(super) has_answered: bool,
    /// Whether the agent's own paths begin with the prefix of the public base URL.
    pub(super) serves_prefix: bool,
    /// As the broker last fetched it itself.
    pub(crate) card: Bytes,
    /// From that card.
    fetched: Vec<Interface>,
    /// From cards that callers fetched since that one changed. A caller's headers can sway such a
    /// card, so these only ever add routes, and never say where to dial.
    pub(crate) seen: Vec<Interface>,
    /// What `--translate` offers, once the broker's own fetch of the card has found a dialect.
    pub(crate) offer: Option<Offer>,
    /// Where callers put credentials, by that card and by the settings.
    pub(crate) credential_places: CredentialPlaces,
}

fn credential_places(card: &[u8], frontend: &Frontend) -> CredentialPlaces {
    let mut places = card::security::credential_places(card);
    places.headers.extend(frontend.credential_headers.iter().map(ToString::to_string));
    places
}

impl AgentView {
    pub(crate) fn new(frontend: &Frontend) -> Self {
        let view = Self {
            routes: Routes::default(),
            sdk: None,
            is_absent: true,
            card_hash: None,
            card_path: frontend.card_path.target(),
            has_answered: false,
            serves_prefix: false,
            card: Bytes::new(),
            fetched: Vec::new(),
            seen: Vec::new(),
            offer: None,
            credential_places: credential_places(&[], frontend),
        };
        view.with_routes(frontend)
    }

    /// What the activator needs, to stand in for the agent.
    pub(crate) fn to_known_card(&self) -> KnownCard {
        let json =
            str::from_utf8(&self.card).ok().filter(|it| it.len() <= limits::KNOWN_CARD_BYTES);
        KnownCard {
            json: json.unwrap_or_default().to_owned(),
            path: self.card_path.to_string(),
            has_sdk: self.sdk.is_some(),
            serves_prefix: self.serves_prefix,
        }
    }

    /// The activator's view. With no card it is that of a broker which has yet to reach its agent.
    pub(crate) fn of_known_card(known: KnownCard, frontend: &Frontend) -> Self {
        let (view, KnownCard { json, path, has_sdk, serves_prefix }) = (Self::new(frontend), known);
        let Some(path) = path.parse().ok().filter(|_| !json.is_empty()) else { return view };
        let (answer, sdk) =
            (CardAnswer::Card { bytes: json.into(), path }, has_sdk.then(ServerInfo::default));
        view.after(&CardProbe { answer, sdk, serves_prefix }, frontend)
    }

    pub(crate) fn interfaces(&self) -> impl Iterator<Item = &Interface> {
        self.fetched.iter().chain(&self.seen)
    }

    /// A Kynomesh SDK serves these paths, whatever its card says.
    pub(crate) fn fixed_paths(&self) -> Option<FixedPaths> {
        self.sdk.as_ref().map(|_| FixedPaths { jsonrpc: sdk::JSONRPC_PATH, rest: sdk::REST_PATH })
    }

    /// Whether anything says that the agent serves gRPC.
    pub(super) fn expects_grpc(&self, config: &Config) -> bool {
        config.agent_grpc.is_some()
            || self.sdk.is_some()
            || self.interfaces().any(Interface::is_grpc)
    }

    /// Whether the card that the broker has fetched lists gRPC. Nothing else is proof of it: a set
    /// gives `--agent-grpc` to every broker, and a sibling's card may be that of another version.
    pub(super) fn lists_grpc(&self) -> bool {
        self.fetched.iter().any(Interface::is_grpc)
    }

    /// Whether [`Self::grpc_address`] is surely the same for both. Finding that may take a lookup.
    pub(super) fn has_same_grpc_as(&self, other: &Self) -> bool {
        self.fetched == other.fetched && self.sdk == other.sdk
    }

    /// Whether the agent is up, and its card lists only other bindings.
    pub(crate) fn omits_grpc(&self) -> bool {
        !self.is_absent && !self.fetched.is_empty() && !self.lists_grpc()
    }

    /// Whether the agent answers, and yet nothing says where it serves A2A.
    pub(super) fn lacks_routes(&self) -> bool {
        self.has_answered && self.routes.is_empty() && !self.lists_grpc()
    }

    /// The agent's own path for a request, if that differs. Some gateways take the public prefix off
    /// a path and others leave it, and an agent may want it or not.
    pub(crate) fn path_on_agent<'a>(
        &self,
        base: &BaseUrl,
        method: &Method,
        path: &'a str,
    ) -> Option<Cow<'a, str>> {
        if !self.serves_prefix {
            return self.routes.without_prefix(base, path).map(Cow::from);
        }
        let has_card_at_root = base.strip(self.card_path.path()).is_none();
        match base.strip(path) {
            Some(rest) => (has_card_at_root && CARD_PATHS.contains(&rest)).then_some(rest.into()),
            None if self.routes.classify(method, path).is_certain => None,
            None => {
                let prefixed = format!("{}{}", base.prefix(), if path == "/" { "" } else { path });
                self.routes.classify(method, &prefixed).is_certain.then_some(prefixed.into())
            }
        }
    }

    /// Routes outlive a probe that finds no card, so that a brief failure does not lift the cap.
    pub(super) fn after(&self, probe: &CardProbe, frontend: &Frontend) -> Self {
        let mut view = self.clone();
        (view.sdk, view.serves_prefix) = (probe.sdk.clone(), probe.serves_prefix);
        view.is_absent = matches!(probe.answer, CardAnswer::Absent(_));
        view.has_answered |= probe.answer.is_working();
        if let CardAnswer::Card { bytes, path } = &probe.answer {
            view.card_path = path.clone();
            if (bytes, &view.sdk, view.serves_prefix) != (&self.card, &self.sdk, self.serves_prefix)
            {
                view.set_card(bytes, frontend);
            }
        }
        view.with_routes(frontend)
    }

    fn set_card(&mut self, card: &Bytes, frontend: &Frontend) {
        let interfaces = card::json::interfaces(card);
        // A page that lists nothing, such as "starting up", must not lift the cap.
        if interfaces.is_empty() && !self.fetched.is_empty() {
            return;
        }
        // What callers saw belongs to the old card. The broker's first fetch changes no card.
        if !self.fetched.is_empty() && interfaces != self.fetched {
            self.seen.clear();
        }
        (self.card, self.fetched) = (card.clone(), interfaces);
        self.credential_places = credential_places(card, frontend);
        let base = frontend.public_base_url.as_ref().filter(|_| self.serves_prefix);
        let path_of = |interface: &Interface| self.path_of(interface, frontend).into_owned();
        let offer = || Offer::of_card(card, base.map_or("", BaseUrl::prefix), path_of);
        self.offer = frontend.translate.then(offer).flatten();
        self.card_hash = frontend.default_base_url().and_then(|base| self.public_hash(card, &base));
    }

    /// The hash of the agent's own `card`, as it is served to the peers that are given `base`.
    pub(crate) fn public_hash(&self, card: &[u8], base: &BaseUrl) -> Option<String> {
        let edited = card::json::edit_card(card, &mut |it| it.public_url(base, self.fixed_paths()));
        let public = edited.as_ref().map_or(card, |edited| &edited.bytes);
        let widened = self.offer.as_ref().and_then(|offer| offer.add_to_card(public, base, true));
        card::hash(widened.as_deref().unwrap_or(public))
    }

    /// The agent's interface for a call that has to be translated. Any other passes as it is.
    pub(crate) fn upstream_for(&self, call: &CallInfo, request: &Request) -> Option<&Upstream> {
        // Of a body that is still arriving, a send of 1.0 is only assumed. Its header then decides.
        let is_assumed = call.is_provisional && call.endpoint.version == Version::V1_0;
        let operation = if is_assumed { Operation::Unknown } else { call.endpoint.operation };
        let endpoint = Endpoint { operation, ..call.endpoint };
        self.offer.as_ref()?.upstream_for(endpoint, request.uri().path(), request.headers())
    }

    /// Returns nothing if there is nothing new in `interfaces`.
    pub(super) fn with_seen(
        &self,
        interfaces: Vec<Interface>,
        frontend: &Frontend,
    ) -> Option<Self> {
        let is_new = |interface: &Interface| self.interfaces().all(|known| known != interface);
        let new: Vec<_> =
            interfaces.into_iter().take(limits::LEARNED_INTERFACES).filter(is_new).collect();
        if new.is_empty() {
            return None;
        }
        let mut view = self.clone();
        view.seen.extend(new);
        view.seen.drain(..view.seen.len().saturating_sub(limits::LEARNED_INTERFACES));
        Some(view.with_routes(frontend))
    }

    /// Where on the agent an interface is served.
    pub(super) fn path_of<'a>(
        &self,
        interface: &'a Interface,
        frontend: &Frontend,
    ) -> Cow<'a, str> {
        let prefix_to_remove = frontend.public_base_url.as_ref().filter(|_| !self.serves_prefix);
        interface.agent_path(prefix_to_remove, self.fixed_paths())
    }

    fn with_routes(mut self, frontend: &Frontend) -> Self {
        let mut routes = if self.has_answered { Routes::default() } else { Routes::guessing() };
        routes.add_card(frontend.card_path.path());
        routes.add_card(self.card_path.path());
        for interface in self.interfaces() {
            let path = self.path_of(interface, frontend);
            interface.bindings().iter().for_each(|binding| routes.add(*binding, &path));
        }
        if self.sdk.is_some() {
            routes.add(Binding::JsonRpc, sdk::JSONRPC_PATH);
            routes.add(Binding::Rest, sdk::REST_PATH);
        }
        for path in &frontend.a2a_paths {
            routes.add(Binding::JsonRpc, path.path());
            routes.add(Binding::Rest, path.path());
        }
        self.offer.iter().for_each(|offer| offer.add_routes(&mut routes));
        self.routes = routes;
        self
    }

    /// A card can choose the port, never the host.
    pub(super) fn grpc_address(&self, config: &Config) -> AgentAddress {
        match (&config.agent_grpc, &config.agent) {
            (Some(address), _) => address.clone(),
            (_, AgentAddress::Unix(path)) if self.sdk.is_some() => {
                AgentAddress::Unix(path.with_file_name(sdk::GRPC_SOCKET))
            }
            (_, AgentAddress::Unix(_)) => config.agent.clone(),
            (_, AgentAddress::Tcp { host, .. }) => {
                // A card that was written with the public address leads back to the broker.
                let public =
                    config.frontend.public_base_url.as_ref().map(|base| base.grpc_target());
                let grpc = self.fetched.iter().filter(|interface| interface.is_grpc());
                grpc.filter(|interface| Some(&interface.url) != public.as_ref())
                    .filter_map(|interface| {
                        Some(AgentAddress::Tcp { host: host.clone(), port: interface.port()? })
                    })
                    .find(|address| !config.is_own_address(address))
                    .unwrap_or_else(|| config.agent.clone())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_brokers_own_fetch_of_the_card_chooses_the_grpc_port_and_never_the_host() {
        let config = Config::example("127.0.0.1:9999");
        let card = |url| vec![Interface::new(url, "GRPC", "1.0")];
        let after = |url| {
            let json = serde_json::json!({"url": url, "preferredTransport": "GRPC"});
            let (bytes, path) = (json.to_string().into(), config.frontend.card_path.target());
            let answer = CardAnswer::Card { bytes, path };
            let probe = CardProbe { answer, sdk: None, serves_prefix: false };
            AgentView::new(&config.frontend).after(&probe, &config.frontend)
        };
        let view = after("elsewhere.test:50051");
        assert_eq!(view.grpc_address(&config).to_string(), "http://127.0.0.1:50051");
        let wider = view.with_seen(card("localhost:22"), &config.frontend).unwrap();
        assert_eq!(wider.grpc_address(&config), view.grpc_address(&config));
        assert_eq!(after("localhost:8491").grpc_address(&config), config.agent);
    }
}
