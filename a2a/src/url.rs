//! The public address of an agent, and the URLs that the agent writes.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr},
    str::FromStr,
};

use url::{Position, Url};

/// Why a setting could not be read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidValue(pub String);

/// An `http` or `https` origin, with an optional path prefix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BaseUrl {
    secure: bool,
    host: String,
    port: u16,
    authority: String,
    prefix: String,
}

impl FromStr for BaseUrl {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let invalid = |cause: &dyn fmt::Display| {
            InvalidValue(format!("{cause}; write it like https://example.com/team"))
        };
        let url = Url::parse(text).map_err(|error| invalid(&error))?;
        let ("http" | "https", Some(host), Some(port)) =
            (url.scheme(), url.host_str(), url.port_or_known_default())
        else {
            return Err(invalid(&"the scheme must be http or https"));
        };
        if url.authority().contains('@') || !url[Position::AfterPath..].is_empty() {
            return Err(invalid(&"it cannot hold a user, a query or a fragment"));
        }
        Ok(Self {
            secure: url.scheme() == "https",
            host: host.to_owned(),
            port,
            authority: url.authority().to_owned(),
            prefix: url.path().trim_end_matches('/').to_owned(),
        })
    }
}

impl BaseUrl {
    /// The origin that a caller used, if `host` is a host with an optional port and no more.
    pub fn of_caller(secure: bool, host: &str) -> Option<Self> {
        let base: Self = format!("{}://{host}", scheme(secure)).parse().ok()?;
        base.prefix.is_empty().then_some(base)
    }

    /// `http` or `https`.
    pub fn scheme(&self) -> &'static str {
        scheme(self.secure)
    }

    /// A name or an IP address, with brackets around IPv6.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The host, and the port unless it is the scheme's own.
    pub fn authority(&self) -> &str {
        &self.authority
    }

    /// Empty, or a path with no trailing slash.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// The `host:port` that gRPC libraries take. It has no room for a scheme or a prefix.
    pub fn grpc_target(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// The public URL of a path on the agent.
    pub fn join(&self, path: &str) -> String {
        format!("{}://{}{}{path}", self.scheme(), self.authority, self.prefix)
    }

    /// What follows the prefix in `path`, if `path` is below it.
    pub fn strip<'a>(&self, path: &'a str) -> Option<&'a str> {
        let rest = path.strip_prefix(&self.prefix)?;
        (rest.is_empty() || rest.starts_with(['/', '?', '#'])).then_some(rest)
    }

    /// The agent's own path for a URL that is public already.
    pub fn path_below<'a>(&self, url: &UrlParts<'a>) -> Option<&'a str> {
        let same_origin = url.has_scheme(self.scheme())
            && url.host.eq_ignore_ascii_case(&self.host)
            && url.port_or_default() == self.port;
        self.strip(url.rest).filter(|_| same_origin)
    }
}

/// `https` or `http`.
pub fn scheme(secure: bool) -> &'static str {
    if secure { "https" } else { "http" }
}

/// The address that a URL's host stands for, when that needs no lookup.
pub fn host_ip(host: &str) -> Option<IpAddr> {
    if host.eq_ignore_ascii_case("localhost") {
        return Some(Ipv4Addr::LOCALHOST.into());
    }
    host.trim_matches(['[', ']']).parse().ok()
}

/// A URL that an agent wrote, cut into parts that keep their spelling.
///
/// Cards hold `host:port`, bare paths and worse. A conforming parser refuses some of those and
/// respells others, which would add a slash that the agent does not serve.
#[derive(Debug, PartialEq, Eq)]
pub struct UrlParts<'a> {
    /// Without `://`.
    pub scheme: Option<&'a str>,
    /// Empty for a bare path.
    pub host: &'a str,
    /// Absent unless it is written.
    pub port: Option<u16>,
    /// The path, query and fragment.
    pub rest: &'a str,
}

impl<'a> UrlParts<'a> {
    /// Takes any text.
    pub fn of(url: &'a str) -> Self {
        let url = url.trim();
        let (scheme, url) = match url.split_once("://") {
            Some((scheme, url)) if !scheme.contains(['/', '?', '#']) => (Some(scheme), url),
            _ => (None, url.strip_prefix("//").unwrap_or(url)),
        };
        let (authority, rest) = url.split_at(url.find(['/', '?', '#']).unwrap_or(url.len()));
        let address = authority.rsplit_once('@').map_or(authority, |(_, a)| a);
        let (host, port) = match address.rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => (host, port.parse().ok()),
            _ => (address, None),
        };
        Self { scheme, host, port, rest }
    }

    /// Whether its scheme is `name`, in any case.
    pub fn has_scheme(&self, name: &str) -> bool {
        self.scheme.is_some_and(|s| s.eq_ignore_ascii_case(name))
    }

    /// Whether the URL is HTTP's, or leaves its scheme to the reader.
    pub fn is_http(&self) -> bool {
        self.scheme.is_none() || self.has_scheme("http") || self.has_scheme("https")
    }

    /// Whether it is a path with no leading slash, such as `a2a/rpc`, whose start was cut off as a
    /// host. A real host has a dot or a port, or is `localhost`.
    pub(crate) fn is_relative_path(&self) -> bool {
        let is_host =
            self.port.is_some() || self.host.contains('.') || host_ip(self.host).is_some();
        self.scheme.is_none() && (self.host == "." || !self.host.is_empty() && !is_host)
    }

    /// The port that is written, or else that of the scheme.
    pub fn port_or_default(&self) -> u16 {
        let default = if self.has_scheme("https") { 443 } else { 80 };
        self.port.unwrap_or(default)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_url_is_an_origin_and_a_prefix() {
        let base: BaseUrl = "HTTPS://Pub.Test:443/team/".parse().unwrap();
        assert_eq!(base.join("/rpc"), "https://pub.test/team/rpc");
        assert_eq!(base.grpc_target(), "pub.test:443");
        assert_eq!(base.strip("/team/rpc"), Some("/rpc"));
        assert_eq!(base.strip("/teams/rpc"), None);
        for bad in ["pub.test", "pub.test:443", "ftp://x", "http://u@x", "http://x/?a", "http://"] {
            assert!(bad.parse::<BaseUrl>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_callers_host_can_add_nothing_but_a_host() {
        let base = BaseUrl::of_caller(false, "[::1]:8490").unwrap();
        assert_eq!(base.join("/rpc"), "http://[::1]:8490/rpc");
        for bad in ["", "a/b", "a?b", "a@b", "a b", "a:port"] {
            assert_eq!(BaseUrl::of_caller(false, bad), None, "{bad}");
        }
    }

    #[test]
    fn an_agents_url_is_cut_without_being_respelled() {
        for (url, scheme, host, port, rest) in [
            ("http://localhost:9999", Some("http"), "localhost", Some(9999), ""),
            ("http://u:p@[::]/A//b/?q", Some("http"), "[::]", None, "/A//b/?q"),
            ("[::1]:50051", None, "[::1]", Some(50051), ""),
            ("//host/x", None, "host", None, "/x"),
            ("/rpc?next=http://x", None, "", None, "/rpc?next=http://x"),
        ] {
            assert_eq!(UrlParts::of(url), UrlParts { scheme, host, port, rest });
        }
    }
}
