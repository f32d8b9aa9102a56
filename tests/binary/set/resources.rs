//! `kynomesh up` when files, descriptors or ports are not as it would like.

use std::{
    fs,
    net::{TcpListener, UdpSocket},
    process::Command,
};

use futures::future::join_all;
use kynomesh_api::{AgentDeploy, AgentDeploySpec};
use kynomesh_daemon::LocalBackend;
use rustix::process::{Signal, kill_process};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_set_runs_as_written_if_its_saved_state_cannot_be_read() {
    let directory = tempfile::tempdir().unwrap();
    let (file, state) = (directory.path().join("set.json"), directory.path().to_str().unwrap());
    fs::create_dir(directory.path().join("autoscaler.json")).unwrap();
    let mut agent = sample("a", &["--work-time=1h"], json!({"replicaCapacity": 2, "max": 2}));
    agent["rateLimit"] = json!({"maxInFlight": 20});
    fs::write(&file, manifest(&[agent])).unwrap();
    let set = Set::start(&["up", file.to_str().unwrap(), "--state-dir", state]).await;
    let streams = join_all([(); 5].map(|()| set.send("stream").head())).await;
    set.until("a", "its load and its scaling", |it| it.inflight > 4.9 && it.ready_replicas == 2)
        .await;
    set.runner.line_with("cannot read the saved state").await;
    drop(streams);
}

#[tokio::test]
async fn six_hundred_streams_fit_though_it_starts_with_1024_descriptors() {
    kynomesh_os::net::raise_open_file_limit(1 << 16);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, manifest(&[sample("a", &["--work-time=1h"], json!({"min": 2, "max": 2}))]))
        .unwrap();
    let mut command = Command::new("sh");
    command.args([
        "-c",
        r#"ulimit -Sn 1024; exec "$@""#,
        "sh",
        env!("CARGO_BIN_EXE_kynomesh"),
        "up",
    ]);
    command.arg(file.path());
    let set = Set::launch(command).await;
    set.until("a", "both replicas", |it| it.ready_replicas == 2).await;
    let mut streams = Vec::new();
    let (client, message) =
        (plain_client(), json!({"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "a"}]}));
    for _ in 0..600 {
        let request = client.post(format!("{}/a2a/rest/message:stream", set.entry));
        let request = request.header("a2a-version", "1.0").json(&json!({"message": message}));
        streams.push(soon("a stream", request.send()).await.unwrap());
    }
    set.until("a", "all streams", |it| it.inflight > 599.0 && it.ready_replicas == 2).await;
}

#[test]
fn a_count_that_cannot_be_read_is_not_taken_for_the_specs() {
    let directory = tempfile::tempdir().unwrap();
    let backend = LocalBackend { run: directory.path().into(), state: directory.path().into() };
    let mut agent = AgentDeploy::new("s-a", AgentDeploySpec::default());
    agent.spec.agent.name = "a".into();
    assert_eq!(backend.with_decisions(agent.clone()).unwrap().spec.replicas, Some(1));
    fs::create_dir(directory.path().join("a.replicas")).unwrap();
    assert!(backend.with_decisions(agent).is_err());
}

#[tokio::test]
async fn a_childs_port_stays_reserved_while_that_is_down() {
    let set = Set::of(&[sample("a", &[], json!({}))]).await;
    let address = set.daemon.trim_start_matches("http://");
    // Stopped, the runner cannot start the daemon again.
    set.runner.signal(Signal::STOP);
    kill_process(set.pids("daemon")[0], Signal::KILL).unwrap();
    until("the port to be free", async || TcpListener::bind(address).is_ok()).await;
    assert!(UdpSocket::bind(address).is_err());
    let port = format!("--daemon-port={}", address.rsplit(':').next().unwrap());
    let other = Process::start(&mut kynomesh(&["demo", "--port=0", &port]));
    other.line_with("choose another with --daemon-port").await;
}

#[tokio::test]
async fn an_address_with_no_host_is_served_on_every_ip_version_that_there_is() {
    let port = free_port();
    let admin = format!("--admin-listen=:{port}");
    let broker = Process::start(&mut kynomesh(&[
        "broker",
        "--agent=unix:/absent",
        "--listen=127.0.0.1:0",
        &admin,
    ]));
    broker.line_with("listening").await;
    for host in
        ["127.0.0.1", "[::1]"].into_iter().filter(|it| TcpListener::bind(format!("{it}:0")).is_ok())
    {
        assert!(fetch(plain_client().get(format!("http://{host}:{port}/healthz"))).await.is_ok());
    }
}
