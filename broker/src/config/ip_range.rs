//! The addresses of trusted gateways.

use std::{net::IpAddr, str::FromStr};

use ipnet::IpNet;
use kynomesh_a2a::url::InvalidValue;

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
