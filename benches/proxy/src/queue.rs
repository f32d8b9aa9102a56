//! What a queue costs: for a call that finds a free slot, and for each call that waits.

use anyhow::Result;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::{
    agent::{self, CALL_PATH, STREAM_PATH},
    callers::{self, Caller, Protocol, metric},
    load::{Binding, Load},
    proxy::{Proxy, ProxyKind},
    replicas::{Replicas, Setup},
    rounds::{cpu_medians, medians},
    testbed::Testbed,
    wait::until,
};

const WAITING_CALLS: u64 = 10_000;
const CALLS_PER_HTTP2_CONNECTION: u64 = 100;

/// All brokers are of this build.
pub(crate) async fn report_cpu(testbed: &Testbed, rounds: u8) -> Result<()> {
    let (load, kind) = (Load::on(Binding::JsonRpc), ProxyKind::ThisBuild);
    let start = async |flags: &Vec<String>| Proxy::start(testbed, kind, flags).await;
    let measure = async |it: &Proxy| Ok([load.cpu_per_call(testbed, it, &[&it.process]).await?]);
    let flags = [Vec::new(), vec!["--queue-seconds=30".to_owned()]];
    let [alone] = cpu_medians(&flags, rounds, start, measure).await?;

    let start = async |queue: &Value| {
        let setup = Setup { queue: queue.clone(), ..Setup::usual(kind) };
        Replicas::start_with(testbed, kind, (1, 2), setup).await
    };
    let measure = async |it: &Replicas| {
        Ok([load.cpu_per_call(testbed, &it.serving[0], &it.broker_processes()).await?])
    };
    let [in_set] = cpu_medians(&[Value::Null, json!({})], rounds, start, measure).await?;

    println!(
        "\nMicroseconds of CPU for a call that finds a free slot, as the median of {rounds} interleaved rounds\n"
    );
    println!("| Broker | With no queue | With a queue | Ratio |\n{}|", "|---".repeat(4));
    for (name, micros) in [("Alone", alone), ("One of three replicas", in_set)] {
        println!("| {name} | {:.1} | {:.1} | {:.2} |", micros[0], micros[1], micros[1] / micros[0]);
    }
    Ok(())
}

pub(crate) async fn report_memory(testbed: &Testbed, rounds: u8) -> Result<()> {
    let flags =
        ["--max-in-flight=1", "--queue-seconds=600", "--queue-length=10000"].map(String::from);
    let loads = [
        (Protocol::Http1, testbed.max_streams.min(WAITING_CALLS)),
        (Protocol::Http2, WAITING_CALLS),
    ];
    let measure = async |&(protocol, count): &(Protocol, u64)| {
        let broker = Proxy::start(testbed, ProxyKind::ThisBuild, &flags).await?;
        let mut holder = callers::connect(&broker, Protocol::Http1).await?;
        let _stream = holder.post(STREAM_PATH, agent::jsonrpc_stream_request()).await?;
        let idle = broker.process.rss_kib()?;
        let _calls = fill_queue(&broker, protocol, count).await?;
        let rss = broker.process.rss_kib()?;
        Ok([rss / 1024.0, (rss - idle) / count as f64])
    };
    let [mib, kib] = medians(&loads, rounds, measure).await?;
    println!("\nRSS with a full queue, as the median of {rounds} interleaved rounds\n");
    println!("| Waiting calls | MiB in all | KiB for each |\n{}|", "|---".repeat(3));
    for (at, (protocol, count)) in loads.iter().enumerate() {
        println!("| {count}, {protocol:?} | {:.1} | {:.1} |", mib[at], kib[at]);
    }
    Ok(())
}

/// The calls wait for as long as the result lives.
async fn fill_queue(broker: &Proxy, protocol: Protocol, count: u64) -> Result<JoinSet<()>> {
    let (mut calls, mut last) = (JoinSet::new(), None);
    for number in 0..count {
        let mut caller = match last.take() {
            Some(Caller::Http2(sender)) if number % CALLS_PER_HTTP2_CONNECTION != 0 => {
                Caller::Http2(sender)
            }
            _ => callers::connect(broker, protocol).await?,
        };
        if let Caller::Http2(sender) = &caller {
            last = Some(Caller::Http2(sender.clone()));
        }
        calls.spawn(async move { drop(caller.post(CALL_PATH, agent::jsonrpc_request()).await) });
    }
    let length = async || metric(broker.admin_port, "broker_queue_length").await;
    until("the queue is full", async || length().await.is_ok_and(|it| it == count as f64)).await?;
    Ok(calls)
}
