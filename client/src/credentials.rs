//! The user's credentials, and the origins that may get them.

use std::sync::Arc;

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, HeaderValue, header::AUTHORIZATION};
use percent_encoding::percent_decode_str;
use reqwest::Url;

use crate::token::{RenewedToken, TokenSource};

/// What goes with each request to one agent. Any header that the user gives may be a secret.
#[derive(Clone)]
pub struct Credentials {
    pub(crate) headers: HeaderMap,
    pub(crate) token: Option<Arc<RenewedToken>>,
    origins: Vec<String>,
}

impl Credentials {
    /// `headers`, and a user and password in `url`, may go to its origin and to those of `trusted`.
    pub fn new(url: &Url, mut headers: HeaderMap, trusted: &[Url]) -> Result<Self> {
        if !url.username().is_empty() || url.password().is_some() {
            let user = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let user = BASE64_STANDARD.encode(percent_decode_str(&user).collect::<Vec<_>>());
            headers.entry(AUTHORIZATION).or_insert(HeaderValue::try_from(format!("Basic {user}"))?);
        }
        let origins = trusted.iter().chain([url]).map(|it| it.origin().ascii_serialization());
        Ok(Self { headers, token: None, origins: origins.collect() })
    }

    /// The same, and a token from `source` in place of any other.
    pub fn with_token(self, source: Option<TokenSource>) -> Self {
        Self { token: source.map(RenewedToken::new).map(Arc::new), ..self }
    }

    /// Fails if a request to `url` would give a credential to an origin that may not have it.
    pub(crate) fn check(&self, url: &Url) -> Result<()> {
        let origin = url.origin().ascii_serialization();
        ensure!(
            self.headers.is_empty() && self.token.is_none() || self.origins.contains(&origin),
            "the agent points to another origin, which would get your credentials and headers; \
             to allow that, give --trust-origin {origin}"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_is_a_scheme_a_host_and_a_port() {
        let named = "https://me:secret@a.test/agent".parse().unwrap();
        let credentials = Credentials::new(&named, HeaderMap::new(), &[]).unwrap();
        let allows = |url: &str| credentials.check(&url.parse().unwrap()).is_ok();
        assert!(allows("https://A.test:443/other"));
        for other in [
            "http://a.test",
            "http://a.test:443",
            "https://a.test:444",
            "https://b.a.test",
            "https://a.test@b.test",
        ] {
            assert!(!allows(other), "{other}");
        }
    }
}
