//! What is known about the agent, and the routes that follow from it.

use bytes::Bytes;
use kynomesh_proto::sdk::{self, ServerInfo};

use crate::config::{AgentAddress, Config, limits};
use kynomesh_a2a::{
    Binding, Routes,
    card::{self, FixedPaths, Interface},
};

/// What one look at the agent found.
pub(super) struct Look {
    pub(super) card: CardAnswer,
    pub(super) sdk: Option<ServerInfo>,
}

pub(super) enum CardAnswer {
    Card(Bytes),
    /// The agent works, but has no card for the broker: a 404 or a 401, say.
    NoCard(String),
    Failing(String),
    Absent(String),
}

#[derive(Clone, Debug)]
pub(crate) struct AgentView {
    pub(crate) routes: Routes,
    pub(crate) grpc: AgentAddress,
    pub(crate) sdk: Option<ServerInfo>,
    /// Nothing listened at the last look.
    pub(crate) is_absent: bool,
    /// That of the card which peers get, where the address in it is known.
    pub(crate) card_hash: Option<String>,
    pub(super) has_answered: bool,
    /// As the broker last fetched it itself.
    card: Bytes,
    /// From that card.
    fetched: Vec<Interface>,
    /// From cards that callers fetched since that one changed. A caller's headers can sway such a
    /// card, so these only ever add routes, and never say where to dial.
    seen: Vec<Interface>,
}

impl AgentView {
    pub(super) fn new(config: &Config) -> Self {
        let view = Self {
            routes: Routes::default(),
            grpc: config.agent.clone(),
            sdk: None,
            is_absent: true,
            card_hash: None,
            has_answered: false,
            card: Bytes::new(),
            fetched: Vec::new(),
            seen: Vec::new(),
        };
        view.derive(config)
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
            || self.interfaces().any(|interface| interface.is_grpc())
    }

    /// Routes outlive a look that finds no card, so that a hiccup does not lift the cap.
    pub(super) fn after(&self, look: &Look, config: &Config) -> Self {
        let mut view = self.clone();
        view.sdk = look.sdk.clone();
        view.is_absent = matches!(look.card, CardAnswer::Absent(_));
        view.has_answered |= matches!(look.card, CardAnswer::Card(_) | CardAnswer::NoCard(_));
        if let CardAnswer::Card(card) = &look.card
            && (*card != self.card || view.sdk != self.sdk)
        {
            let interfaces = card::json::interfaces(card);
            // A card that callers saw may have come first, so only a later change outdates them.
            if !view.fetched.is_empty() && interfaces != view.fetched {
                view.seen.clear();
            }
            (view.card, view.fetched) = (card.clone(), interfaces);
            view.card_hash = config
                .default_base_url()
                .and_then(|base| card::public_hash(card, &base, view.fixed_paths()));
        }
        view.derive(config)
    }

    /// Returns nothing if there is nothing new in `interfaces`.
    pub(super) fn with_seen(&self, interfaces: Vec<Interface>, config: &Config) -> Option<Self> {
        let is_new = |interface: &Interface| self.interfaces().all(|known| known != interface);
        let new: Vec<_> =
            interfaces.into_iter().take(limits::LEARNED_INTERFACES).filter(is_new).collect();
        if new.is_empty() {
            return None;
        }
        let mut view = self.clone();
        view.seen.extend(new);
        view.seen.drain(..view.seen.len().saturating_sub(limits::LEARNED_INTERFACES));
        Some(view.derive(config))
    }

    fn derive(mut self, config: &Config) -> Self {
        let mut routes = if self.has_answered { Routes::default() } else { Routes::guessing() };
        routes.add_card(config.card_path.path());
        for interface in self.interfaces() {
            let path = interface.agent_path(config.public_base_url.as_ref(), self.fixed_paths());
            interface.bindings().iter().for_each(|binding| routes.add(*binding, &path));
        }
        if self.sdk.is_some() {
            routes.add(Binding::JsonRpc, sdk::JSONRPC_PATH);
            routes.add(Binding::Rest, sdk::REST_PATH);
        }
        for path in &config.a2a_paths {
            routes.add(Binding::JsonRpc, path.path());
            routes.add(Binding::Rest, path.path());
        }
        self.routes = routes;
        self.grpc = self.grpc_address(config);
        self
    }

    /// A card can choose the port, never the host.
    fn grpc_address(&self, config: &Config) -> AgentAddress {
        match (&config.agent_grpc, &config.agent) {
            (Some(address), _) => address.clone(),
            (_, AgentAddress::Unix(path)) if self.sdk.is_some() => {
                AgentAddress::Unix(path.with_file_name(sdk::GRPC_SOCKET))
            }
            (_, AgentAddress::Unix(_)) => config.agent.clone(),
            (_, AgentAddress::Tcp { host, .. }) => {
                // A card that was written with the public address leads back to the broker.
                let public = config.public_base_url.as_ref().map(|base| base.grpc_target());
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
    fn only_the_brokers_own_look_at_the_card_chooses_the_grpc_port_and_never_the_host() {
        let config = Config::example("127.0.0.1:9999");
        let card = |url| vec![Interface::new(url, "GRPC", "1.0")];
        let after = |url| {
            let json = serde_json::json!({"url": url, "preferredTransport": "GRPC"});
            let look = Look { card: CardAnswer::Card(json.to_string().into()), sdk: None };
            AgentView::new(&config).after(&look, &config)
        };
        let view = after("elsewhere.test:50051");
        assert_eq!(view.grpc.to_string(), "http://127.0.0.1:50051");
        assert_eq!(view.with_seen(card("localhost:22"), &config).unwrap().grpc, view.grpc);
        assert_eq!(after("localhost:8491").grpc, config.agent);
    }
}
