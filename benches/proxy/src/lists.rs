//! What a page of `ListTasks` costs, which is merged from those of all replicas.

use anyhow::{Result, ensure};
use bytes::Bytes;
use http_body_util::BodyExt;
use serde_json::Value;

use crate::{
    agent::{CALL_PATH, LISTS_APART},
    agent_tasks::PAGE_SIZE,
    callers::{self, Protocol},
    load::{Binding, Load},
    process::total_cpu_micros,
    proxy::ProxyKind,
    replicas::{Replicas, Setup},
    rounds::cpu_medians,
    testbed::Testbed,
};

const REPLICAS: [usize; 3] = [1, 5, 50];
/// The pages that the agent gives in a round.
const PAGES: usize = 500;
const REQUEST: &str = r#"{"jsonrpc":"2.0","id":1,"method":"ListTasks","params":{}}"#;

pub(crate) async fn report(testbed: &Testbed, rounds: u8) -> Result<()> {
    println!(
        "\nA page of {PAGE_SIZE} tasks: µs of CPU over all brokers, with the journal off, \
         as the median of {rounds} interleaved rounds\n"
    );
    println!("| Replicas | µs | For each replica |\n{}|", "|---".repeat(3));
    let start = async |replicas: &usize| {
        let (kind, setup) = (ProxyKind::ThisBuild, Setup::default());
        let set = Replicas::start_with(testbed, kind, (*replicas, 0), setup).await?;
        let sends = Load { calls: (replicas + 1) * PAGE_SIZE, ..Load::on(Binding::JsonRpc) };
        sends.send(testbed, &set.serving[0]).await?;
        list(&set, 1).await?;
        Ok(set)
    };
    let measure = async |set: &Replicas| {
        let processes = set.broker_processes();
        let total = || total_cpu_micros(&processes);
        let (before, lists) = (total()?, PAGES / processes.len());
        list(set, lists).await?;
        Ok([(total()? - before) / lists as f64])
    };
    let [micros] = cpu_medians(&REPLICAS, rounds, start, measure).await?;
    for (replicas, micros) in REPLICAS.iter().zip(micros) {
        println!("| {replicas} | {micros:.0} | {:.0} |", micros / *replicas as f64);
    }
    Ok(())
}

async fn list(set: &Replicas, times: usize) -> Result<()> {
    let mut caller = callers::connect(&set.serving[0], Protocol::Http1).await?;
    let apart = Some((LISTS_APART, "1".to_owned()));
    for _ in 0..times {
        let reply =
            caller.post_with(CALL_PATH, Bytes::from(REQUEST), &apart).await?.collect().await?;
        let reply: Value = serde_json::from_slice(&reply.to_bytes())?;
        let has_tasks = reply["result"]["tasks"].as_array().is_some_and(|it| !it.is_empty());
        ensure!(has_tasks, "the list has no task: {reply}");
    }
    Ok(())
}
