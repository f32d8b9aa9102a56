//! The address at which a caller has reached the broker, and the one that it is told to use.

use http::{HeaderName, HeaderValue};
use kynomesh_a2a::url::{BaseUrl, host_ip};

use super::{
    headers::{FORWARDED_HOST, FORWARDED_PROTO},
    service::{Request, RequestExt},
};
use crate::config::Frontend;

/// An extension of a request whose scheme and host a trusted proxy has named.
#[derive(Clone, Copy)]
pub(crate) struct ViaTrustedProxy;

/// The scheme and the host that a caller used. Few replies need them, so they are parsed on demand.
pub(crate) struct RequestOrigin {
    host: Option<HeaderValue>,
    is_https: bool,
    is_trusted: bool,
    is_from_agent: bool,
}

impl RequestOrigin {
    /// Reads the `X-Forwarded-*` headers, which the broker that the caller reached has written.
    pub(crate) fn of(request: &Request) -> Self {
        // Among so few, comparing names is cheaper than hashing them.
        let find =
            |wanted: HeaderName| request.headers().iter().find(|it| *it.0 == wanted).map(|it| it.1);
        Self {
            host: find(FORWARDED_HOST).cloned(),
            is_https: find(FORWARDED_PROTO).is_some_and(|proto| proto == "https"),
            is_trusted: request.extensions().get::<ViaTrustedProxy>().is_some(),
            is_from_agent: request.info().identity.as_ref().is_some_and(|it| it.agent().is_some()),
        }
    }

    /// Whether an agent of the set calls, through a port of its own broker.
    pub(crate) fn is_from_agent(&self) -> bool {
        self.is_from_agent
    }

    /// The address for cards and redirects.
    pub(crate) fn advertised(&self, frontend: &Frontend) -> Option<BaseUrl> {
        if frontend.public_base_url.is_some() && !self.is_from_agent {
            return frontend.public_base_url.clone();
        }
        let used =
            self.host.as_ref().and_then(|it| BaseUrl::of_caller(self.is_https, it.to_str().ok()?));
        // Behind Services, any other host is a pod's own address, which will not last.
        let will_last = |used: &BaseUrl| {
            self.is_trusted
                || frontend.service_names.is_empty()
                || frontend
                    .service_names
                    .iter()
                    .any(|name| name == used.host().trim_end_matches('.'))
                || host_ip(used.host()).is_some_and(|ip| ip.is_loopback())
        };
        used.filter(will_last).or_else(|| frontend.default_base_url())
    }
}
