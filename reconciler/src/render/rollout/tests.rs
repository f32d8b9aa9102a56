use kynomesh_api::AgentDeploy;

use super::*;
use crate::render::meta::hash_of;

/// An agent of eight replicas, and its Deployment as it was last rendered.
struct Cluster {
    deploy: AgentDeploy,
    image: Image,
    deployment: Value,
    pods: Vec<String>,
}

impl Cluster {
    /// It has rolled out the image `good`.
    fn new() -> Self {
        let (deploy, pods) = (AgentDeploy::new("s-a", Default::default()), Vec::new());
        let image = Image::named("ours");
        let mut this = Self { deploy, image, deployment: Value::Null, pods };
        assert_eq!(this.edit("good", json!({})), None);
        this.replace_pods();
        this
    }

    fn edit(&mut self, image: &str, mut spec: Value) -> Option<Candidate> {
        (spec["name"], spec["agentSetName"]) = (json!("a"), json!("s"));
        spec["container"] = json!({"image": image});
        self.deploy.spec = serde_json::from_value(spec).unwrap();
        self.reconcile()
    }

    fn judge(&mut self, candidate: &Candidate, phase: &str, step: u32) -> Option<Candidate> {
        let rollout = json!({"revision": candidate.revision, "phase": phase, "step": step});
        self.deploy.status = serde_json::from_value(json!({"rollout": rollout})).unwrap();
        self.reconcile()
    }

    fn replace_pods(&mut self) -> Option<Candidate> {
        self.pods = vec![self.version()];
        self.reconcile()
    }

    /// One pod of the version gets ready, beside the others.
    fn add_pod(&mut self) -> Option<Candidate> {
        self.pods.push(self.version());
        self.reconcile()
    }

    fn reconcile(&mut self) -> Option<Candidate> {
        let pods: Vec<_> = self.pods.iter().map(|version| (version.as_str(), true)).collect();
        let renderer = AgentRenderer { deploy: &self.deploy, is_in_set: true };
        let annotations = &self.deployment["metadata"]["annotations"];
        let rollout = renderer.rollout(&self.image, &Default::default(), 8, annotations, &pods);
        self.deployment = rollout.deployment;
        rollout.candidate
    }

    fn version(&self) -> String {
        hash_of(&self.deployment).as_str().unwrap().to_owned()
    }

    /// `maxUnavailable`, `maxSurge`, and whether a new pod can count as available.
    fn limits(&self) -> Value {
        let spec = &self.deployment["spec"];
        assert!(spec["progressDeadlineSeconds"].as_u64() > spec["minReadySeconds"].as_u64());
        let limits = &spec["strategy"]["rollingUpdate"];
        json!([limits["maxUnavailable"], limits["maxSurge"], spec["minReadySeconds"].is_null()])
    }

    fn pod_has(&self, text: &str) -> bool {
        self.deployment["spec"]["template"].to_string().contains(text)
    }
}

fn locked() -> Value {
    json!({"security": {"callers": {"apiKeys": {"secretName": "the-keys"}}}})
}

#[test]
fn no_old_pod_can_go_until_the_daemon_lets_the_version_through() {
    let canary = json!({"steps": [{"percent": 5}, {"percent": 50}]});
    let mut cluster = Cluster::new();
    let candidate = cluster.edit("new", json!({"updateStrategy": {"canary": canary}})).unwrap();
    assert_eq!(cluster.limits(), json!([0, 1, false]));
    cluster.judge(&candidate, "Observing", 2);
    assert_eq!(cluster.limits(), json!([0, 4, false]));
    cluster.add_pod();
    let deadline = |it: &Cluster| it.deployment["spec"]["progressDeadlineSeconds"].as_u64();
    assert!(cluster.judge(&candidate, "Passed", 2).is_some());
    assert_eq!(cluster.limits(), json!(["25%", "25%", true]));
    assert!(deadline(&cluster) > Some(86_400), "its trial would count as a lack of progress");
    assert_eq!(cluster.replace_pods(), None);
    assert!(deadline(&cluster) < Some(3600));
}

#[test]
fn a_version_that_goes_on_unjudged_replaces_nothing_until_a_pod_is_ready() {
    let mut cluster = Cluster::new();
    let candidate = cluster.edit("mistyped", json!({})).unwrap();
    cluster.judge(&candidate, "Unjudged", 1);
    assert_eq!(cluster.limits(), json!([0, "25%", true]));
}

#[test]
fn an_edit_outside_the_containers_has_a_trial_of_its_own_unless_those_are_stopped() {
    let broker = |value: &str| json!({"brokerContainer": {"env": [{"name": "A", "value": value}]}});
    let mut cluster = Cluster::new();
    let first = cluster.edit("new", json!({})).unwrap();
    cluster.judge(&first, "Passed", 1);
    cluster.replace_pods();
    let second = cluster.edit("new", broker("bad")).unwrap();
    assert_ne!(second.revision, first.revision);
    cluster.judge(&second, "Halted", 1);
    assert_ne!(cluster.edit("new", broker("mended")).unwrap().revision, second.revision);

    let bad = cluster.edit("bad", json!({})).unwrap();
    cluster.judge(&bad, "RolledBack", 1);
    assert_eq!(cluster.edit("bad", broker("other")).unwrap().revision, bad.revision);
}

#[test]
fn a_rollback_goes_to_a_version_that_has_passed_although_it_had_yet_to_replace_all() {
    let mut cluster = Cluster::new();
    let mend = cluster.edit("mended", json!({})).unwrap();
    cluster.add_pod();
    cluster.judge(&mend, "Passed", 1);
    let candidate = cluster.edit("bad", json!({})).unwrap();
    cluster.judge(&candidate, "RolledBack", 1);
    assert!(cluster.pod_has("mended"));
}

#[test]
fn new_security_comes_before_the_steps_of_a_canary() {
    let canary = json!({"updateStrategy": {"canary": {"steps": [{"percent": 5}]}}});
    let mut cluster = Cluster::new();
    let candidate = cluster.edit("newer", canary.clone()).unwrap();
    cluster.judge(&candidate, "Observing", 1);
    let mut spec = locked();
    spec["updateStrategy"] = canary["updateStrategy"].clone();
    assert_eq!(cluster.edit("newer", spec), None);
    assert_eq!(["good", "the-keys"].map(|text| cluster.pod_has(text)), [true; 2]);
    assert!(cluster.replace_pods().is_some());
    assert!(cluster.pod_has("newer") && cluster.limits() == json!([0, 1, false]));
}

#[test]
fn the_users_own_limits_and_switch_hold() {
    for (strategy, expected) in [
        (json!({"rollingUpdate": {"maxSurge": 0}}), json!([2, 0, false])),
        (json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 4}}), json!([0, 1, false])),
        (json!({"halt": {"enabled": false}}), json!(["25%", "25%", true])),
    ] {
        let mut cluster = Cluster::new();
        cluster.edit("new", json!({"updateStrategy": strategy}));
        assert_eq!(cluster.limits(), expected);
    }
}

#[test]
fn a_rollback_keeps_the_old_pods_and_the_same_edit_is_later_tried_anew() {
    let mut cluster = Cluster::new();
    let (good, candidate) = (cluster.version(), cluster.edit("bad", json!({})).unwrap());
    assert_eq!(cluster.judge(&candidate, "RolledBack", 1), Some(candidate));
    assert_eq!(cluster.version(), good);
    assert_eq!(cluster.edit("good", json!({})), None);
    assert!(cluster.edit("bad", json!({})).is_some());
    assert!(cluster.pod_has("bad") && cluster.limits() == json!([0, 2, false]));
}

#[test]
fn a_rollback_has_the_current_security_and_our_current_image() {
    let (mut cluster, mut spec) = (Cluster::new(), locked());
    spec["updateStrategy"] = json!({"halt": {"rollback": false}});
    let candidate = cluster.edit("bad", spec).unwrap();
    cluster.judge(&candidate, "RolledBack", 1);
    cluster.replace_pods();
    cluster.image.name = "upgraded".into();
    cluster.reconcile();
    let has = ["good", "the-keys", "upgraded", "bad"].map(|text| cluster.pod_has(text));
    assert_eq!((has, &cluster.limits()[2]), ([true, true, true, false], &json!(true)));
}

#[test]
fn new_security_by_itself_waits_for_no_trial() {
    assert_eq!(Cluster::new().edit("good", locked()), None);
}

#[test]
fn a_new_peer_has_a_trial_and_the_loss_of_one_waits_for_none() {
    let mut cluster = Cluster::new();
    let with_peer = json!({"topology": {"peers": [{"name": "b", "kind": "Managed"}]}});
    let candidate = cluster.edit("good", with_peer).unwrap();
    cluster.judge(&candidate, "Passed", 1);
    cluster.replace_pods();
    assert_eq!(cluster.edit("good", json!({"topology": {"peers": []}})), None);
}

#[test]
fn a_version_is_only_halted_with_no_record_or_if_the_user_says_so() {
    for (has_record, halt) in [(false, json!({})), (true, json!({"rollback": false}))] {
        let mut cluster = Cluster::new();
        if !has_record {
            cluster.deployment = Value::Null;
        }
        let candidate = cluster.edit("bad", json!({"updateStrategy": {"halt": halt}})).unwrap();
        cluster.judge(&candidate, &format!("{:?}", candidate.stopped_phase()), 1);
        assert!(cluster.pod_has("bad") && cluster.limits() == json!([0, 2, false]));
    }
}

#[test]
fn a_record_of_version_1_is_rolled_back_to() {
    let record = r#"{"version": 1, "revisionHash": "0", "wanted": "0", "edits": 7, "proven":
        {"version": "0", "urgentHash": "0", "peers": [],
        "agent": {"name": "", "container": {"image": "stored"}}}}"#;
    let mut cluster = Cluster::new();
    cluster.deployment["metadata"]["annotations"][RECORD] = record.into();
    let candidate = cluster.edit("bad", json!({})).unwrap();
    cluster.judge(&candidate, "RolledBack", 1);
    assert!(cluster.pod_has("stored"));
}
