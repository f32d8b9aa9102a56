//! What the controller does before it has a cluster.

use std::{fs, net::TcpListener, path::Path, process::Command};

use reqwest::{Certificate, Client, StatusCode};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

const HEAD: &str = "apiVersion: config.kueue.x-k8s.io/v1beta1\nkind: Configuration\n";

/// Its API server takes connections, and never answers.
fn controller(directory: &Path, silent: &TcpListener, webhook: u16, fields: &str) -> Command {
    let server = format!("http://{}", silent.local_addr().unwrap());
    let kubeconfig = json!({
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "clusters": [{"name": "c", "cluster": {"server": server}}],
    });
    let webhook = json!({"host": "127.0.0.1", "port": webhook, "certDir": directory});
    let config =
        format!("{HEAD}webhook: {webhook}\ninternalCertManagement: {{enable: false}}\n{fields}");
    fs::write(directory.join("kubeconfig"), kubeconfig.to_string()).unwrap();
    fs::write(directory.join("config"), config).unwrap();
    let mut command = kynomesh(&["controller", "--image=i", "--config=config"]);
    command.current_dir(directory).env("KUBECONFIG", directory.join("kubeconfig"));
    command
}

#[test]
fn the_printed_configuration_reads_back_as_itself() {
    let print = |args: &[&str]| {
        let output = kynomesh(&["controller", "--print-config"]).args(args).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let (defaults, file) = (print(&[]), tempfile::NamedTempFile::new().unwrap());
    assert_eq!(serde_json::from_str::<Value>(&defaults).unwrap()["webhook"]["port"], 9443);
    fs::write(&file, &defaults).unwrap();
    assert_eq!(print(&["--config", file.path().to_str().unwrap()]), defaults);
}

#[test]
fn a_bad_file_stops_the_start_with_what_validate_says() {
    let bad = format!("{HEAD}waitForPodsReady: {{timeout: 5}}\nclientConection: {{burst: 0}}");
    let said = [
        "standard input: Configuration: clientConection: there is no such field; did you mean clientConnection?",
        "standard input: Configuration: waitForPodsReady.timeout: is 5; write a duration above zero, such as 30s, 5m or 1h30m",
        "standard input: Configuration: clientConnection.burst: write 1 or more",
        "error: found 3 faults",
    ];
    for args in [["controller", "--config=-"], ["validate", "-"]] {
        assert_eq!(run(&args, &bad), (1, said.map(String::from).into()));
    }
    let (code, said) = run(&["controller", "--config=-"], "kind: ConfigMap");
    assert!(code == 1 && said[0].contains("has 0 Configurations"), "{said:?}");
}

#[tokio::test]
async fn caches_that_do_not_sync_are_a_clear_failure() {
    let (directory, silent) =
        (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let fields = "controller: {cacheSyncTimeout: 200ms}\nmetrics: {bindAddress: 0}\nhealth: {healthProbeBindAddress: ''}";
    let mut process =
        Process::start(&mut controller(directory.path(), &silent, free_port(), fields));
    process.line_with("the caches did not sync within 200ms").await;
    assert_eq!(process.exit().await.code(), Some(1));
    assert_eq!(process.lines_with("listening").len(), 1, "only the webhook listens");
}

#[tokio::test]
async fn probes_have_their_names_and_the_webhook_follows_its_directory() {
    let (directory, silent) =
        (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let fields = "metrics: {bindAddress: 0}\nhealth: {healthProbeBindAddress: '127.0.0.1:0', readinessEndpointName: /ready, livenessEndpointName: '*live'}";
    let webhook = free_port();
    let mut process = Process::start(&mut controller(directory.path(), &silent, webhook, fields));
    let health = process.logged("healthProbeBindAddress").await["address"].take();
    for (path, expected) in [
        ("*live", StatusCode::OK),
        ("ready", StatusCode::SERVICE_UNAVAILABLE),
        ("healthz", StatusCode::NOT_FOUND),
    ] {
        let reply = reqwest::get(format!("http://{}/{path}", health.as_str().unwrap())).await;
        assert_eq!(reply.unwrap().status(), expected);
    }

    process.line_with("tls.crt: No such file").await;
    for _ in 0..2 {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        fs::write(directory.path().join("tls.crt"), made.cert.pem()).unwrap();
        fs::write(directory.path().join("tls.key"), made.signing_key.serialize_pem()).unwrap();
        let trusting =
            Client::builder().tls_certs_only([Certificate::from_der(made.cert.der()).unwrap()]);
        let client = trusting.build().unwrap();
        let review =
            || client.post(format!("https://127.0.0.1:{webhook}/validate")).json(&json!({}));
        until("the new certificate", async || {
            review().send().await.is_ok_and(|it| it.status() == 200)
        })
        .await;
    }
    process.signal(Signal::TERM);
    assert!(process.exit().await.success());
}
