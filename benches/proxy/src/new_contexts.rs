//! What a send costs whose caller has chosen a new context, in a small set and in a large one.

use std::{cell::Cell, time::Duration};

use anyhow::Result;
use futures::future::try_join_all;
use http_body_util::BodyExt;
use tokio::time::sleep;

use crate::{
    agent::{self, CALL_PATH},
    callers::{self, Protocol},
    load::CONCURRENCY,
    process::total_cpu_micros,
    proxy::ProxyKind,
    replicas::Replicas,
    rounds::cpu_medians,
    testbed::Testbed,
};

const SET_SIZES: [usize; 2] = [5, 50];
const SENDS: usize = 100 * CONCURRENCY;
/// Brokers make their promises to the daemon within a few reports of the first such send.
const SETTLING_TIME: Duration = Duration::from_secs(4);

pub(crate) async fn report(testbed: &Testbed, rounds: u8) -> Result<()> {
    println!(
        "\nA send with a new context: µs of CPU over all brokers and the daemon, \
         as the median of {rounds} interleaved rounds\n"
    );
    println!("| Callers at once | 5 replicas | 50 replicas | Ratio |\n{}|", "|---".repeat(4));
    let last_context = Cell::new(0);
    let start = async |size: &usize| {
        let replicas = Replicas::start(testbed, ProxyKind::ThisBuild, 1, size - 1).await?;
        cpu_per_send(&replicas, 1, 1, &last_context).await?;
        sleep(SETTLING_TIME).await;
        Ok(replicas)
    };
    let measure = async |set: &Replicas| {
        let many = cpu_per_send(set, CONCURRENCY, SENDS, &last_context).await?;
        Ok([many, cpu_per_send(set, 1, SENDS / 4, &last_context).await?])
    };
    let rows = cpu_medians(&SET_SIZES, rounds, start, measure).await?;
    for (callers, micros) in [CONCURRENCY, 1].into_iter().zip(rows) {
        let (small, large) = (micros[0], micros[1]);
        println!("| {callers} | {small:.1} | {large:.1} | {:.2} |", large / small);
    }
    Ok(())
}

async fn cpu_per_send(
    set: &Replicas,
    callers: usize,
    sends: usize,
    last_context: &Cell<u64>,
) -> Result<f64> {
    let (broker, mut connections) = (&set.serving[0], Vec::new());
    for _ in 0..callers {
        connections.push(callers::connect(broker, Protocol::Http1).await?);
    }
    let processes = [set.broker_processes(), vec![&set.daemon]].concat();
    let total = || total_cpu_micros(&processes);
    let before = total()?;
    let send_all = async |mut caller: callers::Caller| {
        for _ in 0..sends / callers {
            last_context.update(|it| it + 1);
            let body =
                agent::jsonrpc_request_naming("contextId", &format!("new-{}", last_context.get()));
            caller.post(CALL_PATH, body).await?.collect().await?;
        }
        anyhow::Ok(())
    };
    try_join_all(connections.into_iter().map(send_all)).await?;
    Ok((broker.read_when_recorded(total).await? - before) / sends as f64)
}
