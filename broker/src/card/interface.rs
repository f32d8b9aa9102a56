//! An endpoint that a card lists, and its public form.

use kynomesh_proto::sdk;

use crate::{BaseUrl, base_url::UrlParts, classify::Transport};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Interface {
    pub(crate) url: String,
    /// Passthrough stands for a custom binding.
    pub(crate) transport: Transport,
    /// The A2A version, or empty.
    pub(crate) version: String,
}

impl Interface {
    /// An empty `binding` means JSON-RPC, as in A2A 0.3.
    pub(crate) fn new(url: &str, binding: &str, version: &str) -> Self {
        let transport = match binding.to_ascii_uppercase().as_str() {
            "" | "JSONRPC" | "JSON-RPC" => Transport::JsonRpc,
            "HTTP+JSON" | "HTTP_JSON" | "REST" => Transport::Rest,
            "GRPC" => Transport::Grpc,
            _ => Transport::Passthrough,
        };
        Self { url: url.to_owned(), transport, version: version.to_owned() }
    }

    /// Where on the agent it is served. `is_sdk` says that the agent is built on a Kynomesh SDK.
    pub(crate) fn agent_path(&self, base: Option<&BaseUrl>, is_sdk: bool) -> &str {
        let url = UrlParts::of(&self.url);
        match self.transport {
            Transport::JsonRpc if is_sdk => sdk::JSONRPC_PATH,
            Transport::Rest if is_sdk => sdk::REST_PATH,
            _ => base.and_then(|base| base.path_below(&url)).unwrap_or(url.rest),
        }
    }

    /// The port in its URL, if one is written.
    pub(crate) fn port(&self) -> Option<u16> {
        UrlParts::of(self.url.trim_start_matches("dns:///")).port
    }

    /// The URL to advertise, unless the one in the card will do.
    pub(crate) fn public_url(&self, base: &BaseUrl, is_sdk: bool) -> Option<String> {
        let url = UrlParts::of(&self.url);
        let path = self.agent_path(Some(base), is_sdk);
        let public = match self.transport {
            Transport::Grpc => base.grpc_target(),
            _ if url.has_scheme("ws") || url.has_scheme("wss") => {
                let scheme = Some(if url.has_scheme("wss") { "https" } else { "http" });
                let path = base.path_below(&UrlParts { scheme, ..url }).unwrap_or(path);
                base.join(path).replacen("http", "ws", 1)
            }
            // A message queue, say: callers do not reach that through the broker.
            Transport::Passthrough if !url.is_http() => return None,
            _ if base.path_below(&url) == Some(path) => return None,
            _ => base.join(path),
        };
        (public != self.url).then_some(public)
    }
}
