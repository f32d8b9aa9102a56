//! Streams the broker's load to its set's daemon. Traffic never waits for this.

use std::{sync::Arc, time::Duration};

use futures::stream;
use hyper_util::rt::TokioIo;
use kynomesh_proto::{
    daemon::{LoadReport, Traffic, daemon_client::DaemonClient},
    meter::REPORT_PERIOD,
    trust::DAEMON_NAME,
};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};
use tokio_rustls::TlsConnector;
use tonic::transport::Endpoint;
use tower::{BoxError, service_fn};
use tracing::warn;

use crate::{Membership, classify::Transport, limits, server::Shared};

const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// A daemon that restarts within this time is worth no warning.
const QUIET_TIME: Duration = Duration::from_secs(15);
/// Between pings, and for the answer to one.
const PING_TIME: Duration = Duration::from_secs(5);

/// Runs for the life of the broker.
pub(crate) async fn report(shared: Arc<Shared>, membership: Membership) {
    let mut warn_at = Some(Instant::now() + QUIET_TIME);
    loop {
        let began = Instant::now();
        let failure = stream_reports(&shared, &membership).await.err();
        if began.elapsed() > QUIET_TIME {
            warn_at = Some(Instant::now() + QUIET_TIME);
        } else if warn_at.take_if(|at| *at < Instant::now()).is_some() {
            let cause = failure.as_deref().map(|error| error as &dyn std::error::Error);
            warn!(daemon = %membership.daemon, cause, "cannot report to the daemon; traffic goes on, and is not autoscaled");
        }
        sleep(RETRY_PAUSE).await;
    }
}

async fn stream_reports(shared: &Arc<Shared>, membership: &Membership) -> Result<(), BoxError> {
    let tls = TlsConnector::from(Arc::new(membership.identity.client()?));
    let daemon = membership.daemon.clone();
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

    let mut ticks = interval(REPORT_PERIOD);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (shared, membership) = (shared.clone(), membership.clone());
    let reports =
        stream::poll_fn(move |cx| ticks.poll_tick(cx).map(|_| read(&shared, &membership)));
    client.report(reports).await?;
    Ok(())
}

fn read(shared: &Shared, membership: &Membership) -> Option<LoadReport> {
    let (work, uptime) = shared.meter.as_ref()?.read();
    let traffic = |transport: Transport| {
        let metrics = shared.metrics.of(transport);
        let traffic = Traffic {
            inflight: metrics.inflight.get().unsigned_abs(),
            requests: metrics.requests.get(),
            stream_messages: metrics.stream_messages.get(),
        };
        (transport.label().to_owned(), traffic)
    };
    Some(LoadReport {
        agent: membership.agent.clone(),
        replica: membership.replica.clone(),
        uptime_seconds: uptime.as_secs_f64(),
        draining: shared.drain.started.is_cancelled(),
        work: Some(work),
        transports: Transport::ALL.map(traffic).into(),
    })
}
