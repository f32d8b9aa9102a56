//! Two workers against one. The broker may use both cores, and shares one with the load and the agent.

use anyhow::Result;
use tokio::time::Instant;

use crate::{
    cpu::{self, CALLS, Load, median},
    proxy::{Kind, Rig},
};

pub(crate) async fn report(rig: &Rig, rounds: u8) -> Result<()> {
    let mut brokers = Vec::new();
    for workers in [1, 2] {
        let broker = rig.proxy_with(Kind::Kynomesh, &[format!("--workers={workers}")]).await?;
        broker.process.allow_both_cores()?;
        brokers.push(broker);
    }
    println!("\nOne worker and two, as the median of {rounds} interleaved rounds\n");
    println!(
        "| Load | Calls a second | With two | Microseconds of CPU | With two |\n|---|---|---|---|---|"
    );
    for load in Load::ALL {
        let (mut rates, mut costs) = ([vec![], vec![]], [vec![], vec![]]);
        for at in (0..rounds).flat_map(|_| [0, 1]) {
            let (broker, began) = (&brokers[at], Instant::now());
            costs[at].push(cpu::each(rig, broker, &[&broker.process], load, &load.body(), CALLS)?);
            rates[at].push(CALLS as f64 / began.elapsed().as_secs_f64());
        }
        let ([rate, rate_of_two], [cost, cost_of_two]) = (rates.map(median), costs.map(median));
        println!("| {load:?} | {rate:.0} | {rate_of_two:.0} | {cost:.1} | {cost_of_two:.1} |");
    }
    Ok(())
}
