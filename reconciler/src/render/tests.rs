use kynomesh_api::{AgentSet, Object, TopologyMode, read_manifest};
use serde_json::{Value, json};

use super::*;

fn overlay(mut base: Value, over: Value) -> Value {
    base.as_object_mut().unwrap().extend(over.as_object().unwrap().clone());
    base
}

fn set(agent: Value, templates: Value) -> AgentSet {
    let first = overlay(json!({"name": "a", "container": {"image": "a"}}), agent);
    let agents = [first, json!({"name": "b", "container": {"image": "b"}})];
    let spec =
        json!({"pattern": "Supervisor", "entry": "a", "agents": agents, "templates": templates});
    AgentSet::new("s", serde_json::from_value(spec).unwrap())
}

fn object(set: &AgentSet, kind: &str, name: &str) -> Value {
    let objects = render_set(set, &Image::named("ours"));
    objects.into_iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == name).unwrap()
}

fn pod(set: &AgentSet, name: &str) -> Value {
    object(set, "Deployment", name)["spec"]["template"].take()
}

fn names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|item| item["name"].as_str().unwrap()).collect()
}

#[track_caller]
fn assert_has(object: &Value, fields: &Value) {
    for (key, value) in fields.as_object().unwrap() {
        assert_eq!(object[key], *value, "{key}");
    }
}

#[test]
fn every_pod_field_reaches_an_agents_pod_and_the_daemons() {
    let spread =
        json!({"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"});
    let fields = json!({
        "nodeSelector": {"a": "b"}, "tolerations": [{"key": "a"}], "securityContext": {"fsGroup": 7},
        "imagePullSecrets": [{"name": "a"}], "priorityClassName": "a", "priority": 7,
        "affinity": {"nodeAffinity": {}}, "topologySpreadConstraints": [spread],
        "runtimeClassName": "a", "automountServiceAccountToken": false, "dnsPolicy": "None",
        "dnsConfig": {"searches": ["a"]}, "resourceClaims": [{"name": "a"}],
    });
    let labels = json!({"team": "x", meta::NAME: "mine", meta::ENTRY: "true"});
    let metadata = json!({
        "metadata": {"labels": labels, "annotations": {"note": "y"}},
        "terminationGracePeriodSeconds": 7,
    });
    let of = |account| {
        overlay(overlay(fields.clone(), metadata.clone()), json!({"serviceAccountName": account}))
    };
    let set = set(json!({}), json!({"agent": of("s-b"), "daemon": of("s-daemon")}));
    // An agent's pod also gets the time to retire.
    for (name, grace) in [("s-b", 907), ("s-daemon", 7)] {
        let pod = pod(&set, name);
        assert_eq!(pod["spec"]["terminationGracePeriodSeconds"], grace);
        assert_has(&pod["spec"], &fields);
        let metadata = &pod["metadata"];
        let got = [
            &metadata["labels"]["team"],
            &metadata["annotations"]["note"],
            &metadata["labels"][meta::NAME],
            &pod["spec"]["serviceAccountName"],
        ];
        assert_eq!(got, ["x", "y", name, name]);
    }
    assert_eq!(pod(&set, "s-b")["metadata"]["labels"][meta::ENTRY], Value::Null);
}

#[test]
fn processes_are_shared_by_default_only_for_a_hold_and_where_that_shows_the_agent_no_secret() {
    let sidecars = json!([{"name": "proxy", "image": "a"}]);
    let tracing =
        json!({"image": "a", "securityContext": {"capabilities": {"add": ["SYS_PTRACE"]}}});
    for (agent, shares) in [
        (json!({}), true),
        (json!({"shareProcessNamespace": false}), false),
        (json!({"conversations": {"holdSeconds": 0}}), false),
        (json!({"container": tracing}), false),
        (json!({"sidecars": sidecars}), false),
        (json!({"sidecars": sidecars, "shareProcessNamespace": true}), true),
    ] {
        let spec = &pod(&set(agent.clone(), json!({})), "s-a")["spec"];
        let hides = spec["containers"][0]["args"].to_string().contains("--hide-process");
        assert_eq!([spec["shareProcessNamespace"] == true, hides], [shares; 2], "{agent}");
    }
}

#[test]
fn a_container_that_hangs_is_killed_without_the_hold() {
    let spec = &pod(&set(json!({"terminationGracePeriodSeconds": 7}), json!({})), "s-a")["spec"];
    for container in [&spec["initContainers"][1], &spec["containers"][0]] {
        assert_eq!(container["livenessProbe"]["terminationGracePeriodSeconds"], 7);
    }
}

#[test]
fn every_container_field_reaches_the_agent_and_its_environment_goes_nowhere_else() {
    let fields = json!({
        "image": "a", "command": ["a"], "args": ["$(PORT)"], "envFrom": [{"prefix": "a"}],
        "resources": {"limits": {"cpu": "1"}}, "securityContext": {"runAsUser": 0},
        "imagePullPolicy": "Never", "ports": [{"name": "a2a", "containerPort": 80}],
    });
    let env = [("KEY", "old"), ("PORT", "1"), ("KEY", "hunter2")]
        .map(|(name, value)| json!({"name": name, "value": value}));
    let more = json!({
        "env": env, "volumeMounts": [{"name": "v", "mountPath": "/v"}],
        "readinessProbe": {"periodSeconds": 1}, "startupProbe": {"failureThreshold": 30},
    });
    let agent = json!({
        "container": overlay(fields.clone(), more), "volumes": [{"name": "v"}],
        "initContainers": [{"name": "first"}], "sidecars": [{"name": "beside"}],
    });
    let spec = pod(&set(agent, Value::Null), "s-a")["spec"].take();
    assert_eq!(names(&spec["initContainers"]), ["init-peers", "first", "beside", "agent"]);
    let restarts = [1, 2, 3].map(|at| spec["initContainers"][at]["restartPolicy"].as_str());
    assert_eq!(restarts, [None, Some("Always"), Some("Always")]);
    assert!(names(&spec["volumes"]).contains(&"v"));

    let agent = &spec["initContainers"][3];
    assert_has(agent, &fields);
    assert_eq!(names(&agent["volumeMounts"]), ["kynomesh-run", "v"]);
    let values = |name| -> Vec<_> {
        let variables = agent["env"].as_array().unwrap().iter();
        variables.filter(|it| it["name"] == name).map(|it| &it["value"]).collect()
    };
    assert_eq!([values("KEY"), values("PORT")], [["hunter2"], ["80"]]);
    assert_eq!(values("KYNOMESH_PEER_B_URL"), ["https://s-b.default.svc:8490"]);
    assert_eq!(spec.to_string().matches("hunter2").count(), 1);
    assert_eq!(agent["readinessProbe"]["periodSeconds"], 1);
    assert_eq!(agent["livenessProbe"]["initialDelaySeconds"], 300);
    assert_eq!(agent["startupProbe"], Value::Null);
}

#[test]
fn a_template_changes_only_what_it_names_in_our_containers() {
    let own = json!({"resources": {"limits": {"memory": "16Mi"}}, "securityContext": {"runAsGroup": 7}, "imagePullPolicy": "Never"});
    let set = set(
        json!({"publicBaseURL": "https://x/$(POD_NAME)"}),
        json!({"agent": {"brokerContainer": own}, "daemon": {"container": own}}),
    );
    let (agent, daemon) = (pod(&set, "s-a"), pod(&set, "s-daemon"));
    for container in [&agent, &daemon].map(|pod| &pod["spec"]["containers"][0]) {
        let resources = json!({"limits": {"memory": "16Mi"}, "requests": {"cpu": "10m"}});
        assert_eq!(container["resources"], resources);
        assert_has(&container["securityContext"], &json!({"runAsGroup": 7, "runAsNonRoot": true}));
        assert_eq!(container["imagePullPolicy"], "Never");
    }
    assert_eq!(agent["spec"]["initContainers"][0]["securityContext"]["runAsGroup"], 7);
    assert!(agent.to_string().contains("--public-base-url=https://x/$$(POD_NAME)"));
}

#[test]
fn scale_changes_no_pod_and_the_set_applies_no_count() {
    let (plain, scaled) =
        (set(json!({}), Value::Null), set(json!({"scale": {"min": 3}}), Value::Null));
    for name in ["s-a", "s-daemon"] {
        assert_eq!(pod(&plain, name), pod(&scaled, name));
    }
    assert_eq!(object(&scaled, "Deployment", "s-a")["spec"]["replicas"], 3);
    assert_eq!(object(&scaled, "AgentDeploy", "s-a")["spec"].get("replicas"), None);
}

#[test]
fn the_daemons_rights_never_go_to_an_account_that_agents_have() {
    for (wanted, expected) in [("own", "own"), ("shared", "s-daemon"), ("default", "s-daemon")] {
        let set = set(
            json!({"serviceAccountName": "shared"}),
            json!({"daemon": {"serviceAccountName": wanted}}),
        );
        assert_eq!(object(&set, "RoleBinding", "s-daemon")["subjects"][0]["name"], expected);
        assert_eq!(pod(&set, "s-daemon")["spec"]["serviceAccountName"], expected);
        assert_eq!(set.validate_for_cluster().warnings.is_empty(), wanted == expected);
    }
    let greedy = set(json!({"serviceAccountName": "s-daemon"}), Value::Null);
    assert_eq!(greedy.validate_for_cluster().faults[0].path, "spec.agents[0].serviceAccountName");
}

#[test]
fn settings_that_would_clash_with_ours_render_a_pod_that_works() {
    let ports = ["a2a", "a2a-grpc"].map(|name| json!({"name": name, "containerPort": 80}));
    let agent = json!({
        "container": {"ports": ports},
        "brokerContainer": {"securityContext": {"privileged": true, "runAsGroup": 7}},
        "initContainer": {"securityContext": {"runAsUser": 8}},
    });
    let spec = pod(&set(agent, Value::Null), "s-a")["spec"].take();
    assert_eq!(spec["containers"][0]["securityContext"]["allowPrivilegeEscalation"], true);
    assert_eq!(spec["initContainers"][0]["securityContext"]["runAsGroup"], 7);
    assert_eq!(names(&spec["initContainers"][1]["ports"]), ["a2a"]);
    assert!(spec.to_string().contains("--agent-grpc=http://127.0.0.1:80"));
}

/// A change of these hashes restarts every pod at the next upgrade, even if the image stays.
#[test]
fn pods_keep_their_versions() {
    let sample = include_str!("../../../tests/compatibility/samples/agentset-v1alpha1.yaml");
    let Some(Object::Set(mut set)) = read_manifest(sample.as_bytes()).remove(0).object else {
        panic!("the sample has a fault");
    };
    set.spec.security.get_or_insert_default().topology = Some(TopologyMode::Audit);
    let scale = set.spec.agents[0].scale.as_mut().unwrap();
    (scale.disabled, scale.min) = (Some(false), Some(0));
    set.spec.journal.get_or_insert_default().enabled = Some(false);
    let hashes = ["team-daemon", "team-activator", "team-planner", "team-writer"]
        .map(|name| pod(&set, name)["metadata"]["annotations"][meta::HASH].take());
    assert_eq!(
        hashes,
        ["54a103c93c1c86ba", "1de6a4ee7751a657", "1e8570078227fe51", "09b27625c6ea9561"]
    );
}

#[test]
fn policies_open_only_what_the_set_needs_and_what_is_named_and_change_no_pod() {
    let secured = |security: Value| {
        let mut set = set(json!({"scale": {"min": 0}}), Value::Null);
        set.spec.security = serde_json::from_value(security).unwrap();
        set
    };
    // Each rule's ports, and the name or else the component of each of its peers.
    let rules = |set: &AgentSet, name| {
        let policy = object(set, "NetworkPolicy", name);
        let list = |it: &Value| it.as_array().unwrap().clone().into_iter();
        let who = |peer: Value| {
            let labels = &peer["podSelector"]["matchLabels"];
            labels.get(meta::NAME).unwrap_or(&labels[meta::COMPONENT]).clone()
        };
        let rule = |it: Value| {
            list(&it["ports"]).map(|it| it["port"].clone()).chain(list(&it["from"]).map(who))
        };
        Value::from_iter(list(&policy["spec"]["ingress"]).flat_map(rule))
    };
    let [gateway, scraper] = ["gateway", "scraper"]
        .map(|it| json!([{"podSelector": {"matchLabels": {meta::NAME: it}}}]));
    let closed = secured(json!({"topology": "Enforce", "allowFrom": {"traffic": []}}));
    let open = secured(
        json!({"topology": "Enforce", "allowFrom": {"traffic": gateway, "metrics": scraper}}),
    );
    assert_eq!(rules(&closed, "s-a"), json!([8490, "agent", 8492, "s-a", "s-activator"]));
    assert_eq!(rules(&closed, "s.activator"), json!([8500, 8501, "agent"]));
    assert_eq!(rules(&closed, "s.daemon"), json!([9432, "agent", "s-activator"]));
    assert_eq!(
        rules(&open, "s-b"),
        json!([8490, "agent", "gateway", 8491, "scraper", 8492, "s-b", "s-activator"])
    );
    assert_eq!(
        rules(&open, "s.activator"),
        json!([8500, 8501, "agent", "gateway", 8491, "scraper"])
    );
    assert_eq!(
        rules(&open, "s.daemon"),
        json!([9432, "agent", "s-activator", 9432, 9433, "scraper"])
    );
    assert_eq!(rules(&open, "s.journal"), json!([9434, "agent", "s-activator", "daemon"]));
    assert_eq!(rules(&secured(json!({"allowFrom": {}})), "s-a"), rules(&closed, "s-a"));
    for name in ["s-a", "s-activator", "s-daemon"] {
        assert_eq!(pod(&closed, name), pod(&open, name));
    }
}

fn with_journal(journal: Value) -> AgentSet {
    let mut set = set(json!({"scale": {"min": 0}}), Value::Null);
    set.spec.journal = serde_json::from_value(journal).unwrap();
    set
}

#[test]
fn only_what_a_broker_needs_of_the_journal_restarts_it() {
    let plain = with_journal(Value::Null);
    let tuned = with_journal(json!({
        "retentionSeconds": 5, "maxSize": "9Gi", "postgres": {"secretName": "db"}, "replicas": 2,
        "keySecretName": "mine", "webhookRanges": ["10.0.0.0/8"],
    }));
    let told_apart = with_journal(json!({"credentialHeaders": ["X-User", "X-Org"]}));
    let off = with_journal(json!({"enabled": false}));
    for name in ["s-a", "s-activator", "s-daemon"] {
        let text = |set| pod(set, name).to_string();
        assert_eq!(text(&plain), text(&tuned));
        assert!(text(&plain).contains("s--journal.default.svc:9434"), "{name}");
        assert_eq!(text(&told_apart).contains("X-User,X-Org"), name != "s-daemon");
    }
    let objects = render_set(&off, &Image::named("ours"));
    assert!(!json!(objects).to_string().to_lowercase().contains("journal"));
}

#[test]
fn with_postgres_the_journal_has_no_volume_and_only_it_gets_the_url() {
    let set = with_journal(json!({"postgres": {"secretName": "team-db"}, "replicas": 3}));
    let spec = object(&set, "Deployment", "s--journal")["spec"].take();
    assert_eq!(json!([spec["replicas"], spec["strategy"]["type"]]), json!([3, "RollingUpdate"]));
    let url = &spec["template"]["spec"]["containers"][0]["env"][0];
    assert_eq!(url["valueFrom"]["secretKeyRef"], json!({"name": "team-db", "key": "url"}));
    assert_eq!(spec["template"]["spec"]["volumes"][2]["secret"]["secretName"], "team-db");
    assert!(!spec.to_string().contains("--dir"));
    for object in render_set(&set, &Image::named("ours")) {
        assert_ne!(object["kind"], "PersistentVolumeClaim");
        assert_eq!(object.to_string().contains("team-db"), object["spec"] == spec);
    }
}

#[test]
fn the_journal_shares_no_name_with_an_agent_and_none_of_the_daemons_rights() {
    let daemon = json!({"serviceAccountName": "own", "nodeSelector": {"a": "b"}});
    let set = set(json!({"name": "journal"}), json!({"daemon": daemon}));
    let objects = render_set(&set, &Image::named("ours"));
    let keys = objects.iter().map(|it| json!([it["kind"], it["metadata"]["name"]]).to_string());
    assert_eq!(std::collections::BTreeSet::from_iter(keys).len(), objects.len());
    let expected = json!({
        "serviceAccountName": null, "automountServiceAccountToken": false, "nodeSelector": {"a": "b"},
        "securityContext": {"fsGroup": 65532, "fsGroupChangePolicy": "OnRootMismatch"},
    });
    assert_has(&pod(&set, "s--journal")["spec"], &expected);
}

#[test]
fn openshift_finds_no_user_named_and_istio_finds_each_port() {
    let mut set = set(json!({"scale": {"min": 0}}), Value::Null);
    let image = Image { volume_group: None, ..Image::named("ours") };
    let objects = json!(render_set(&set, &image)).to_string();
    for field in ["runAsUser", "runAsGroup", "fsGroup\""] {
        assert!(!objects.contains(field), "{field}");
    }
    for (service, port) in [("s-a-headless", 8492), ("s--journal", 9434)] {
        let ports = object(&set, "Service", service)["spec"]["ports"].take();
        let listed = ports.as_array().unwrap().iter().find(|it| it["port"] == port);
        assert_eq!(listed.unwrap()["appProtocol"], "tls");
    }
    for is_ambient in [false, true] {
        let security = json!({"allowFrom": {"istioAmbient": is_ambient}});
        set.spec.security = serde_json::from_value(security).unwrap();
        for name in ["s-a", "s.activator", "s.daemon", "s.journal"] {
            let policy = object(&set, "NetworkPolicy", name).to_string();
            assert_eq!(
                ["15008", "169.254.7.127/32"].map(|it| policy.contains(it)),
                [is_ambient; 2]
            );
        }
    }
}
