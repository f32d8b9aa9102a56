//! The daemon's port: its pages, and who may report.

use std::time::SystemTime;

use kynomesh_proto::daemon::LoadReport;
use kynomesh_trust::{self as trust, Identity, LONG_LIFETIME, Purpose};
use prost::Message;
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::support::*;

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
    let forged =
        trust::issue(&stranger, Purpose::Identity, &names, SystemTime::now(), LONG_LIFETIME);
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

#[tokio::test]
async fn status_says_why_an_agent_has_its_replicas() {
    let scale = json!({"replicaCapacity": 1, "targetSaturationPercentage": 100, "max": 3});
    let set =
        Set::of(&[sample("a", &["--work-time=1h"], scale), sample("b", &[], json!({}))]).await;
    let _calls = [(); 5].map(|()| set.send("stream"));
    let has_scaled =
        |it: &kynomesh_daemon::Summary| it.replicas.len() == 3 && it.ready_replicas == 3;
    set.until("a", "three replicas", has_scaled).await;
    let status = |flags: &[&str]| {
        let mut command = kynomesh(&["status", "--daemon", &set.daemon]);
        command.args(flags);
        command
    };
    let text = String::from_utf8(status(&[]).output().unwrap().stdout).unwrap();
    for words in [
        &["a ", "3/3", "calls needs", "set capacity of 1"][..],
        &["a (entry)", " b"],
        &["a-3 ", "ready"],
        &["ago", "→ 3"],
    ] {
        let has_line = text.lines().any(|line| words.iter().all(|word| line.contains(word)));
        assert!(has_line, "{words:?}\n{text}");
    }
    let watch = Process::start(&mut status(&["--json", "--watch"]));
    until("two lines", async || watch.lines_with("{").len() >= 2).await;
    let overview: Value = watch.logged("{").await;
    assert_eq!(overview["agentdeploys"][0]["decisions"][0]["to"], 3);

    let no_daemon = one_line_failure(&mut kynomesh(&["status", "--daemon", &set.entry]));
    assert!(no_daemon.contains("no set's daemon answers"), "{no_daemon}");
}

#[tokio::test]
async fn it_counts_a_drain_that_was_cut() {
    let mut agent = sample("a", &["--work-time=1h"], json!({}));
    agent["terminationGracePeriodSeconds"] = json!(1);
    let set = Set::of(&[agent]).await;
    let _stream = set.send("stream").head().await;
    let counted = async |count| {
        set.page("/metrics")
            .await
            .text()
            .contains(&format!("daemon_drains_cut_total{{agentdeploy=\"a\"}} {count}"))
    };
    until("no cut", async || counted(0).await).await;
    kill_process(set.pids("a-1 broker")[0], Signal::TERM).unwrap();
    until("the cut", async || counted(1).await).await;

    // A task that runs on after its request is lost just the same.
    until("a new broker", async || set.pids("a-1 broker").len() == 2).await;
    set.until("a", "it to serve", |it| it.replicas.iter().any(|it| it.state == "ready")).await;
    let body = json!({"message": message("hello", &Task::default()), "configuration": {"returnImmediately": true}});
    let send = plain_client().post(format!("{}/a2a/rest/message:send", set.entry));
    assert!(fetch(send.header("a2a-version", "1.0").json(&body)).await.is_ok());
    kill_process(set.pids("a-1 broker")[1], Signal::TERM).unwrap();
    until("the second cut", async || counted(2).await).await;
}
