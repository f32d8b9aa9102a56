//! Where the agent listens. Siblings and the daemon have addresses of the same kind.

use std::{fmt, path::PathBuf, str::FromStr};

use kynomesh_a2a::url::{BaseUrl, InvalidValue, UrlParts};

/// A plaintext TCP address or a Unix socket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AgentAddress {
    /// `http://HOST:PORT`
    Tcp {
        /// A name or an IP address, with brackets around IPv6.
        host: String,
        /// The port.
        port: u16,
    },
    /// `unix:PATH`
    Unix(PathBuf),
}

impl FromStr for AgentAddress {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let invalid = |cause| InvalidValue(format!("{cause}; write http://HOST:PORT or unix:PATH"));
        if let Some(path) = text.strip_prefix("unix:") {
            let path = path.strip_prefix("//").unwrap_or(path);
            return match std::os::unix::net::SocketAddr::from_pathname(path) {
                Ok(_) if !path.is_empty() => Ok(Self::Unix(path.into())),
                _ => Err(invalid("the socket's path is empty or too long")),
            };
        }
        let written = UrlParts::of(text);
        let url = match written.scheme {
            // gRPC addresses are usually written with no scheme.
            None if written.port.is_some() => format!("http://{text}"),
            _ if written.has_scheme("http") => text.to_owned(),
            _ if written.has_scheme("https") => {
                return Err(invalid("the agent is reached without TLS"));
            }
            _ => return Err(invalid("this is not an address")),
        };
        let origin: BaseUrl =
            url.parse().map_err(|_| invalid("the host or the port is not valid"))?;
        if !origin.prefix().is_empty() {
            return Err(invalid("a path belongs in --card-path or --a2a-path"));
        }
        Ok(Self::Tcp { host: origin.host().to_owned(), port: written.port_or_default() })
    }
}

impl fmt::Display for AgentAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port } => write!(f, "http://{host}:{port}"),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}

impl AgentAddress {
    /// The `Host` of the broker's own requests to it.
    pub(crate) fn authority(&self) -> String {
        match self {
            Self::Tcp { host, port } => format!("{host}:{port}"),
            Self::Unix(_) => "localhost".to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_people_write_them() {
        for (text, expected) in [
            ("http://127.0.0.1:9999/", "http://127.0.0.1:9999"),
            ("http://Agent", "http://agent:80"),
            ("localhost:50051", "http://localhost:50051"),
            ("http://[::1]:1", "http://[::1]:1"),
            ("unix:/run/a.sock", "unix:/run/a.sock"),
            ("unix:///run/a.sock", "unix:/run/a.sock"),
        ] {
            assert_eq!(text.parse::<AgentAddress>().unwrap().to_string(), expected);
        }
        let long = format!("unix:/{}", "x".repeat(200));
        for bad in ["", "agent", "https://a:1", "http://a:99999", "http://a:1/rpc", "unix:", &long]
        {
            assert!(bad.parse::<AgentAddress>().is_err(), "{bad}");
        }
    }
}
