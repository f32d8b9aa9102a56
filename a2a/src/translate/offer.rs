//! Which dialects are offered beside an agent's own: where, how its card says so, and to which of
//! its interfaces each call goes.

use http::HeaderMap;

use super::dialect::{Dialect, Upstream};
use crate::{
    call_info::Endpoint,
    card::{
        Entry, Interface, listing,
        protobuf::{Malformed, add_interfaces},
    },
    headers::named_version,
    operations::{Binding, Operation, Version},
    routes::Routes,
    url::BaseUrl,
};

/// The paths of the added interfaces. gRPC has the name of its service.
const JSONRPC_PATH: &str = "/kynomesh/jsonrpc";
const REST_PATH: &str = "/kynomesh/rest";

/// What is offered for an agent that lacks some of the dialects.
#[derive(Clone, Debug)]
pub struct Offer {
    /// The agent's interfaces, in the order of its card. There is at least one.
    spoken: Vec<Upstream>,
    /// What comes before the added paths on the agent's side.
    prefix: String,
}

impl Offer {
    /// Returns nothing if `card` lists no dialect. `path_of` says where on the agent an interface
    /// is, and `prefix` is what all of the agent's paths begin with.
    pub fn of_card(
        card: &[u8],
        prefix: &str,
        path_of: impl Fn(&Interface) -> String,
    ) -> Option<Self> {
        let upstream = |Entry { interface, tenant, .. }| {
            let version = Version::of_text(&interface.version).unwrap_or_default();
            let dialect = Dialect::new(*interface.bindings().first()?, version);
            let path = Some(path_of(&interface)).filter(|it| !it.is_empty());
            Some(Upstream { dialect, path: path.unwrap_or("/".to_owned()), tenant })
        };
        let mut spoken: Vec<_> =
            listing::entries_to_list(card).into_iter().filter_map(upstream).collect();
        // These two carry the least, so they serve only an agent that has nothing else.
        if spoken.iter().any(|it| !it.dialect.has_protobuf_of_0_3()) {
            spoken.retain(|it| !it.dialect.has_protobuf_of_0_3());
        }
        (!spoken.is_empty()).then(|| Self { spoken, prefix: prefix.to_owned() })
    }

    /// Whether this dialect is offered by translation.
    pub fn adds(&self, dialect: Dialect) -> bool {
        self.spoken.iter().all(|it| it.dialect != dialect)
    }

    /// Adds the paths of the added interfaces.
    pub fn add_routes(&self, routes: &mut Routes) {
        routes.add(Binding::JsonRpc, &format!("{}{JSONRPC_PATH}", self.prefix));
        routes.add(Binding::Rest, &format!("{}{REST_PATH}", self.prefix));
    }

    /// The interface to which a call goes once it is translated. Returns nothing for a call that
    /// passes as it is.
    ///
    /// JSON-RPC is translated at the agent's own path too, if its method is of the other version.
    pub fn upstream_for(
        &self,
        endpoint: Endpoint,
        path: &str,
        headers: &HeaderMap,
    ) -> Option<&Upstream> {
        let binding = endpoint.binding?;
        let is_translated = match binding {
            Binding::Grpc => {
                let service = path.split('/').nth(1) == Some(Version::V1_0.grpc_service());
                service && self.adds(Dialect::Grpc)
            }
            _ if is_added_path(path) => true,
            Binding::Rest => false,
            Binding::JsonRpc => {
                let is_known = endpoint.operation != Operation::Unknown;
                let version =
                    if is_known { Some(endpoint.version) } else { named_version(headers) };
                let speaks_jsonrpc =
                    !self.adds(Dialect::JsonRpc) || !self.adds(Dialect::JsonRpc0_3);
                speaks_jsonrpc && Dialect::of(binding, version?).is_some_and(|it| self.adds(it))
            }
        };
        is_translated.then(|| self.nearest(endpoint.version))?
    }

    /// Nothing is lost between two bindings of one version, so that is preferred.
    fn nearest(&self, version: Version) -> Option<&Upstream> {
        self.spoken.iter().find(|it| it.dialect.version() == version).or(self.spoken.first())
    }

    /// Adds the interfaces to a card in JSON whose own URLs are public already, and drops its
    /// signatures. It gets the fields of 1.0, and those of 0.3 too if `is_for_0_3`.
    pub fn add_to_card(&self, card: &[u8], base: &BaseUrl, is_for_0_3: bool) -> Option<Vec<u8>> {
        let added: Vec<_> = self.added(base).collect();
        (!added.is_empty()).then(|| listing::add_to_card(card, added, is_for_0_3))?
    }

    /// The same for a card of 1.0 in protobuf.
    pub fn add_to_protobuf(&self, card: &[u8], base: &BaseUrl) -> Result<Vec<u8>, Malformed> {
        add_interfaces(card, self.added(base))
    }

    fn added(&self, base: &BaseUrl) -> impl Iterator<Item = Entry> {
        Dialect::ALL.into_iter().filter(|it| self.adds(*it)).map(|dialect| {
            let url = match dialect.binding() {
                Binding::JsonRpc => base.join(JSONRPC_PATH),
                Binding::Rest => base.join(REST_PATH),
                Binding::Grpc => base.grpc_target(),
            };
            let agent = self.nearest(Version::V1_0).filter(|_| dialect.version() == Version::V1_0);
            let interface =
                Interface::new(&url, dialect.binding().name(), dialect.version().text());
            let tenant = agent.map(|it| it.tenant.clone()).unwrap_or_default();
            Entry { interface, tenant, is_in_0_3_fields: false, names_version: true }
        })
    }
}

/// Takes the path of a JSON-RPC or REST call. A prefix or a tenant may come before an added path,
/// and servers do not mind its case.
fn is_added_path(path: &str) -> bool {
    [JSONRPC_PATH, REST_PATH].iter().any(|added| {
        let mut windows = path.as_bytes().windows(added.len());
        windows.any(|it| it.eq_ignore_ascii_case(added.as_bytes()))
    })
}
