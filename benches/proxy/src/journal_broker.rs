//! What recording tasks costs a broker.

use anyhow::Result;

use crate::{
    journal::Store,
    load::{Binding, Load},
    proxy::ProxyKind,
    real_load::Pace,
    replicas::{Replicas, Setup},
    rounds::cpu_medians,
    testbed::Testbed,
};

pub(crate) async fn report(testbed: &Testbed, rounds: u8, calls: usize) -> Result<()> {
    println!("\nThe broker's µs of CPU in a set, as the median of {rounds} interleaved rounds\n");
    println!("| For each | With the journal | Without | Ratio |\n{}|", "|---".repeat(4));
    let row = |name: &str, micros: &[f64]| {
        println!("| {name} | {:.1} | {:.1} | {:.2} |", micros[0], micros[1], micros[0] / micros[1]);
    };
    let stores = [Some(Store::Sqlite), None];
    let start = async |store: &Option<Store>| {
        let setup = Setup { store: *store, ..Setup::default() };
        Replicas::start_with(testbed, ProxyKind::ThisBuild, (1, 2), setup).await
    };
    for binding in [Binding::JsonRpc, Binding::Grpc] {
        let load = Load { calls, ..Load::on(binding) };
        let measure = async |set: &Replicas| {
            let broker = &set.serving[0];
            let micros = load.cpu_per_call(testbed, broker, &[&broker.process]).await?;
            set.check_recorded().await?;
            Ok([micros])
        };
        let [micros] = cpu_medians(&stores, rounds, &start, measure).await?;
        row(&format!("Call at full speed, {binding:?}"), &micros);
    }
    for pace in [Pace::Calls, Pace::Events] {
        let measure = async |set: &Replicas| {
            let broker = &set.serving[0];
            let micros = pace.measure(broker, || Ok([broker.process.cpu_micros()?])).await?;
            set.check_recorded().await?;
            Ok(micros)
        };
        let [micros] = cpu_medians(&stores, rounds, &start, measure).await?;
        row(pace.name(), &micros);
    }
    Ok(())
}
