//! CPU time for each call at full speed.

use anyhow::Result;

use crate::{
    load::{Binding, Load},
    proxy::{Proxy, ProxyKind},
    rounds::cpu_medians,
    subject::Subject,
    table::Table,
    testbed::Testbed,
};

pub(crate) async fn report_alone(testbed: &Testbed, rounds: u8) -> Result<()> {
    let kinds = testbed.proxies();
    let table = Table::begin("Microseconds of CPU for each call", rounds, "Load", &kinds);
    let start =
        async |kind: &ProxyKind| Proxy::start(testbed, *kind, &[]).await.map(Subject::Alone);
    report_bindings(testbed, rounds, &table, kinds, start).await
}

pub(crate) async fn report_in_a_set(testbed: &Testbed, rounds: u8) -> Result<()> {
    let kinds = Subject::kinds(testbed);
    let table = Table::begin("In a set: microseconds of CPU for each call", rounds, "Load", &kinds);
    let start = async |kind: &ProxyKind| Subject::start(testbed, *kind).await;
    report_bindings(testbed, rounds, &table, kinds, start).await
}

async fn report_bindings(
    testbed: &Testbed,
    rounds: u8,
    table: &Table,
    mut kinds: Vec<ProxyKind>,
    start: impl AsyncFn(&ProxyKind) -> Result<Subject>,
) -> Result<()> {
    for binding in Binding::ALL {
        kinds.retain(|kind| *kind != ProxyKind::BareHyper || matches!(binding, Binding::JsonRpc));
        let load = Load::on(binding);
        let measure = async |it: &Subject| {
            Ok([load.cpu_per_call(testbed, it.proxy(), &[&it.proxy().process]).await?])
        };
        let [micros] = cpu_medians(&kinds, rounds, &start, measure).await?;
        table.row(&format!("{binding:?}"), &micros);
    }
    Ok(())
}
