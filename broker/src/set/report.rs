//! Streams the broker's load to its set's daemon, and follows the plans that come back. Traffic
//! never waits for this.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures::stream;
use hyper_util::rt::TokioIo;
use kynomesh_proto::{
    daemon::{LoadReport, Plan, Traffic, daemon_client::DaemonClient},
    meter::REPORT_PERIOD,
    trust::DAEMON_NAME,
};
use tokio::time::{Instant, sleep};
use tokio_rustls::TlsConnector;
use tonic::transport::Endpoint;
use tower::{BoxError, service_fn};
use tracing::warn;

use super::{Set, peer_cards};
use crate::{admission::Cap, classify::Transport, limits, server::Shared};

const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// A daemon that restarts within this time is worth no warning.
const QUIET_TIME: Duration = Duration::from_secs(15);
/// Between pings, and for the answer to one.
const PING_TIME: Duration = Duration::from_secs(5);
/// How soon the siblings hear of a drain, or get a slot that this broker has given up.
const NEWS_PERIOD: Duration = Duration::from_millis(100);
/// Long enough for news to be sent before the process ends.
pub(crate) const LAST_REPORT_TIME: Duration = NEWS_PERIOD.saturating_mul(3);

/// Runs for the life of the broker.
pub(crate) async fn report(shared: Arc<Shared>, set: Arc<Set>) {
    let mut warn_at = Some(Instant::now() + QUIET_TIME);
    loop {
        let began = Instant::now();
        let failure = stream_reports(&shared, &set).await.err();
        if began.elapsed() > QUIET_TIME {
            warn_at = Some(Instant::now() + QUIET_TIME);
        } else if warn_at.take_if(|at| *at < Instant::now()).is_some() {
            let cause = failure.as_deref().map(|error| error as &dyn std::error::Error);
            warn!(daemon = %set.membership.daemon, cause, "cannot report to the daemon; traffic goes on, and is not autoscaled");
        }
        set.owners.expire();
        sleep(RETRY_PAUSE).await;
    }
}

async fn stream_reports(shared: &Arc<Shared>, set: &Arc<Set>) -> Result<(), BoxError> {
    let tls = TlsConnector::from(Arc::new(set.membership.identity.client()?));
    let daemon = set.membership.daemon.clone();
    let connector = service_fn(move |_| {
        let (tls, daemon) = (tls.clone(), daemon.clone());
        async move {
            let stream = tls.connect(DAEMON_NAME.try_into()?, daemon.connect().await?).await?;
            Ok::<_, BoxError>(TokioIo::new(stream))
        }
    });
    let endpoint = Endpoint::new(format!("http://{DAEMON_NAME}"))?
        .connect_timeout(limits::CONNECT_TIME)
        .http2_keep_alive_interval(PING_TIME)
        .keep_alive_timeout(PING_TIME);
    let mut client = DaemonClient::new(endpoint.connect_with_connector(connector).await?);

    let reports =
        stream::unfold((shared.clone(), set.clone(), None), async |(shared, set, last)| {
            let news = || {
                (
                    shared.takes_work(),
                    shared.drain.started.is_cancelled(),
                    shared.cap.as_ref().map(Cap::held),
                    shared.drain.cut_requests(),
                )
            };
            while last.is_some_and(|(at, told): (Instant, _)| {
                at.elapsed() < REPORT_PERIOD && told == news()
            }) {
                sleep(NEWS_PERIOD).await;
            }
            let last = Some((Instant::now(), news()));
            Some((read(&shared, &set), (shared, set, last)))
        });
    let mut plans = client.report(reports).await?.into_inner();
    while let Some(plan) = plans.message().await? {
        follow(&plan, shared, set);
    }
    Ok(())
}

fn follow(plan: &Plan, shared: &Shared, set: &Set) {
    set.siblings.follow(plan);
    set.counts_tasks.store(plan.count_tasks, Relaxed);
    if shared
        .cap
        .as_ref()
        .zip(plan.cap)
        .is_some_and(|(cap, planned)| cap.follow(plan.answers, planned))
    {
        set.joined.cancel();
    }
}

fn read(shared: &Shared, set: &Set) -> LoadReport {
    let traffic = |transport: Transport| {
        let metrics = shared.metrics.of(transport);
        let traffic = Traffic {
            inflight: metrics.inflight.get().unsigned_abs(),
            requests: metrics.requests.get(),
            stream_messages: metrics.stream_messages.get(),
        };
        (transport.label().to_owned(), traffic)
    };
    let (uptime, (number, held)) =
        (set.started.elapsed(), shared.cap.as_ref().map(Cap::report).unwrap_or_default());
    LoadReport {
        agent: set.membership.agent.clone(),
        replica: set.membership.replica.clone(),
        uptime_seconds: uptime.as_secs_f64(),
        draining: shared.drain.started.is_cancelled(),
        work: Some(set.meter.read(uptime)),
        transports: Transport::ALL.map(traffic).into(),
        id: set.id,
        number,
        held,
        sibling_address: set.membership.sibling_listen.to_string(),
        ready: shared.takes_work(),
        interrupted_tasks: set.tasks.interrupted() as u32,
        active_contexts: set.owners.expire() as u32,
        card_hash: shared.discovery.view().card_hash.clone().unwrap_or_default(),
        peer_card_hashes: peer_cards::recorded(&shared.config.agent),
        cut_requests: shared.drain.cut_requests(),
    }
}
