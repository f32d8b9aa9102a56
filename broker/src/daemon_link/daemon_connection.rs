//! Dials the set's daemon.

use std::time::Duration;

use hyper_util::rt::TokioIo;
use kynomesh_trust::DAEMON_NAME;
use tonic::transport::{Channel, Endpoint};
use tower::{BoxError, service_fn};

use crate::{
    config::{Membership, limits},
    net,
};

/// Between pings, and for the answer to one.
const PING_TIME: Duration = Duration::from_secs(5);

pub(crate) async fn connect_to_daemon(membership: &Membership) -> Result<Channel, BoxError> {
    let Membership { daemon, identity, .. } = membership.clone();
    let connector = service_fn(move |_| {
        let (daemon, identity) = (daemon.clone(), identity.clone());
        async move {
            net::connect_tls(&daemon, &identity, DAEMON_NAME.to_owned()).await.map(TokioIo::new)
        }
    });
    let endpoint = Endpoint::new(format!("http://{DAEMON_NAME}"))?
        .connect_timeout(limits::CONNECT_TIME)
        .http2_keep_alive_interval(PING_TIME)
        .keep_alive_timeout(PING_TIME);
    Ok(endpoint.connect_with_connector(connector).await?)
}
