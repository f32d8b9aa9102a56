//! Tells whether an address leads back to the broker, however it is spelt.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};

use super::{agent_address::AgentAddress, settings::Config};

impl Config {
    /// Whether dialling `address` would reach one of the broker's own ports. If its port is one of
    /// those and its host is a name, this blocks while the name is looked up.
    pub(crate) fn is_own_address(&self, address: &AgentAddress) -> bool {
        let AgentAddress::Tcp { host, port } = address else { return false };
        let siblings = self.membership.as_ref().map(|it| it.sibling_listen);
        let own = [self.frontend.listen, self.admin_listen].into_iter().chain(siblings);
        own.filter(|own| own.port() == *port).any(|own| {
            let targets = (host.trim_matches(['[', ']']), *port).to_socket_addrs();
            targets.is_ok_and(|mut targets| targets.any(|it| reaches(it.ip(), own.ip())))
        })
    }
}

/// Whether a connection to `target` arrives at a socket that listens on `listener`.
fn reaches(target: IpAddr, listener: IpAddr) -> bool {
    // The system takes an unspecified target for loopback.
    let target = match target.to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        target => target,
    };
    // Only an address of this machine can be bound. Nothing is sent.
    let is_local = || UdpSocket::bind(SocketAddr::new(target, 0)).is_ok();
    match listener.to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => target.is_ipv4() && is_local(),
        // This one takes IPv4 too.
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => is_local(),
        listener => target == listener,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_the_brokers_own_only_if_a_connection_to_it_would_arrive_there() {
        for (listen, agent, is_own) in [
            ("127.0.0.1:8490", "0.0.0.0:8490", true),
            ("127.0.0.1:8490", "localhost:8490", true),
            ("127.0.0.1:8490", "[::ffff:127.0.0.1]:8490", true),
            ("0.0.0.0:8490", "127.0.0.2:8490", true),
            ("[::]:8490", "127.0.0.1:8490", true),
            ("127.0.0.1:8490", "127.0.0.2:8490", false),
            ("127.0.0.1:8490", "127.0.0.1:9999", false),
            ("0.0.0.0:8490", "[::1]:8490", false),
            ("0.0.0.0:8490", "192.0.2.1:8490", false),
        ] {
            let mut config = Config::example(agent);
            std::sync::Arc::make_mut(&mut config.frontend).listen = listen.parse().unwrap();
            assert_eq!(config.is_own_address(&config.agent), is_own, "{agent} and {listen}");
        }
    }
}
