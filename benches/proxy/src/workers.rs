//! Two workers against one. The broker may use both cores, and shares one with the load and the agent.

use anyhow::Result;
use tokio::time::Instant;

use crate::{
    load::{Binding, Load},
    proxy::{Proxy, ProxyKind},
    rounds::cpu_medians,
    table::Table,
    testbed::Testbed,
};

const WORKERS: [u8; 2] = [1, 2];

pub(crate) async fn report(testbed: &Testbed, rounds: u8) -> Result<()> {
    let kinds = testbed.brokers();
    let all: Vec<_> =
        WORKERS.iter().flat_map(|workers| kinds.iter().map(move |kind| (workers, *kind))).collect();
    let start = async |(workers, kind): &(&u8, ProxyKind)| {
        let broker = Proxy::start(testbed, *kind, &[format!("--workers={workers}")]).await?;
        broker.process.allow_both_cores()?;
        Ok(broker)
    };
    let table = Table::begin("One worker and two", rounds, "Measure", &kinds);
    for binding in Binding::ALL {
        let load = Load::on(binding);
        let measure = async |broker: &Proxy| {
            let began = Instant::now();
            let micros = load.cpu_per_call(testbed, broker, &[&broker.process]).await?;
            Ok([load.calls as f64 / began.elapsed().as_secs_f64(), micros])
        };
        let [rates, micros] = cpu_medians(&all, rounds, &start, measure).await?;
        for (unit, figures) in [("calls a second", rates), ("µs of CPU for each call", micros)] {
            for (workers, figures) in WORKERS.iter().zip(figures.chunks(kinds.len())) {
                table.row(&format!("{binding:?}, --workers={workers}: {unit}"), figures);
            }
        }
    }
    Ok(())
}
