//! Measures how long the agent keeps an idle connection open, so that calls can reuse connections.
//!
//! Few servers say what their keep-alive timeout is. So the broker sends its own harmless requests
//! on one connection, with a pause between them that doubles until one is not answered there.

use std::{sync::Arc, time::Duration};

use http::{Method, uri::PathAndQuery};
use kynomesh_a2a::limits::CARD_BYTES;
use tokio::time::{Instant, sleep, timeout};
use tracing::debug;

use super::{handle::Discovery, probe_request::probe_request};
use crate::{
    net::Fault,
    upstream::{Http1Client, ReuseTime},
};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LAST_PAUSE: Duration = Duration::from_secs(32);
/// Between two measurements. One that has proven nothing is repeated sooner.
const PERIOD: Duration = Duration::from_secs(300);
const RETRY_PERIOD: Duration = Duration::from_secs(30);

/// Keeps `reuse_time` up to date, for the life of the broker.
pub(crate) async fn measure_keep_alive(discovery: Arc<Discovery>, reuse_time: Arc<ReuseTime>) {
    let (config, deadline) = (&discovery.config, &discovery.drain.deadline);
    let client = |reuse| Http1Client::new(config.agent.clone(), None, reuse, deadline.clone());
    let always_reuse = Arc::new(ReuseTime::default());
    let meter = KeepAliveMeter {
        idle: client(always_reuse.clone()),
        other: client(Arc::default()),
        always_reuse,
        discovery: &discovery,
    };
    loop {
        let measure_and_rest = async {
            let mut views = discovery.watch_view();
            let _ = views.wait_for(|view| view.has_answered && !view.is_absent).await;
            let proven = meter.measure(&reuse_time).await;
            reuse_time.set_proven(proven);
            debug!(?proven, "measured how long the agent keeps an idle connection");
            sleep(if proven.is_zero() { RETRY_PERIOD } else { PERIOD }).await;
        };
        tokio::select! {
            () = measure_and_rest => {}
            () = reuse_time.disproven() => {}
        }
        meter.close();
    }
}

struct KeepAliveMeter<'a> {
    /// Its one connection is left idle between requests.
    idle: Http1Client,
    always_reuse: Arc<ReuseTime>,
    other: Http1Client,
    discovery: &'a Discovery,
}

impl KeepAliveMeter<'_> {
    /// Returns the longest pause that a connection has outlasted. Calls get the use of each longer
    /// one as soon as it is proven.
    async fn measure(&self, reuse_time: &ReuseTime) -> Duration {
        let (mut proven, mut pause) = (Duration::ZERO, FIRST_PAUSE);
        self.always_reuse.set_proven(2 * LAST_PAUSE);
        if self.serves_others_meanwhile().await {
            let connections = self.idle.connections_made();
            while pause <= LAST_PAUSE {
                sleep(pause).await;
                if !self.is_answered(&self.idle).await || self.idle.connections_made() > connections
                {
                    break;
                }
                (proven, pause) = (pause, 2 * pause);
                reuse_time.set_proven(proven.max(reuse_time.proven()));
            }
        }
        self.close();
        proven
    }

    /// Opens the connection to be measured. A server that takes one connection at a time would let
    /// every call wait behind it, and so must not be left with idle ones.
    async fn serves_others_meanwhile(&self) -> bool {
        let began = Instant::now();
        self.is_answered(&self.idle).await
            && timeout(FIRST_PAUSE + 2 * began.elapsed(), self.is_answered(&self.other)).await
                == Ok(true)
    }

    async fn is_answered(&self, client: &Http1Client) -> bool {
        let exchange = async {
            let reply = client.send(probe_request(Method::GET, self.target())).await.ok()?;
            reply.into_body().read_whole(CARD_BYTES, Fault::CardTooLarge).await.ok()
        };
        matches!(timeout(self.discovery.config.probe_time, exchange).await, Ok(Some(_)))
    }

    /// A page that probes ask for anyway.
    fn target(&self) -> PathAndQuery {
        let health_path = self.discovery.config.frontend.health_path.as_ref();
        health_path.map_or_else(|| self.discovery.view().card_path.clone(), |path| path.target())
    }

    fn close(&self) {
        self.idle.close_idle();
        self.other.close_idle();
    }
}
