//! What a translated call costs beside one that passes as it is. All brokers are of this build.

use anyhow::{Result, ensure};
use http_body_util::BodyExt;

use crate::{
    agent::{
        self, CARD_0_3, CARD_GRPC, CARD_JSONRPC, CARD_REST, FILE_BYTES, GRPC_PATH, WANTS_FILE,
    },
    agent_tasks::BODY_BYTES,
    callers::{self, Protocol},
    load::{Binding, Load},
    proxy::{Proxy, ProxyKind},
    rounds::{cpu_medians, medians},
    testbed::Testbed,
};

const ADDED_JSONRPC: &str = "/kynomesh/jsonrpc";
const ADDED_REST: &str = "/kynomesh/rest/message:send";
const UNTRANSLATABLE: &str = r#"broker_errors_total{reason="UNTRANSLATABLE"}"#;

/// With a `card`, the broker translates for an agent that has only the dialect in that.
async fn start(testbed: &Testbed, card: Option<&str>) -> Result<Proxy> {
    let flags = card.map(|card| ["--translate".to_owned(), format!("--card-path={card}")]);
    Proxy::start(testbed, ProxyKind::ThisBuild, flags.as_ref().map_or(&[], |it| it)).await
}

pub(crate) async fn report_cpu(testbed: &Testbed, rounds: u8) -> Result<()> {
    let (jsonrpc, grpc) = (Load::on(Binding::JsonRpc), Load::on(Binding::Grpc));
    let reply_bytes = BODY_BYTES / 2..=BODY_BYTES * 2;
    let json =
        |path, body| Load { path, body, reply_bytes: reply_bytes.clone(), ..jsonrpc.clone() };
    let new = json(ADDED_JSONRPC, agent::jsonrpc_request());
    let old = json(ADDED_JSONRPC, agent::jsonrpc_0_3_request());
    let from_grpc = Load { reply_bytes: reply_bytes.clone(), ..grpc.clone() };
    // The first two are what the others are compared with.
    let rows = [
        ("JSON-RPC, with no `--translate`", None, jsonrpc.clone()),
        ("gRPC, with no `--translate`", None, grpc.clone()),
        ("JSON-RPC, native", Some(CARD_JSONRPC), jsonrpc.clone()),
        ("gRPC, native", Some(CARD_GRPC), grpc),
        ("JSON-RPC to 0.3", Some(CARD_0_3), new.clone()),
        ("JSON-RPC to REST", Some(CARD_REST), new.clone()),
        ("JSON-RPC to gRPC", Some(CARD_GRPC), new),
        ("0.3 to JSON-RPC", Some(CARD_JSONRPC), old.clone()),
        ("0.3 to gRPC", Some(CARD_GRPC), old),
        ("REST to 0.3", Some(CARD_0_3), json(ADDED_REST, agent::rest_request())),
        ("gRPC to JSON-RPC", Some(CARD_JSONRPC), from_grpc.clone()),
        ("gRPC to 0.3", Some(CARD_0_3), from_grpc),
    ];
    let start = async |(_, card, load): &(&str, Option<&str>, Load)| {
        Ok((start(testbed, *card).await?, load.clone()))
    };
    let measure = async |(broker, load): &(Proxy, Load)| {
        let micros = load.cpu_per_call(testbed, broker, &[&broker.process]).await?;
        ensure!(
            callers::metric(broker.admin_port, UNTRANSLATABLE).await? == 0.0,
            "a call was refused"
        );
        Ok([micros])
    };
    let [micros] = cpu_medians(&rows, rounds, start, measure).await?;
    println!("\nMicroseconds of CPU for each call, as the median of {rounds} interleaved rounds\n");
    println!("| Call | µs | Ratio to JSON-RPC or gRPC with no `--translate` |\n|---|---|---|");
    for ((name, _, load), own) in rows.iter().zip(&micros) {
        let native = micros[usize::from(matches!(load.binding, Binding::Grpc))];
        println!("| {name} | {own:.1} | {:.2} |", own / native);
    }
    Ok(())
}

pub(crate) async fn report_memory(testbed: &Testbed, rounds: u8) -> Result<()> {
    println!("\nPeak MiB of RSS with a file of 20 MiB, as the median of {rounds} rounds\n");
    println!("| Call | In the request | In the reply | One in each |\n|---|---|---|---|");
    let jsonrpc = [agent::jsonrpc_request(), agent::jsonrpc_request_with_file()];
    let grpc = [agent::grpc_request(), agent::grpc_request_with_file()];
    for (name, card, (protocol, path), bodies) in [
        ("JSON-RPC to 0.3", CARD_0_3, (Protocol::Http1, ADDED_JSONRPC), &jsonrpc),
        ("JSON-RPC to gRPC", CARD_GRPC, (Protocol::Http1, ADDED_JSONRPC), &jsonrpc),
        ("gRPC to 0.3", CARD_0_3, (Protocol::Http2, GRPC_PATH), &grpc),
    ] {
        let measure = async |&(sends_file, gets_file): &(bool, bool)| {
            let (broker, body) =
                (start(testbed, Some(card)).await?, &bodies[usize::from(sends_file)]);
            let header = gets_file.then(|| (WANTS_FILE, "yes".to_owned()));
            let reply = callers::connect(&broker, protocol)
                .await?
                .post_with(path, body.clone(), &header)
                .await?;
            let has_file = reply.collect().await?.to_bytes().len() > FILE_BYTES;
            let refused = callers::metric(broker.admin_port, UNTRANSLATABLE).await?;
            ensure!(has_file == gets_file && refused == 0.0, "the file has not passed");
            Ok([broker.process.peak_rss_kib()? / 1024.0])
        };
        let [mib] = medians(&[(true, false), (false, true), (true, true)], rounds, measure).await?;
        println!("| {name} | {:.0} | {:.0} | {:.0} |", mib[0], mib[1], mib[2]);
    }
    Ok(())
}
