//! CPU time for each call, under load from h2load.

use std::fs;

use anyhow::{Result, ensure};

use crate::{
    process::{LOAD_CORE, pinned},
    proxy::{Kind, Proxy, Rig},
    upstream::{self, BODY_BYTES, CALL_PATH, GRPC_PATH},
};

const CALLS: usize = 30_000;
const AT_ONCE: usize = 64;

#[derive(Clone, Copy, Debug)]
enum Load {
    JsonRpc,
    JsonRpcOverTls,
    Grpc,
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
    for load in [Load::JsonRpc, Load::JsonRpcOverTls, Load::Grpc] {
        let mut samples = Kind::ALL.map(|_| Vec::new());
        for _ in 0..rounds {
            for (proxy, samples) in proxies.iter().zip(&mut samples) {
                // A run of one call for each connection is the cost of the handshakes.
                let handshakes = micros(rig, proxy, load, AT_ONCE)?;
                samples
                    .push((micros(rig, proxy, load, CALLS + AT_ONCE)? - handshakes) / CALLS as f64);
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

fn micros(rig: &Rig, proxy: &Proxy, load: Load, calls: usize) -> Result<f64> {
    let http1 = ["--h1", "-c64", "-Hcontent-type: application/json", "-Ha2a-version: 1.0"];
    let grpc = ["-c4", "-m16", "-Hcontent-type: application/grpc", "-Hte: trailers"];
    let (flags, body, url) = match load {
        Load::JsonRpc => (
            http1,
            upstream::jsonrpc_request(),
            format!("http://127.0.0.1:{}{CALL_PATH}", proxy.plain),
        ),
        Load::JsonRpcOverTls => (
            http1,
            upstream::jsonrpc_request(),
            format!("https://127.0.0.1:{}{CALL_PATH}", proxy.tls),
        ),
        Load::Grpc => {
            (grpc, upstream::grpc_message(), format!("http://127.0.0.1:{}{GRPC_PATH}", proxy.grpc))
        }
    };
    let file = rig.directory.path().join("body");
    fs::write(&file, body)?;

    let before = proxy.process.cpu_micros()?;
    let run = pinned(LOAD_CORE, "h2load")
        .args(flags)
        .arg(format!("-n{calls}"))
        .arg("-d")
        .arg(file)
        .arg(url)
        .output()?;
    let spent = proxy.process.cpu_micros()? - before;

    // A gRPC error has status 200, so only the bytes prove that the agent answered.
    let report = String::from_utf8_lossy(&run.stdout);
    let answered = report.contains(&format!(" {calls} 2xx"))
        && report.contains(&format!("({}) data", calls * BODY_BYTES));
    ensure!(
        answered,
        "not every call was answered:\n{report}{}",
        String::from_utf8_lossy(&run.stderr)
    );
    Ok(spent)
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    (samples[samples.len() / 2] + samples[(samples.len() - 1) / 2]) / 2.0
}
