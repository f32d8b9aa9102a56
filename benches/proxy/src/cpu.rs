//! CPU time for each call through a proxy that runs alone.

use anyhow::Result;

use crate::{
    load::{Binding, Load},
    proxy::{Proxy, ProxyKind},
    rounds::cpu_medians,
    table::Table,
    testbed::Testbed,
};

pub(crate) async fn report(testbed: &Testbed, rounds: u8) -> Result<()> {
    let kinds = testbed.proxies();
    let start = async |kind: &ProxyKind| Proxy::start(testbed, *kind, &[]).await;
    let table = Table::begin("Microseconds of CPU for each call", rounds, "Load", &kinds);
    for binding in Binding::ALL {
        let load = Load::on(binding);
        let measure =
            async |proxy: &Proxy| Ok([load.cpu_per_call(testbed, proxy, &[&proxy.process])?]);
        let [micros] = cpu_medians(&kinds, rounds, &start, measure).await?;
        table.row(&format!("{binding:?}"), &micros);
    }
    Ok(())
}
