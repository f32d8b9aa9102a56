//! A file of each stored format opens, and loses nothing.

use std::{collections::BTreeMap, fs, net::SocketAddr};

use k8s_openapi::ByteString;
use kynomesh_api::{AgentDeploy, AgentSet, Object, read_manifest};
use reqwest::{Certificate, Client, tls::TlsInfo};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    fake_cluster::{Controller, stored_objects},
    record,
};
use crate::support::*;

fn parse(name: &str) -> Value {
    serde_saphyr::from_str(&record::sample(name)).unwrap()
}

/// Fails unless every value of `stored` is in `opened`, which may have more fields.
#[track_caller]
fn assert_holds(opened: &Value, stored: &Value, path: &str) {
    match stored {
        Value::Object(fields) if opened.is_object() => {
            for (key, field) in fields {
                assert_holds(&opened[key], field, &format!("{path}.{key}"));
            }
        }
        Value::Array(items) if opened.as_array().map(Vec::len) == Some(items.len()) => {
            for (index, item) in items.iter().enumerate() {
                assert_holds(&opened[index], item, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(opened, stored, "{path} was lost or changed"),
    }
}

/// Reads a sample in both ways: as a user's file, and with its status, as from the API server.
fn assert_resource_opens<K: DeserializeOwned + Serialize>(name: &str) {
    let mut stored = parse(name);
    assert_holds(&json!(serde_json::from_value::<K>(stored.clone()).unwrap()), &stored, "");

    let document = read_manifest(record::sample(name).as_bytes()).remove(0);
    let (opened, findings) = match document.object {
        Some(Object::Set(set)) => (json!(set), set.validate_for_cluster()),
        Some(Object::Deploy(deploy)) => (json!(deploy), deploy.validate_for_cluster()),
        _ => panic!("{name} does not open: {:?}", document.findings),
    };
    assert!(findings.faults.is_empty(), "a cluster would refuse {name}: {findings:?}");
    stored.as_object_mut().unwrap().remove("status");
    assert_holds(&opened, &stored, "");
}

#[test]
fn agent_sets_of_v1alpha1_open_whole() {
    assert_resource_opens::<AgentSet>("agentset-v1alpha1.yaml");
    assert_resource_opens::<AgentSet>("agentset-v1alpha1-smallest.yaml");
}

#[test]
fn agent_deploys_of_v1alpha1_open_whole() {
    assert_resource_opens::<AgentDeploy>("agentdeploy-v1alpha1.yaml");
    assert_resource_opens::<AgentDeploy>("agentdeploy-v1alpha1-smallest.yaml");
}

#[test]
fn a_configuration_of_v1beta1_opens_whole_in_both_groups() {
    let mut stored = parse("configuration-v1beta1.yaml");
    for group in ["config.kynomesh.kyno.sh", "config.kueue.x-k8s.io"] {
        stored["apiVersion"] = json!(format!("{group}/v1beta1"));
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, stored.to_string()).unwrap();
        let mut print = kynomesh(&["controller", "--print-config", "--config"]);
        let output = print.arg(file.path()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let mut opened: Value = serde_json::from_slice(&output.stdout).unwrap();
        opened["apiVersion"] = stored["apiVersion"].clone();
        assert_holds(&opened, &stored, "");
    }
}

/// The state holds a fingerprint of the agent's container, so this also fails if that changes.
#[tokio::test]
async fn autoscaler_state_1_opens_whole() {
    let (directory, stored) = (tempfile::tempdir().unwrap(), record::sample("autoscaler-1.json"));
    let (state, set) =
        (directory.path().join("autoscaler.json"), directory.path().join("set.json"));
    fs::write(&state, &stored).unwrap();
    // The state does not know the second agent, so the daemon has to write it anew.
    let agents = ["worker", "newcomer"].map(|name| sample(name, &[], json!({})));
    fs::write(&set, manifest(&agents)).unwrap();
    let [set, directory] = [&set, directory.path()].map(|path| path.to_str().unwrap());
    let set = Set::start(&["up", set, "--state-dir", directory]).await;

    let worker = set.until("worker", "the daemon", |_| true).await;
    assert_eq!((worker.knee, worker.knee_at_least), (16.0, None), "the learned knee was lost");
    let read = || serde_json::from_slice::<Value>(&fs::read(&state).unwrap()).unwrap();
    until("the state to be written", async || read()["agents"]["newcomer"].is_object()).await;
    assert_holds(&read(), &serde_json::from_str(&stored).unwrap(), "");
}

/// A controller that cannot use a certificate makes a new one, which breaks clients that pin it.
/// The sample's certificates are valid from 1970 to the year 9969, so none is due for renewal.
#[tokio::test]
async fn certificate_secrets_1_are_kept_and_used() {
    let controller = Controller::start().await;
    let secrets = stored_objects().into_iter().filter(|object| object["kind"] == "Secret");
    let (of_set, of_webhook): (Vec<_>, Vec<_>) =
        secrets.partition(|secret| secret["metadata"]["ownerReferences"].is_array());
    assert_eq!((of_set.len(), of_webhook.len()), (4, 1));
    for secret in of_set {
        let name = secret["metadata"]["name"].as_str().unwrap();
        let written = controller.written("Secret", name).await;
        assert_holds(&written["data"], &secret["data"], name);
        assert_eq!(written["type"], secret["type"], "a Secret's type cannot be changed");
    }

    let files: BTreeMap<String, ByteString> =
        serde_json::from_value(of_webhook[0]["data"].clone()).unwrap();
    let (host, port) = ("kynomesh-webhook-service.test.svc", controller.webhook_port);
    let client = Client::builder().no_proxy().tls_info(true);
    let client = client.tls_certs_only([Certificate::from_pem(&files["ca.crt"].0).unwrap()]);
    let client = client.resolve(host, SocketAddr::from(([127, 0, 0, 1], port))).build().unwrap();
    let review = client.post(format!("https://{host}:{port}/validate")).json(&json!({}));
    let answer = review.send().await.unwrap().error_for_status().unwrap();
    let shown = answer.extensions().get::<TlsInfo>().unwrap().peer_certificate().unwrap();
    let stored = CertificateDer::from_pem_slice(&files["tls.crt"].0).unwrap();
    assert!(shown == &*stored, "the webhook shows another certificate than the stored one");
}
