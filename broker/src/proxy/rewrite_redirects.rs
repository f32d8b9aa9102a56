//! Turns a `Location` that points at the agent into a public one. Redirects are never followed.

use std::{rc::Rc, sync::Arc};

use futures::FutureExt;
use http::{HeaderValue, header};
use kynomesh_a2a::url::{BaseUrl, UrlParts, host_ip};
use tower::{Layer, layer::layer_fn, service_fn};

use crate::{
    config::{AgentAddress, Config},
    discovery::Discovery,
    net::{ProxyResult, Request, RequestExt, RequestOrigin, UnboxedService},
};

struct Rewriter {
    config: Arc<Config>,
    discovery: Arc<Discovery>,
}

pub(crate) fn layer<S: UnboxedService>(
    config: Arc<Config>,
    discovery: Arc<Discovery>,
) -> impl Layer<S, Service = impl UnboxedService> {
    let rewriter = Rc::new(Rewriter { config, discovery });
    layer_fn(move |mut inner: S| {
        let rewriter = rewriter.clone();
        service_fn(move |request: Request| {
            let is_http = !request.info().is_grpc;
            let asked =
                is_http.then(|| (RequestOrigin::of(&request), request.host(), rewriter.clone()));
            inner.call(request).map(|mut result: ProxyResult| {
                if let (Ok(reply), Some((origin, host, rewriter))) = (&mut result, asked)
                    && let Some(location) = reply.headers_mut().get_mut(header::LOCATION)
                    && let Some(public) = rewriter.rewrite(location, &origin, host.as_ref())
                {
                    *location = public;
                }
                result
            })
        })
    })
}

impl Rewriter {
    /// `host` is the one that the agent was sent, from which it may have built the location.
    fn rewrite(
        &self,
        location: &HeaderValue,
        origin: &RequestOrigin,
        host: Option<&HeaderValue>,
    ) -> Option<HeaderValue> {
        let (base, view) = (origin.advertised(&self.config.frontend)?, self.discovery.view());
        let names = view.interfaces().map(|interface| interface.url.as_str());
        let names = names.chain(host.and_then(|host| host.to_str().ok()));
        public_location(location.to_str().ok()?, &base, &self.config.agent, names)?.try_into().ok()
    }
}

/// The public form of `location`, if it differs. `names` are other URLs that mean the agent.
fn public_location<'a>(
    location: &str,
    base: &BaseUrl,
    agent: &AgentAddress,
    mut names: impl Iterator<Item = &'a str>,
) -> Option<String> {
    let url = UrlParts::of(location);
    if url.scheme.is_none() && !location.starts_with("//") {
        let needs_prefix = location.starts_with('/') && base.strip(location).is_none();
        return needs_prefix.then(|| format!("{}{location}", base.prefix()));
    }
    let is_agent = is_agents_address(&url, agent)
        || names.any(|name| {
            let name = UrlParts::of(name);
            name.host.eq_ignore_ascii_case(url.host) && name.port == url.port
        });
    (url.is_http() && is_agent && base.path_below(&url).is_none()).then(|| base.join(url.rest))
}

fn is_agents_address(url: &UrlParts, agent: &AgentAddress) -> bool {
    let ip = host_ip(url.host);
    let is_loopback = ip.is_some_and(|ip| ip.is_loopback());
    // Loopback with some other port is the caller's own machine, as in an OAuth callback.
    ip.is_some_and(|ip| ip.is_unspecified())
        || is_loopback && url.port.is_none()
        || matches!(agent, AgentAddress::Tcp { host, port }
            if *port == url.port_or_default() && (is_loopback || host.eq_ignore_ascii_case(url.host)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_locations_on_the_agent_become_public() {
        let base = "https://pub.test/team".parse().unwrap();
        let agent = "http://agent.internal:9999".parse().unwrap();
        let public = |location| {
            let names = ["http://carded:7000/rpc", "pub.test"].into_iter();
            public_location(location, &base, &agent, names)
        };
        for (location, expected) in [
            ("http://agent.internal:9999/rpc/", "https://pub.test/team/rpc/"),
            ("http://localhost:9999/rpc?a=b", "https://pub.test/team/rpc?a=b"),
            ("http://localhost/rpc", "https://pub.test/team/rpc"),
            ("http://[::]:1/rpc", "https://pub.test/team/rpc"),
            ("//carded:7000/x", "https://pub.test/team/x"),
            ("http://pub.test/rpc", "https://pub.test/team/rpc"),
            ("/rpc/", "/team/rpc/"),
        ] {
            assert_eq!(public(location).as_deref(), Some(expected), "{location}");
        }
        for location in [
            "https://login.example/authorize",
            "http://localhost:3000/callback",
            "https://pub.test/team/rpc",
            "/team/rpc",
            "sibling/page",
            "myapp://localhost/done",
        ] {
            assert_eq!(public(location), None, "{location}");
        }
    }
}
