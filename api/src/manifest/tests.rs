use serde_json::json;

use super::*;

const CLEAN: &str = "\
apiVersion: kynomesh.kyno.sh/v1alpha1
kind: AgentSet
metadata: {name: team}
spec:
  pattern: Handoff
  entry: a
  agents:
    - name: a
      container: {image: café}
    - name: b
      container: {image: café}
";

fn faults(text: &str) -> Vec<String> {
    let documents = read_manifest(text.as_bytes());
    documents.iter().flat_map(|it| &it.findings.faults).map(ToString::to_string).collect()
}

fn only_set(bytes: &[u8]) -> AgentSet {
    match <[_; 1]>::try_from(read_manifest(bytes)) {
        Ok([Document { object: Some(Object::Set(set)), .. }]) => *set,
        other => panic!("{other:?}"),
    }
}

#[test]
fn files_as_people_keep_them_give_the_same_set() {
    let clean = only_set(CLEAN.as_bytes());
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let anchored = CLEAN
        .replacen("- name: a", "- &first\n      name: a", 1)
        .replace("- name: b\n      container: {image: café}", "- {<<: *first, name: b}");
    let texts = [
        format!("\u{feff}{}", CLEAN.replace('\n', " # note\r\n")),
        format!("---\n# nothing\n---\nkind: Secret\napiVersion: v1\n---\n{CLEAN}---\n"),
        format!("{CLEAN}      scale:\nstatus: {{phase: Unheard}}"),
        format!("{:#}", json!(clean)).replace("  ", "\t"),
        json!({"kind": "List", "items": [clean]}).to_string(),
        anchored,
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(only_set(&bytes).spec, clean.spec);
    }
}

#[test]
fn faults_of_every_kind_are_listed_at_once_and_once_each() {
    let text = CLEAN
        .replace("entry: a", "entry: c")
        .replace("Handoff", "handoff")
        .replace("- name: a", "- name: a\n      scale: {min: 3, max: 2, disabled: maybe}")
        .replace("- name: b", "- nmae: b\n      tolerations: [{kye: a}]\n      colour: red")
        .replacen("café", "x, env: [{name: PORT, value: 80}]", 1);
    let expected = [
        "spec.agents[0].container.env[0].value: is read as 80, and must be text; put it in quotes",
        "spec.agents[0].scale.disabled: is \"maybe\"; write true or false",
        "spec.agents[0].scale.min: is above max, which is 2; lower it, or raise max",
        "spec.agents[1].colour: there is no such field here; remove it, or move it",
        "spec.agents[1].nmae: there is no such field; did you mean name?",
        "spec.agents[1].tolerations[0].kye: there is no such field; did you mean key?",
        "spec.entry: \"c\" is not in spec.agents; write one of [\"a\", \"b\"]",
        "spec.pattern: is \"handoff\"; write Supervisor or Handoff or Sequential",
    ];
    let mut found = faults(&text);
    found.sort();
    assert_eq!(found, expected);
}

#[track_caller]
fn assert_one_fault(text: &str, path: &str) {
    let found = faults(text);
    assert!(
        matches!(&found[..], [one] if one.starts_with(&format!("{path}: "))),
        "{path}: {found:?}"
    );
}

#[test]
fn each_rule_for_a_set_names_its_field() {
    let second = "    - name: b\n      container: {image: café}\n";
    let external = |list| format!("externalAgents: [{list}]\n  entry: a");
    for (from, to, path) in [
        ("v1alpha1", "v1", "apiVersion"),
        ("AgentSet", "Agentset", "kind"),
        ("{name: team}", "{}", "metadata.name"),
        ("{name: team}", "{name: 1team}", "metadata.name"),
        ("{name: team}", "{name: team, lables: {}}", "metadata.lables"),
        ("  entry: a\n", "", "spec.entry"),
        ("Handoff\n  entry: a", "Sequential\n  entry: b", "spec.entry"),
        (second, "", "spec.agents"),
        ("name: b", "name: a", "spec.agents[1].name"),
        ("name: b", "name: B", "spec.agents[1].name"),
        ("name: b", "name: daemon", "spec.agents[1].name"),
        ("name: b", "name: a-headless", "spec.agents[1].name"),
        ("name: b", &format!("name: {}", "b".repeat(46)), "spec.agents[1].name"),
        ("entry: a", &external("{name: b, url: 'http://x'}"), "spec.externalAgents[0].name"),
        ("entry: a", &external("{name: c, url: 'x.test:80'}"), "spec.externalAgents[0].url"),
        (
            "entry: a",
            "entry: a\n  templates: {daemon: {dnsPolicy: x}}",
            "spec.templates.daemon.dnsPolicy",
        ),
    ] {
        assert_one_fault(&CLEAN.replace(from, to), path);
    }
    let two = external("{name: c, url: 'http://x'}, {name: d, url: 'http://x'}");
    assert_one_fault(
        &CLEAN.replace("Handoff", "Sequential").replace("entry: a", &two),
        "spec.externalAgents",
    );
}

#[test]
fn each_rule_for_an_agent_names_its_field() {
    let deploy = |fields: &str| {
        let container =
            if fields.starts_with("container:") { "" } else { "container: {image: x}," };
        format!(
            "{{apiVersion: {GROUP}/v1alpha1, kind: AgentDeploy, metadata: {{name: a}}, spec: {{name: a, {container} {fields}}}}}"
        )
    };
    assert_eq!(faults(&deploy("volumes: [{name: v, secret: {defaultMode: 0644}}]")), [""; 0]);
    for (fields, path) in [
        ("container: {}", "container"),
        ("container: {image: x, command: run}", "container.command"),
        (
            "container: {image: x, ports: [{containerPort: 8491}]}",
            "container.ports[0].containerPort",
        ),
        (
            "container: {image: x, ports: [{containerPort: 1, name: broker}]}",
            "container.ports[0].name",
        ),
        ("container: {image: x, ports: [{containerPort: 1, name: a2a-grpc}]}", "container.ports"),
        (
            "container: {image: x, livenessProbe: {successThreshold: 2}}",
            "container.livenessProbe.successThreshold",
        ),
        (
            "container: {image: x, resources: {limits: {memory: 1GB}}}",
            "container.resources.limits[\"memory\"]",
        ),
        (
            "container: {image: x, volumeMounts: [{name: kynomesh-tls, mountPath: /a}]}",
            "container.volumeMounts[0].name",
        ),
        (
            "container: {image: x, ports: [{containerPort: 1, name: prometheus-metrics}]}",
            "container.ports[0].name",
        ),
        ("replicas: -1", "replicas"),
        ("scale: {idleSeconds: 0}", "scale.idleSeconds"),
        (
            "rateLimit: {maxInFlight: 1, queue: {maxWaitSeconds: 3601}}",
            "rateLimit.queue.maxWaitSeconds",
        ),
        ("rateLimit: {maxInFlight: 1, queue: {maxLength: 0}}", "rateLimit.queue.maxLength"),
        ("scale: {min: 2, max: lots}", "scale.max"),
        ("scale: {targetSaturationPercentage: 101}", "scale.targetSaturationPercentage"),
        ("rateLimit: {scope: Pod}", "rateLimit.scope"),
        ("publicBaseURL: 'https://x/?a'", "publicBaseURL"),
        ("a2a: {paths: [rpc]}", "a2a.paths[0]"),
        (
            "updateStrategy: {rollingUpdate: {maxUnavailable: half}}",
            "updateStrategy.rollingUpdate.maxUnavailable",
        ),
        (
            "updateStrategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 0%}}",
            "updateStrategy.rollingUpdate",
        ),
        (
            "updateStrategy: {halt: {maxFailurePercentage: 101}}",
            "updateStrategy.halt.maxFailurePercentage",
        ),
        ("updateStrategy: {halt: {minCalls: 0}}", "updateStrategy.halt.minCalls"),
        ("sidecars: [{name: broker, image: x}]", "sidecars[0].name"),
        ("volumes: [{name: kynomesh-run}]", "volumes[0].name"),
        ("metadata: {labels: {a: 'b c'}}", "metadata.labels[\"a\"]"),
        ("topology: {peers: [{name: b, kind: External}]}", "topology.peers[0].url"),
    ] {
        assert_one_fault(&deploy(fields), &format!("spec.{path}"));
    }
}

#[test]
fn broken_and_deep_input_is_refused() {
    let bomb: String =
        (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    for text in [
        "a: [".to_owned(),
        format!("{CLEAN}kind: AgentSet"),
        "[".repeat(100_000),
        format!("a0: &a0 x\n{bomb}"),
    ] {
        let found = faults(&text);
        assert!(
            matches!(&found[..], [one] if one.starts_with("cannot be read as YAML")),
            "{found:?}"
        );
    }
}
