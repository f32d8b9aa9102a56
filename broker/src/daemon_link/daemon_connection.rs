//! Dials the set's daemon.

use kynomesh_trust::{DAEMON_NAME, grpc_channel};
use tonic::transport::Channel;

use crate::{config::Membership, net};

/// It connects when it is first used.
pub(crate) fn daemon_channel(membership: &Membership) -> Channel {
    let Membership { daemon, identity, .. } = membership.clone();
    grpc_channel(move || {
        let (daemon, identity) = (daemon.clone(), identity.clone());
        async move { net::connect_tls(&daemon, &identity, DAEMON_NAME).await }
    })
}
