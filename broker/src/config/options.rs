//! Settings that have defaults.

use std::{net::IpAddr, str::FromStr, time::Duration};

use ipnet::IpNet;
use kynomesh_a2a::url::InvalidValue;
use kynomesh_proto::daemon::AdmissionRules;

use super::security::Security;

/// Settings that may be left out. Start from [`Options::default`], since releases add to them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The gateways whose `X-Forwarded-*` and `Forwarded` headers are believed.
    pub trusted_proxies: Vec<IpRange>,
    /// In a set: how long an unused conversation stays live, and how long a replica that is to go
    /// waits for its live ones. With zero it does not wait.
    pub hold: Duration,
    /// In a set: a name that all replicas of the same spec share, so that the daemon can compare the
    /// two sides of a rollout.
    pub replica_version: String,
    /// Who may call.
    pub security: Security,
    /// The queue, and the limit for each caller. In a set, these hold until the daemon has been reached.
    pub admission: AdmissionRules,
    /// Whether the bindings and versions that the agent lacks are offered too.
    pub translate: bool,
}

/// One IP address, or a range in CIDR notation.
#[derive(Clone, Copy, Debug)]
pub struct IpRange(IpNet);

impl IpRange {
    pub(crate) fn contains(&self, address: IpAddr) -> bool {
        self.0.contains(&address)
    }
}

impl FromStr for IpRange {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let text = text.trim();
        let range = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        range
            .map(Self)
            .or(Err(InvalidValue("write an IP address, or a range such as 10.0.0.0/8".into())))
    }
}
