//! The daemon's port: its pages, and who may report.

use std::time::SystemTime;

use kynomesh_proto::{
    daemon::LoadReport,
    trust::{self, Identity, LONG_LIFE, Purpose},
};
use prost::Message;
use serde_json::json;

use crate::support::{
    caller::{client, fetch, grpc_frame},
    set::{Set, identity_in, sample},
    until,
};

#[tokio::test]
async fn its_pages_show_what_the_brokers_have_carried() {
    let set = Set::of(&[sample("a", &["--work-time=1h"], json!({"replicaCapacity": 4}))]).await;
    let _stream = set.send("stream").head().await;
    let agent = set.until("a", "the call", |agent| agent.inflight > 0.999).await;
    assert!((agent.saturation - 0.25).abs() < 0.001, "{agent:?}");
    let windows =
        async || set.page("/api/v1/agentdeploys/a/metrics?lookback_seconds=1").await.json();
    until("a window", async || windows().await["metrics"]["inflights"]["custom"] == 1.0).await;
    let metrics = windows().await["metrics"].take();
    assert_eq!(metrics["agentdeploy"], "a");
    assert!(metrics["byTransport"]["rest"]["inflights"]["15m"].as_f64() > Some(0.0), "{metrics}");
    assert_eq!(metrics["byTransport"]["grpc"]["processingRates"]["1m"], 0.0);

    for (path, status) in [("b/metrics", 404), ("a/metrics?lookback_seconds=-1", 400)] {
        assert_eq!(set.page(&format!("/api/v1/agentdeploys/{path}")).await.status, status);
    }
    let insecure = client().tls_danger_accept_invalid_certs(true).build().unwrap();
    let scraped =
        fetch(insecure.get(format!("{}/metrics", set.daemon.replace("http", "https")))).await;
    assert!(scraped.text().contains("daemon_pods_observed{agentdeploy=\"a\"} 1"));
}

#[tokio::test]
async fn only_an_agents_own_brokers_can_report_for_it() {
    let set = Set::of(&[sample("a", &[], json!({})), sample("b", &[], json!({}))]).await;
    let run = set.run_directory().unwrap();
    let stranger = trust::new_authority(SystemTime::now()).unwrap();
    let names = [trust::broker_name("a")];
    let forged = trust::issue(&stranger, Purpose::Identity, &names, SystemTime::now(), LONG_LIFE);
    Identity::write(&run.join("forged"), &stranger, &forged.unwrap()).unwrap();

    for (credentials, expected) in [
        (Some("identities/a"), Some("0")),
        (Some("identities/b"), Some("7")),
        (None, Some("16")),
        (Some("serving"), None),
        (Some("forged"), None),
    ] {
        let mut client = client().tls_danger_accept_invalid_certs(true);
        if let Some(directory) = credentials {
            client = client.identity(identity_in(&run.join(directory)));
        }
        let url =
            format!("{}/kynomesh.daemon.v1.Daemon/Report", set.daemon.replace("http", "https"));
        let report = LoadReport { agent: "a".into(), ..LoadReport::default() }.encode_to_vec();
        let request = client.build().unwrap().post(url).header("content-type", "application/grpc");
        let request = request.body(grpc_frame(&report));
        match expected {
            Some(status) => assert_eq!(fetch(request).await.headers["grpc-status"], status),
            None => assert!(request.send().await.is_err(), "{credentials:?}"),
        }
    }
}
