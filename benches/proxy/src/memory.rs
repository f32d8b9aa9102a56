//! Resident memory: when idle, for each open stream, and under large uploads.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::{task::JoinSet, time::sleep};

use crate::{
    callers::{self, Wire},
    proxy::{Kind, Proxy, Rig, until},
    upstream::{self, EVENT_PERIOD, STREAM_PATH, UPLOAD_PATH},
};

const OPENING_AT_ONCE: usize = 50;
const STREAMS_PER_HTTP2_CONNECTION: u64 = 100;
const UPLOADS: usize = 200;
const UPLOAD_BYTES: usize = 10 << 20;

pub(crate) async fn report_streams(rig: &Rig) -> Result<()> {
    println!(
        "\nMiB when idle, and KiB for each live stream (in brackets: what a second wave adds)\n"
    );
    println!("| Measure | Kynomesh | HAProxy | Nginx |\n|---|---|---|---|");
    print!("| Idle |");
    for kind in Kind::ALL {
        print!(" {:.1} |", rig.proxy(kind).await?.process.rss_kib()? / 1024.0);
    }
    let (some, most) = (rig.most_streams.min(5000), rig.most_streams);
    for (wire, count) in [
        (Wire::Plain, some),
        (Wire::Plain, most),
        (Wire::Tls, some),
        (Wire::Tls, most),
        (Wire::Http2, 10_000),
    ] {
        print!("\n| {count} streams, {wire:?} |");
        for kind in Kind::ALL {
            // The peers are not set up for HTTP/2 on this route.
            if wire == Wire::Http2 && kind != Kind::Kynomesh {
                print!(" |");
                continue;
            }
            let proxy = rig.proxy(kind).await?;
            let idle = proxy.process.rss_kib()?;
            let first = wave(&proxy, wire, count).await?;
            let second = wave(&proxy, wire, count).await?;
            print!(
                " {:.1} ({:+.1}) |",
                (first - idle) / count as f64,
                (second - first) / count as f64
            );
        }
    }
    println!();
    Ok(())
}

/// Opens streams, lets events flow, and returns the proxy's RSS from before it closes them.
async fn wave(proxy: &Proxy, wire: Wire, count: u64) -> Result<f64> {
    let each = if wire == Wire::Http2 { STREAMS_PER_HTTP2_CONNECTION } else { 1 };
    let mut readers = JoinSet::new();
    let mut opened = stream::iter(0..count / each)
        .map(|_| open(proxy, wire, each))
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
        proxy.process.descriptors().is_ok_and(|open| open < 200)
    })
    .await?;
    Ok(rss)
}

async fn open(proxy: &Proxy, wire: Wire, streams: u64) -> Result<Vec<Incoming>> {
    let mut caller = callers::connect(proxy, wire).await?;
    let mut bodies = Vec::new();
    for _ in 0..streams {
        let mut body = caller.post(STREAM_PATH, upstream::jsonrpc_request()).await?;
        body.frame().await.context("a stream had no event")??;
        bodies.push(body);
    }
    Ok(bodies)
}

pub(crate) async fn report_uploads(rig: &Rig) -> Result<()> {
    println!(
        "\nThe broker's peak MiB under {UPLOADS} concurrent 10 MiB uploads, each on its own connection\n"
    );
    println!("| Wire | Peak |\n|---|---|");
    let body = Bytes::from(format!(
        r#"{{"params":"{}","id":1,"method":"SendMessage"}}"#,
        "x".repeat(UPLOAD_BYTES)
    ));
    for wire in [Wire::Plain, Wire::Tls, Wire::Http2] {
        let proxy = rig.proxy(Kind::Kynomesh).await?;
        let upload =
            async |_| callers::connect(&proxy, wire).await?.post(UPLOAD_PATH, body.clone()).await;
        try_join_all((0..UPLOADS).map(upload)).await?;
        println!("| {wire:?} | {:.0} |", proxy.process.peak_rss_kib()? / 1024.0);
    }
    Ok(())
}
