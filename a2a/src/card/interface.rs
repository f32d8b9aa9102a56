//! An interface that a card lists, and its public form.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::{
    operations::Binding,
    url::{BaseUrl, UrlParts},
};

/// Where an agent's SDK serves each binding, whatever the card says.
#[derive(Clone, Copy, Debug)]
pub struct FixedPaths {
    /// The path of JSON-RPC.
    pub jsonrpc: &'static str,
    /// The prefix of REST.
    pub rest: &'static str,
}

/// One entry of a card, as the agent wrote it.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub struct Interface {
    /// A URL, or for gRPC a `host:port`.
    pub url: String,
    /// The name of the binding.
    pub binding: String,
    /// The A2A version, or empty.
    pub version: String,
}

/// An interface with all that a card says of it.
pub struct Entry {
    /// If the entry names no version, this has the card's.
    pub interface: Interface,
    /// Its tenant, or empty.
    pub tenant: String,
    /// Whether it is the card's `url` or in `additionalInterfaces`, where clients of 0.3 look.
    pub is_in_0_3_fields: bool,
    pub(crate) names_version: bool,
}

impl Interface {
    /// An empty `binding` means JSON-RPC, as in A2A 0.3.
    pub fn new(url: &str, binding: &str, version: &str) -> Self {
        Self { url: url.to_owned(), binding: binding.to_owned(), version: version.to_owned() }
    }

    /// The bindings that its name can mean, however that is spelt. A custom binding has none.
    pub fn bindings(&self) -> &'static [Binding] {
        let name =
            self.binding.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphabetic(), "");
        let has = |word| name.contains(word);
        match &*name {
            _ if has("GRPC") && !has("WEB") => &[Binding::Grpc],
            _ if !UrlParts::of(&self.url).is_http() => &[],
            _ if name.is_empty() || has("JSONRPC") => &[Binding::JsonRpc],
            _ if has("HTTPJSON") || has("REST") => &[Binding::Rest],
            // Cards use these for either of the two.
            "HTTP" | "HTTPS" | "JSON" | "JSONHTTP" | "SSE" | "HTTPSSE" => {
                &[Binding::JsonRpc, Binding::Rest]
            }
            _ => &[],
        }
    }

    /// Whether its binding is gRPC.
    pub fn is_grpc(&self) -> bool {
        self.bindings() == [Binding::Grpc]
    }

    /// Where on the agent it is served. If its URL is below `base`, the prefix of that is left out.
    pub fn agent_path(&self, base: Option<&BaseUrl>, fixed: Option<FixedPaths>) -> Cow<'_, str> {
        let url = UrlParts::of(&self.url);
        match (self.bindings(), fixed) {
            ([Binding::JsonRpc], Some(fixed)) => fixed.jsonrpc.into(),
            ([Binding::Rest], Some(fixed)) => fixed.rest.into(),
            _ if url.is_relative_path() => {
                format!("/{}", self.url.trim().trim_start_matches("./")).into()
            }
            _ => base.and_then(|base| base.path_below(&url)).unwrap_or(url.rest).into(),
        }
    }

    /// The port in its URL, if one is written.
    pub fn port(&self) -> Option<u16> {
        UrlParts::of(self.url.trim_start_matches("dns:///")).port
    }

    /// The URL to advertise, unless the one in the card will do.
    pub fn public_url(&self, base: &BaseUrl, fixed: Option<FixedPaths>) -> Option<String> {
        let (url, path) = (UrlParts::of(&self.url), &*self.agent_path(Some(base), fixed));
        let public = if self.is_grpc() {
            base.grpc_target()
        } else if url.has_scheme("ws") || url.has_scheme("wss") {
            let scheme = Some(if url.has_scheme("wss") { "https" } else { "http" });
            let path = base.path_below(&UrlParts { scheme, ..url }).unwrap_or(path);
            base.join(path).replacen("http", "ws", 1)
        } else if !url.is_http() || base.path_below(&url) == Some(path) {
            // It is public already, or is something like a message queue, which no proxy carries.
            return None;
        } else {
            base.join(path)
        };
        (public != self.url).then_some(public)
    }
}
