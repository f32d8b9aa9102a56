//! Resident memory: when idle, for each open stream, and under large uploads.
//!
//! Each measurement starts a new process, since memory that one has freed may stay resident.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::{task::JoinSet, time::sleep};

use crate::{
    agent::{self, STREAM_PATH, UPLOAD_PATH},
    agent_streams::EVENT_PERIOD,
    callers::{self, Protocol},
    proxy::{Proxy, ProxyKind},
    rounds::medians,
    table::Table,
    testbed::{SPARE_DESCRIPTORS, Testbed},
    wait::until,
};

const OPENING_AT_ONCE: usize = 50;
const STREAMS_PER_HTTP2_CONNECTION: u64 = 100;
const UPLOADS: usize = 200;
const UPLOAD_BYTES: usize = 10 << 20;

pub(crate) async fn report_idle(testbed: &Testbed, rounds: u8) -> Result<()> {
    let kinds = testbed.proxies();
    let table = Table::begin("MiB of RSS after one call", rounds, "State", &kinds);
    let measure = async |kind: &ProxyKind| {
        // A new copy for each start, so that the median also covers the state of the page cache.
        testbed.copy_binary(*kind)?;
        let process = Proxy::start(testbed, *kind, &[]).await?.process;
        Ok([process.rss_kib()?, process.private_kib()?].map(|kib| kib / 1024.0))
    };
    let [mib, private] = medians(&kinds, rounds, measure).await?;
    table.row("Idle", &mib);
    table.row("of that, private", &private);
    Ok(())
}

pub(crate) async fn report_streams(testbed: &Testbed, rounds: u8) -> Result<()> {
    let table =
        Table::begin("KiB of RSS for each open stream", rounds, "Streams", &testbed.proxies());
    let (fewer, most) = (testbed.max_streams.min(5000), testbed.max_streams);
    for (protocol, count) in [
        (Protocol::Http1, fewer),
        (Protocol::Http1, most),
        (Protocol::Http1OverTls, fewer),
        (Protocol::Http1OverTls, most),
        (Protocol::Http2, 10_000),
    ] {
        // The peers are not set up for HTTP/2 on this route.
        let kinds = if protocol == Protocol::Http2 { testbed.brokers() } else { testbed.proxies() };
        let measure = async |kind: &ProxyKind| {
            let proxy = Proxy::start(testbed, *kind, &[]).await?;
            let idle = proxy.process.rss_kib()?;
            let first = rss_with_streams(&proxy, protocol, count).await?;
            let second = rss_with_streams(&proxy, protocol, count).await?;
            Ok([first - idle, second - first].map(|kib| kib / count as f64))
        };
        let [first, added] = medians(&kinds, rounds, measure).await?;
        table.row(&format!("{count}, {protocol:?}"), &first);
        table.row_without_ratios("added by closing them and opening as many again", &added);
    }
    Ok(())
}

/// Opens streams, lets a few events pass on each, reads the proxy's RSS, and closes them.
async fn rss_with_streams(proxy: &Proxy, protocol: Protocol, count: u64) -> Result<f64> {
    let per_connection = if protocol == Protocol::Http2 { STREAMS_PER_HTTP2_CONNECTION } else { 1 };
    let mut readers = JoinSet::new();
    let mut opened = stream::iter(0..count / per_connection)
        .map(|_| open_streams(proxy, protocol, per_connection))
        .buffer_unordered(OPENING_AT_ONCE);
    while let Some(bodies) = opened.try_next().await? {
        for mut body in bodies {
            readers.spawn(async move { while let Some(Ok(_)) = body.frame().await {} });
        }
    }
    sleep(EVENT_PERIOD * 3).await;
    let rss = proxy.process.rss_kib()?;
    ensure!(readers.try_join_next().is_none(), "a stream ended early");
    readers.shutdown().await;
    until("the proxy has closed the streams", async || {
        proxy.process.open_descriptors().is_ok_and(|open| (open as u64) < SPARE_DESCRIPTORS)
    })
    .await?;
    Ok(rss)
}

/// Opens streams on one new connection, and waits for the first event of each.
async fn open_streams(proxy: &Proxy, protocol: Protocol, count: u64) -> Result<Vec<Incoming>> {
    let mut caller = callers::connect(proxy, protocol).await?;
    let mut bodies = Vec::new();
    for _ in 0..count {
        let mut body = caller.post(STREAM_PATH, agent::jsonrpc_stream_request()).await?;
        body.frame().await.context("a stream had no event")??;
        bodies.push(body);
    }
    Ok(bodies)
}

pub(crate) async fn report_uploads(testbed: &Testbed, rounds: u8) -> Result<()> {
    let title = format!("Peak MiB under {UPLOADS} uploads of 10 MiB, each on its own connection");
    let kinds = testbed.brokers();
    let table = Table::begin(&title, rounds, "Protocol", &kinds);
    let body = Bytes::from(format!(
        r#"{{"params":"{}","id":1,"method":"SendMessage"}}"#,
        "x".repeat(UPLOAD_BYTES)
    ));
    for protocol in [Protocol::Http1, Protocol::Http1OverTls, Protocol::Http2] {
        let measure = async |kind: &ProxyKind| {
            let proxy = Proxy::start(testbed, *kind, &[]).await?;
            let upload = async |_| {
                callers::connect(&proxy, protocol).await?.post(UPLOAD_PATH, body.clone()).await
            };
            try_join_all((0..UPLOADS).map(upload)).await?;
            Ok([proxy.process.peak_rss_kib()? / 1024.0])
        };
        let [mib] = medians(&kinds, rounds, measure).await?;
        table.row(&format!("{protocol:?}"), &mib);
    }
    Ok(())
}
