//! What an idempotency key adds to a send.

use std::cell::Cell;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use http_body_util::BodyExt;
use tokio::time::Instant;

use crate::{
    agent::{self, CALL_PATH},
    callers::{self, Protocol},
    journal::Store,
    load::CONCURRENCY,
    proxy::ProxyKind,
    replicas::{Replicas, Setup},
    rounds::cpu_medians,
    testbed::Testbed,
};

/// How many callers send at once, and how many sends each makes in a round.
const LOADS: [(usize, usize); 2] = [(CONCURRENCY, 100), (1, 500)];

struct Subject {
    set: Replicas,
    /// Absent if its sends have none.
    last_key: Option<Cell<u64>>,
}

pub(crate) async fn report(testbed: &Testbed, rounds: u8) -> Result<()> {
    println!("\nA send's µs with `deduplicate`, as the median of {rounds} interleaved rounds\n");
    println!("| Callers | Measure | With a key | Without | Ratio |\n{}|", "|---".repeat(5));
    let start = async |has_keys: &bool| {
        let setup = Setup { store: Some(Store::Sqlite), deduplicates: true, ..Setup::default() };
        let set = Replicas::start_with(testbed, ProxyKind::ThisBuild, (1, 2), setup).await?;
        Ok(Subject { set, last_key: has_keys.then(Cell::default) })
    };
    for load in LOADS {
        let figures =
            cpu_medians(&[true, false], rounds, &start, async |it| it.measure(load).await).await?;
        for (name, micros) in
            ["CPU of the broker and the journal", "The caller's wait"].iter().zip(figures)
        {
            let (with, without) = (micros[0], micros[1]);
            println!("| {} | {name} | {with:.0} | {without:.0} | {:.2} |", load.0, with / without);
        }
    }
    Ok(())
}

impl Subject {
    async fn measure(&self, (callers, each): (usize, usize)) -> Result<[f64; 2]> {
        let (broker, journal) =
            (&self.set.serving[0], self.set.journal.as_ref().context("no journal")?);
        let cpu = || Ok(broker.process.cpu_micros()? + journal.cpu_micros()?);
        let send_all = async |_| {
            let (mut caller, body) =
                (callers::connect(broker, Protocol::Http1).await?, agent::jsonrpc_request());
            for _ in 0..each {
                let key =
                    self.last_key.as_ref().map(|it| format!("{:032}", it.replace(it.get() + 1)));
                caller
                    .post_with(CALL_PATH, body.clone(), &key.map(|it| ("idempotency-key", it)))
                    .await?
                    .collect()
                    .await?;
            }
            anyhow::Ok(())
        };
        let (before, began): (f64, _) = (cpu()?, Instant::now());
        try_join_all((0..callers).map(send_all)).await?;
        let wait = began.elapsed().as_secs_f64() * 1e6 / each as f64;
        let used = broker.read_when_recorded(cpu).await? - before;
        self.set.check_recorded().await?;
        Ok([used / (callers * each) as f64, wait])
    }
}
