//! Commands that read a user's file, or write an agent's.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::json;

use crate::support::*;

#[test]
fn validate_lists_the_faults_of_every_file() {
    let good = manifest(&[sample("a", &[], json!({}))]);
    assert_eq!(run(&["validate", "examples/handoff.yaml", "-"], &good), (0, vec![]));

    let bad = good.replace(r#""entry":"a""#, r#""entry":"b""#).replace("scale", "scael");
    let (code, said) = run(&["validate", "absent.yaml", "examples", "-"], &bad);
    let starts = [
        "absent.yaml: cannot be opened",
        "examples: cannot be read",
        "standard input: AgentSet s: spec.agents[0].scael: there is no such field; did you mean scale?",
        "standard input: AgentSet s: spec.entry: \"b\" is not in spec.agents; write one of [\"a\"]",
        "error: found 4 faults",
    ];
    assert_eq!((code, said.len()), (1, starts.len()), "{said:?}");
    assert!(said.iter().zip(starts).all(|(line, start)| line.starts_with(start)), "{said:?}");
    assert_eq!(run(&["validate", "-"], "kind: Secret").0, 1);
}

#[test]
fn up_says_what_needs_a_cluster_before_it_starts_anything() {
    let secret = |optional| json!({"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k", "optional": optional}}});
    let agents = [
        json!({"name": "a", "container": {"image": "a", "args": ["sh"]}, "nodeSelector": {"a": "b"}}),
        json!({"name": "b", "container": {"command": ["no-such-program"], "env": [secret(false), secret(true)]}}),
    ];
    let (code, said) = run(&["up", "-"], &manifest(&agents));
    let parts = [
        "spec.agents[0].container.command: is missing",
        "spec.agents[1].container.command[0]: there is no program \"no-such-program\"",
        "spec.agents[1].container.env[0].valueFrom: needs the key \"k\" of the Secret \"s\"",
        "spec.agents[0]: no effect outside a cluster: container.image, nodeSelector",
        "spec.agents[1].container.env[1].valueFrom: has no effect",
        "found 3 faults",
    ];
    assert_eq!((code, said.len()), (1, parts.len()), "{said:?}");
    assert!(said.iter().zip(parts).all(|(line, part)| line.contains(part)), "{said:?}");

    let one = manifest(&[sample("a", &[], json!({}))]);
    let (_, said) = run(&["up", "-"], &format!("{one}\n---\n{one}"));
    assert_eq!(said, ["error: standard input has 2 AgentSets; choose one with --set"]);
}

#[test]
fn what_only_a_newer_kueue_knows_gets_a_warning() {
    let file = "apiVersion: config.kueue.x-k8s.io/v1beta1\nkind: Configuration\n\
        integrations: {frameworks: [ray.io/raycluster], externalFrameworks: [a]}\n\
        fairSharing: {enable: true}\n";
    let (code, said) = run(&["validate", "-"], file);
    assert_eq!((code, said.len()), (0, 3), "{said:?}");
    assert!(said.iter().all(|line| line.starts_with("warning") && line.contains("no effect")));
}

#[test]
fn what_kubernetes_and_kynomesh_accept_is_rendered() {
    let port = |number| json!([{"name": "metrics", "containerPort": number}]);
    let zeros = json!({"initialDelaySeconds": 0, "periodSeconds": 0, "timeoutSeconds": 0, "successThreshold": 0, "failureThreshold": 0});
    let agent = json!({
        "name": "a",
        "container": {"image": "a", "ports": port(1), "readinessProbe": zeros},
        "sidecars": [{"name": "b", "image": "b", "ports": port(2)}],
        "metadata": {"annotations": {"Example.COM/a": "b"}},
        "publicBaseURL": "agents.test:8443",
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, manifest(&[agent])).unwrap();
    let output = kynomesh(&["render"]).arg(file.path()).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(text.contains("--public-base-url=https://agents.test:8443"));
    assert!(text.contains("initialDelaySeconds: 0") && !text.contains("periodSeconds: 0"));
}

#[test]
fn input_past_a_limit_is_refused_with_that_limit() {
    let with_env = |env: Vec<_>| {
        manifest(&[json!({"name": "a", "container": {"command": ["sh"], "env": env}})])
    };
    let doubled = |n| json!({"name": format!("V{n}"), "value": format!("$(V{0})$(V{0})", n - 1)});
    for (text, words) in [
        (format!("a: {}", "x".repeat(16 << 20)), "over the limit of 16 MiB"),
        (with_env(vec![json!({"name": 1}); 30_000]), "and 29900 more; only the first 100"),
        (with_env((1..=31).map(doubled).collect()), "V15: it grows past the limit of 128 KiB"),
    ] {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        let (code, said) = run(&["up", file.path().to_str().unwrap()], "");
        let has_said = said.iter().any(|line| line.contains(words));
        assert!(code == 1 && has_said, "{words}: {:?}", said.last_chunk::<2>());
    }
}

#[test]
fn init_peers_writes_the_file_that_the_sdks_read() {
    let parent = tempfile::tempdir().unwrap();
    let directory = parent.path().join("run");
    let topology =
        r#"{"pattern":"Handoff","peers":[{"name":"w","kind":"Managed","url":"https://w"}]}"#;
    let init = |topology| {
        let mut command = kynomesh(&["init-peers", "--topology", topology, "--run-dir"]);
        command.arg(&directory);
        command
    };
    assert!(init(topology).status().unwrap().success());
    assert!(one_line_failure(&mut init(r#"{"pattern":"Star"}"#)).contains("Star"));
    assert_eq!(fs::read_to_string(directory.join("topology.json")).unwrap(), topology);
    assert_eq!(fs::metadata(directory).unwrap().permissions().mode() & 0o7777, 0o2777);
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = r#"source <("$0" completions bash); COMP_WORDS=(kynomesh status --wa) COMP_CWORD=2
        _kynomesh kynomesh --wa status; echo "${COMPREPLY[@]}""#;
    let mut bash = std::process::Command::new("bash");
    let output = bash.args(["-c", script, env!("CARGO_BIN_EXE_kynomesh")]).output().unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), "--watch\n");
}

/// A set in YAML, with `security` exactly as it is given.
fn with_security(security: &str) -> String {
    let agent =
        json!({"name": "a", "container": {"image": "a", "command": ["kynomesh", "sample-agent"]}});
    manifest(&[agent]).replace(r#""entry""#, &format!(r#"security: {security}, "entry""#))
}

#[tokio::test]
async fn off_needs_no_quotes() {
    let off = with_security("{topology: Off}");
    assert_eq!(["validate", "render"].map(|it| run(&[it, "-"], &off)), [(0, vec![]), (0, vec![])]);
    assert_eq!(Set::of_manifest(&off).await.call().await, ["a"]);
}

#[tokio::test]
async fn ports_that_a_policy_closes_get_a_warning_except_under_up() {
    let closed = with_security("{topology: Enforce, allowFrom: {metrics: []}}");
    for command in ["validate", "render"] {
        let (code, said) = run(&[command, "-"], &closed);
        assert_eq!((code, said.len()), (0, 1), "{said:?}");
        assert!(said[0].contains("spec.security.allowFrom.traffic: is not set"), "{said:?}");
    }
    assert_eq!(Set::of_manifest(&closed).await.runner.lines_with("is not set"), [""; 0]);
}
