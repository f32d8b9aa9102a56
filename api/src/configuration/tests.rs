use serde_json::{Value, json};

use super::*;
use crate::{Document, Object, read_manifest};

fn document(version: &str, fields: &str) -> Document {
    let text = format!("apiVersion: {version}\nkind: Configuration\n{fields}");
    read_manifest(text.as_bytes()).remove(0)
}

fn effective_in(account_namespace: Option<&str>, fields: &str) -> Value {
    match document(Configuration::VERSIONS[0], fields) {
        Document { object: Some(Object::Configuration(read)), .. } => {
            json!(read.complete(account_namespace.map(str::to_owned)))
        }
        other => panic!("{fields}: {other:?}"),
    }
}

/// A file that sets one field, by its dotted path.
fn file(path: &str, value: &str) -> String {
    let (top, rest) = path.split_once('.').unwrap_or((path, ""));
    let fields = rest.rsplit('.').filter(|field| !field.is_empty());
    format!(
        "{top}: {}",
        fields.fold(value.to_owned(), |inner, field| format!("{{{field}: {inner}}}"))
    )
}

#[test]
fn an_empty_file_has_every_default() {
    let expected = json!({
        "namespace": "kynomesh-system",
        "leaderElection": {
            "leaderElect": false, "leaseDuration": "15s", "renewDeadline": "10s", "retryPeriod": "2s",
            "resourceLock": "leases", "resourceName": "controller.kynomesh.kyno.sh",
            "resourceNamespace": "kynomesh-system",
        },
        "health": {"healthProbeBindAddress": ":8081", "readinessEndpointName": "readyz", "livenessEndpointName": "healthz"},
        "metrics": {"bindAddress": ":8080", "enableClusterQueueResources": false},
        "pprofBindAddress": "",
        "controller": {
            "groupKindConcurrency": {"AgentSet.kynomesh.kyno.sh": 4, "AgentDeploy.kynomesh.kyno.sh": 4},
            "cacheSyncTimeout": "2m0s",
        },
        "clientConnection": {"qps": 20.0, "burst": 30},
        "webhook": {"port": 9443, "host": "", "certDir": env::temp_dir().join("k8s-webhook-server/serving-certs")},
        "internalCertManagement": {
            "enable": true, "webhookServiceName": "kynomesh-webhook-service",
            "webhookSecretName": "kynomesh-webhook-server-cert",
        },
        "waitForPodsReady": {"enable": false, "timeout": "5m0s", "blockAdmission": false},
        "manageJobsWithoutQueueName": false,
        "integrations": {"frameworks": [], "podOptions": {"namespaceSelector": {}, "podSelector": {}}},
        "queueVisibility": {"clusterQueues": {"maxCount": 10}, "updateIntervalSeconds": 5},
    });
    assert_eq!(effective_in(None, ""), expected);
    assert_eq!(json!(Configuration::default().complete(None)), expected);
    assert_eq!(effective_in(None, "health:\nqueueVisibility: {clusterQueues: {}}"), expected);
}

#[test]
fn some_defaults_follow_from_elsewhere() {
    let at =
        |account, fields, pointer| effective_in(account, fields).pointer(pointer).cloned().unwrap();
    assert_eq!(at(Some("pod"), "", "/namespace"), "pod");
    assert_eq!(at(Some("pod"), "namespace: file", "/namespace"), "file");
    assert_eq!(at(Some("pod"), "", "/leaderElection/resourceNamespace"), "pod");
    assert_eq!(at(None, "leaderElection: {resourceName: a}", "/leaderElection/leaderElect"), true);
    for (fields, blocks) in [
        ("waitForPodsReady: {enable: true}", true),
        ("waitForPodsReady: {enable: true, blockAdmission: false}", false),
        ("waitForPodsReady: {blockAdmission: true}", false),
    ] {
        assert_eq!(at(None, fields, "/waitForPodsReady/blockAdmission"), blocks, "{fields}");
    }
}

#[test]
fn values_within_their_bounds_are_read() {
    for (path, written, expected) in [
        ("waitForPodsReady.timeout", "1h30m", json!("1h30m0s")),
        ("waitForPodsReady.timeout", "1.5m", json!("1m30s")),
        ("waitForPodsReady.timeout", "1m500ms", json!("1m0.5s")),
        ("waitForPodsReady.timeout", "250ms", json!("250ms")),
        ("controller.cacheSyncTimeout", "90000000000", json!("1m30s")),
        ("controller.cacheSyncTimeout", "45s", json!("45s")),
        ("health.healthProbeBindAddress", "0", json!("0")),
        ("health.healthProbeBindAddress", "''", json!("")),
        ("health.readinessEndpointName", "''", json!("readyz")),
        ("metrics.bindAddress", "'0'", json!("0")),
        ("metrics.bindAddress", "''", json!(":8080")),
        ("pprofBindAddress", "'[::1]:6060'", json!("[::1]:6060")),
        ("pprofBindAddress", ":6060", json!(":6060")),
        ("clientConnection.qps", "0.5", json!(0.5)),
        ("clientConnection.qps", "50", json!(50.0)),
        ("clientConnection.burst", "1", json!(1)),
        ("webhook.port", "65535", json!(65535)),
        ("queueVisibility.clusterQueues.maxCount", "0", json!(0)),
        ("queueVisibility.clusterQueues.maxCount", "4000", json!(4000)),
        ("queueVisibility.updateIntervalSeconds", "1", json!(1)),
        ("queueVisibility.updateIntervalSeconds", "0", json!(5)),
    ] {
        let read = effective_in(None, &file(path, written));
        assert_eq!(path.split('.').fold(&read, |value, field| &value[field]), &expected, "{path}");
    }
    let parts = |text: &str| {
        let address = BindAddress::try_from(json!(text)).unwrap();
        address.parts().map(|(host, port)| format!("{host} {port}"))
    };
    assert_eq!(
        ["0", "", ":1", "[::1]:2"].map(parts),
        [None, None, Some(" 1".into()), Some("::1 2".into())]
    );
}

#[test]
fn a_bad_value_is_one_fault_at_its_path() {
    let selector = "integrations.podOptions.podSelector";
    let expression = format!("{selector}.matchExpressions");
    for (path, values) in [
        ("namespace", &["A", "''", "7"][..]),
        ("colour", &["red"]),
        ("metadata", &["{}"]),
        ("health.readyzPath", &["a"]),
        (
            "health.healthProbeBindAddress",
            &["8081", "':x'", "':65536'", "'a b:1'", "'::1:80'", "[]"],
        ),
        ("health.readinessEndpointName", &["'a b'", "healthz"]),
        ("metrics.bindAddress", &["localhost", "':8081'"]),
        ("pprofBindAddress", &["':9443'"]),
        ("waitForPodsReady.timeout", &["300", "0s", "-5m", "5 minutes", "1d", "''", "9999999h"]),
        ("controller.cacheSyncTimeout", &["0", "-1", "1.5", "soon"]),
        ("controller.groupKindConcurrency", &["{AgentSet.kynomesh.kyno.sh: 0}", "{a: -1}"]),
        ("leaderElection.leaseDuration", &["10s", "15"]),
        ("leaderElection.renewDeadline", &["2s", "10"]),
        ("leaderElection.retryPeriod", &["0s"]),
        ("leaderElection.resourceLock", &["configmaps"]),
        ("leaderElection.resourceName", &["a/b"]),
        ("leaderElection.resourceNamespace", &["a.b"]),
        ("clientConnection.qps", &["0", "-1", "fast"]),
        ("clientConnection.burst", &["0", "-1", "1.5"]),
        ("webhook.port", &["0", "65536", "'9443'"]),
        ("webhook.host", &["'a:1'"]),
        ("internalCertManagement.webhookServiceName", &["a.b", "''"]),
        ("internalCertManagement.webhookSecretName", &["A"]),
        ("integrations.frameworks", &["pod"]),
        (&format!("{selector}.matchLabels"), &["{a: 'b c'}"]),
        (&expression, &["[{key: a, operator: Is}]", "[{key: a, operator: In}]"]),
        (
            &expression,
            &["[{key: a, operator: Exists, values: [b]}]", "[{key: '', operator: Exists}]"],
        ),
        ("queueVisibility.clusterQueues.maxCount", &["4001", "-1"]),
        ("queueVisibility.updateIntervalSeconds", &["-1"]),
    ] {
        for value in values {
            let faults = document(Configuration::VERSIONS[1], &file(path, value)).findings.faults;
            assert!(
                faults.len() == 1 && faults[0].path.starts_with(path),
                "{path}: {value}: {faults:?}"
            );
        }
    }
    assert_eq!(
        document("config.kueue.x-k8s.io/v1alpha2", "").findings.faults[0].path,
        "apiVersion"
    );
}

#[test]
fn what_only_kueue_acts_on_gets_one_warning() {
    let frameworks = "[batch/job, kubeflow.org/mpijob, ray.io/rayjob, jobset.x-k8s.io/jobset, \
        kubeflow.org/mxjob, kubeflow.org/paddlejob, kubeflow.org/pytorchjob, kubeflow.org/tfjob, \
        kubeflow.org/xgboostjob, pod]";
    for (path, value, warnings) in [
        ("integrations.frameworks", frameworks, 1),
        ("integrations.frameworks", "[pod]", 0),
        (
            "controller.groupKindConcurrency",
            "{Job.batch: 5, Pod: 5, AgentSet.kynomesh.kyno.sh: 1}",
            1,
        ),
        ("waitForPodsReady.blockAdmission", "true", 1),
    ] {
        let found = document(Configuration::VERSIONS[1], &file(path, value)).findings;
        assert_eq!((found.faults.len(), found.warnings.len()), (0, warnings), "{found:?}");
    }
}
