//! Finds out whether the agent itself serves below the prefix of the public base URL.
//!
//! With the base `https://host/team`, a card may list `https://host/team/rpc` because the agent
//! serves `/team/rpc`, or because it serves `/rpc` and knows its public address. Only asking tells.

use http::{Method, StatusCode, uri::PathAndQuery};
use kynomesh_a2a::{
    Binding,
    card::Interface,
    url::{BaseUrl, UrlParts},
};

use super::probe_request::probe_request;
use crate::{
    net::{Fault, ProxyError},
    upstream::Http1Client,
};

/// Asks for one of the card's routes with and without the prefix, and sees which gives 404.
pub(super) async fn serves_prefix(
    agent: &Http1Client,
    base: &BaseUrl,
    interfaces: &[Interface],
    card_path: &PathAndQuery,
) -> Result<bool, ProxyError> {
    let Some([with, without]) = interfaces.iter().find_map(|it| both_paths(it, base)) else {
        return Ok(false);
    };
    // Some CORS middleware answers OPTIONS on any path. A POST with no body starts no task either.
    for method in [Method::OPTIONS, Method::POST] {
        let exists = async |path: &PathAndQuery| {
            match agent.send(probe_request(method.clone(), path.clone())).await {
                Ok(reply) => Ok(reply.status() != StatusCode::NOT_FOUND),
                // A handler has choked on the empty body, so there is one.
                Err(error) if error.fault == Fault::AgentFailed => Ok(true),
                Err(error) => Err(error),
            }
        };
        let (exists_with, exists_without) = (exists(&with).await?, exists(&without).await?);
        if exists_with != exists_without {
            return Ok(exists_with);
        }
    }
    Ok(base.strip(card_path.path()).is_some())
}

/// The path at which an interface takes a send, with and without the prefix, if its URL has that.
fn both_paths(interface: &Interface, base: &BaseUrl) -> Option<[PathAndQuery; 2]> {
    let below =
        base.path_below(&UrlParts::of(&interface.url)).filter(|_| !base.prefix().is_empty());
    let below = below?.split(['?', '#']).next()?;
    let route = match interface.bindings().first()? {
        Binding::JsonRpc => below.to_owned(),
        Binding::Rest if interface.version.starts_with('1') => {
            format!("{}/message:send", below.trim_end_matches('/'))
        }
        Binding::Rest => format!("{}/v1/message:send", below.trim_end_matches('/')),
        Binding::Grpc => return None,
    };
    let without = if route.is_empty() { "/" } else { &route };
    Some([format!("{}{route}", base.prefix()).parse().ok()?, without.parse().ok()?])
}
