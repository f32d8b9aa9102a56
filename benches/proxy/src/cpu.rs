//! CPU time for each call, under load from h2load.

use std::fs;

use anyhow::{Result, ensure};
use bytes::Bytes;

use crate::{
    process::{LOAD_CORE, Process, pinned},
    proxy::{Kind, Proxy, Rig},
    upstream::{self, BODY_BYTES, CALL_PATH, GRPC_PATH},
};

pub(crate) const CALLS: usize = 30_000;
const AT_ONCE: usize = 64;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Load {
    JsonRpc,
    JsonRpcOverTls,
    Grpc,
}

impl Load {
    pub(crate) const ALL: [Self; 3] = [Self::JsonRpc, Self::JsonRpcOverTls, Self::Grpc];

    pub(crate) fn body(self) -> Bytes {
        match self {
            Self::Grpc => upstream::grpc_request(),
            _ => upstream::jsonrpc_request(),
        }
    }
}

pub(crate) async fn report(rig: &Rig, rounds: u8) -> Result<()> {
    let mut proxies = Vec::new();
    for kind in Kind::ALL {
        proxies.push(rig.proxy(kind).await?);
    }
    println!("\nMicroseconds of CPU for each call, as the median of {rounds} interleaved rounds\n");
    println!(
        "| Load | Kynomesh | HAProxy | Nginx | To HAProxy | To Nginx |\n|---|---|---|---|---|---|"
    );
    for load in Load::ALL {
        let mut samples = Kind::ALL.map(|_| Vec::new());
        for _ in 0..rounds {
            for (proxy, samples) in proxies.iter().zip(&mut samples) {
                samples.push(each(rig, proxy, &[&proxy.process], load, &load.body(), CALLS)?);
            }
        }
        let [ours, haproxy, nginx] = samples.map(median);
        println!(
            "| {load:?} | {ours:.1} | {haproxy:.1} | {nginx:.1} | {:.2} | {:.2} |",
            ours / haproxy,
            ours / nginx
        );
    }
    Ok(())
}

/// The microseconds that `processes` spend on each call to `proxy`.
pub(crate) fn each(
    rig: &Rig,
    proxy: &Proxy,
    processes: &[&Process],
    load: Load,
    body: &[u8],
    calls: usize,
) -> Result<f64> {
    let micros = |calls| -> Result<f64> {
        let total = || processes.iter().map(|process| process.cpu_micros()).sum::<Result<f64>>();
        let before = total()?;
        send(rig, proxy, load, body, calls)?;
        Ok(total()? - before)
    };
    // A run of one call for each connection is the cost of the handshakes.
    let handshakes = micros(AT_ONCE)?;
    Ok((micros(calls + AT_ONCE)? - handshakes) / calls as f64)
}

fn send(rig: &Rig, proxy: &Proxy, load: Load, body: &[u8], calls: usize) -> Result<()> {
    let http1 = ["--h1", "-c64", "-Hcontent-type: application/json", "-Ha2a-version: 1.0"];
    let grpc = ["-c4", "-m16", "-Hcontent-type: application/grpc", "-Hte: trailers"];
    let (flags, url) = match load {
        Load::JsonRpc => (http1, format!("http://127.0.0.1:{}{CALL_PATH}", proxy.plain)),
        Load::JsonRpcOverTls => (http1, format!("https://127.0.0.1:{}{CALL_PATH}", proxy.tls)),
        Load::Grpc => (grpc, format!("http://127.0.0.1:{}{GRPC_PATH}", proxy.grpc)),
    };
    let file = rig.directory.path().join("body");
    fs::write(&file, body)?;

    let run = pinned(LOAD_CORE, "h2load")
        .args(flags)
        .arg(format!("-n{calls}"))
        .arg("-d")
        .arg(file)
        .arg(url)
        .output()?;

    // A gRPC error has status 200, so only the bytes prove that the agent answered.
    let report = String::from_utf8_lossy(&run.stdout);
    let answered = report.contains(&format!(" {calls} 2xx"))
        && report.contains(&format!("({}) data", calls * BODY_BYTES));
    ensure!(
        answered,
        "not every call was answered:\n{report}{}",
        String::from_utf8_lossy(&run.stderr)
    );
    Ok(())
}

pub(crate) fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    (samples[samples.len() / 2] + samples[(samples.len() - 1) / 2]) / 2.0
}
