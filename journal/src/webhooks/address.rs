//! Decides which addresses a webhook may have. Callers choose the URL, so it must not be a way
//! into the network that the journal runs in.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::LazyLock,
};

use ipnet::IpNet;

/// From IANA's registries of special addresses, with multicast, and Azure's host address.
const SPECIAL: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 \
    169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 \
    198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
    ::/3 2001::/23 2001:db8::/32 3fff::/20 4000::/2 8000::/1";

/// Whether `address` is public, or in one of `ranges`.
pub(crate) fn is_allowed(address: IpAddr, ranges: &[IpNet]) -> bool {
    static NOT_PUBLIC: LazyLock<Vec<IpNet>> =
        LazyLock::new(|| SPECIAL.split(' ').filter_map(|range| range.parse().ok()).collect());
    let reached = match address {
        IpAddr::V6(address) => embedded(address).map_or(address.into(), IpAddr::V4),
        IpAddr::V4(_) => address,
    };
    let is_in = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&reached));
    is_in(ranges) || !is_in(&NOT_PUBLIC)
}

/// The IPv4 address that a mapped, NAT64 or 6to4 address leads to. Other kinds that hold one,
/// such as Teredo, are not public.
fn embedded(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Some((u32::from(high) << 16 | u32::from(low)).into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowed<'a>(addresses: &'a str, ranges: &[IpNet]) -> Vec<&'a str> {
        addresses.split_whitespace().filter(|it| is_allowed(it.parse().unwrap(), ranges)).collect()
    }

    #[test]
    fn only_public_addresses_are_allowed_however_they_are_written() {
        assert!(SPECIAL.split(' ').all(|range| range.parse::<IpNet>().is_ok()));
        let private = "0.0.0.0 10.1.2.3 100.100.100.200 127.0.0.2 169.254.169.254 172.31.0.1
            192.168.1.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:127.0.0.1
            ::ffff:0:10.0.0.1 64:ff9b::169.254.169.254 64:ff9b:1::1 2002:a00:1:: 2001::1 fd00:ec2::254
            fe80::1 fec0::1 ff02::1";
        assert_eq!(allowed(private, &[]), [""; 0]);
        let public =
            "8.8.8.8 172.32.0.1 ::ffff:8.8.8.8 64:ff9b::8.8.8.8 2002:808:808:: 2606:4700::1";
        assert_eq!(allowed(public, &[]).len(), 6);
    }

    #[test]
    fn a_range_opens_only_itself() {
        let ranges = ["10.1.0.0/16", "fd00::/8"].map(|range| range.parse().unwrap());
        let addresses = "10.1.2.3 10.2.0.1 ::ffff:10.1.2.3 fd00::1 127.0.0.1";
        assert_eq!(allowed(addresses, &ranges), ["10.1.2.3", "::ffff:10.1.2.3", "fd00::1"]);
    }
}
