use k8s_openapi::jiff::Timestamp;
use kynomesh_api::{AgentDeployStatus, AgentSetPhase, AgentSetStatus};
use serde_json::{Value, json};

use super::*;

fn at(second: i64) -> Time {
    Time(Timestamp::from_second(second).unwrap())
}

fn pod(hash: &str, is_ready: bool, agent: Value) -> ObservedPod {
    let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }, "lastTransitionTime": at(0)});
    let status = json!({"conditions": [ready], "initContainerStatuses": [agent]});
    ObservedPod {
        node: None,
        uid: None,
        replica_set: Some(hash.to_owned()),
        name: "p".into(),
        annotations: json!({crate::render::meta::HASH: hash}),
        status: serde_json::from_value(status).unwrap(),
    }
}

fn after(
    old: &AgentDeployStatus,
    desired: u32,
    hash: &str,
    pods: &[(&str, bool)],
    second: i64,
) -> AgentDeployStatus {
    let pods = pods.iter().map(|(hash, is_ready)| pod(hash, *is_ready, json!({}))).collect();
    let observed = ObservedDeploy {
        is_in_set: true,
        desired,
        hash: Some(hash.into()),
        pods,
        ..ObservedDeploy::default()
    };
    deploy_status(old, observed, &at(second)).0
}

#[test]
fn a_rollout_shows_in_the_counts_and_the_hashes_and_time_alone_changes_nothing() {
    let settled = after(&AgentDeployStatus::default(), 1, "old", &[("old", true)], 1);
    assert_eq!(after(&settled, 1, "old", &[("old", true)], 2), settled);
    assert_eq!((&settled.reason, &settled.last_scaled_at), (&None, &None));

    let rolling = after(&settled, 2, "new", &[("old", true), ("new", true), ("new", false)], 3);
    let counts = [
        rolling.replicas,
        rolling.ready_replicas,
        rolling.updated_replicas,
        rolling.updated_ready_replicas,
    ];
    assert_eq!(counts, [3, 2, 2, 1].map(Some));
    let words = [&rolling.current_hash, &rolling.update_hash, &rolling.reason]
        .map(|it| it.as_deref().unwrap());
    assert_eq!(words, ["old", "new", "Updating"]);

    let done = after(&rolling, 2, "new", &[("new", true), ("new", true)], 4);
    assert_eq!((done.current_hash, done.last_scaled_at), (Some("new".into()), Some(at(3))));
    let changes: Vec<_> =
        done.conditions.unwrap().into_iter().map(|it| it.last_transition_time).collect();
    assert_eq!(changes, [at(1), at(4), at(4)]);
}

#[test]
fn a_pod_that_is_only_starting_has_no_failure() {
    let waiting = |reason| json!({"name": "agent", "state": {"waiting": {"reason": reason}}});
    let running = |restarts, started, ended| {
        let last = json!({"terminated": {"exitCode": 1, "startedAt": at(started), "finishedAt": at(ended)}});
        json!({"name": "agent", "state": {"running": {"startedAt": at(ended)}}, "restartCount": restarts, "lastState": last})
    };
    for (agent, second, expected) in [
        (waiting("PodInitializing"), 999, None),
        (waiting("ErrImagePull"), 0, Some("ImagePullBackOff")),
        (waiting("CreateContainerConfigError"), 0, Some("CreateContainerConfigError")),
        (running(1, 0, 1), 29, None),
        (running(0, 0, 1), 31, Some("AgentNotListening")),
        (running(2, 0, 1), 0, Some("CrashLoopBackOff")),
        (running(2, 0, 120), 121, Some("AgentNotListening")),
        (running(2, -3600, 0), 1, None),
    ] {
        let found =
            find_failure(&Default::default(), &[pod("", false, agent.clone())], 30, at(second).0);
        assert_eq!(found.as_ref().map(|it| &*it.reason), expected, "{agent}");
    }
}

#[test]
fn a_pod_needs_another_look_exactly_if_time_alone_can_fail_it() {
    let (running, waiting) = (json!({"running": {"startedAt": at(0)}}), json!({"waiting": {}}));
    for (container, expected) in [
        (json!({"name": "agent", "state": running}), true),
        (json!({"name": "agent", "state": running, "ready": true}), false),
        (json!({"name": "agent", "state": waiting}), false),
        (json!({"name": "init", "state": running}), false),
        (json!({}), false),
    ] {
        let pods = [pod("", false, container.clone())];
        let failure_at = |second| find_failure(&Default::default(), &pods, 30, at(second).0);
        assert_eq!(failure_at(0) != failure_at(9999), expected, "{container}");
        assert_eq!(pods[0].may_time_out(), expected, "{container}");
    }
}

#[test]
fn a_set_fails_only_for_an_agents_current_failure() {
    let pod_failure = Some(Cause::new("Unschedulable", "no room"));
    let observed = ObservedDeploy { generation: Some(1), pod_failure, ..ObservedDeploy::default() };
    let (failed, _) = deploy_status(&AgentDeployStatus::default(), observed, &at(0));
    let of = |generation| {
        let agents = vec![
            ("a".into(), Some(1), Default::default()),
            ("b".into(), Some(generation), failed.clone()),
        ];
        let (status, _) = set_status(
            &AgentSetStatus::default(),
            ObservedSet { agents, ..ObservedSet::default() },
            &at(0),
        );
        (status.phase.unwrap(), status.message.unwrap())
    };
    assert_eq!(of(1), (AgentSetPhase::Failed, "b: no room".into()));
    assert_eq!(of(2), (AgentSetPhase::Running, "a: it has yet to be deployed".into()));
}

#[test]
fn an_agent_is_not_blamed_for_its_broker_or_for_a_slow_probe() {
    let mut pod =
        pod("", false, json!({"name": "agent", "state": {"running": {"startedAt": at(0)}}}));
    let broker =
        json!([{"name": "broker", "state": {"waiting": {"reason": "CreateContainerConfigError"}}}]);
    pod.status.container_statuses = serde_json::from_value(broker).unwrap();
    assert_eq!(
        find_failure(&Default::default(), &[pod], 30, at(99).0).unwrap().reason,
        "CreateContainerConfigError"
    );
    let slow = json!({"readinessProbe": {"successThreshold": 5, "periodSeconds": 15}});
    assert_eq!(ready_timeout_seconds(&serde_json::from_value(slow).unwrap()), 105);
}

#[test]
fn the_verdict_is_a_condition_that_changes_neither_the_phase_nor_the_set() {
    for (has_daemon, reason) in [(true, "Refusing"), (false, "NoDaemon")] {
        let observed = ObservedDeploy {
            is_in_set: true,
            desired: 1,
            hash: Some("h".into()),
            pods: vec![pod("h", true, json!({}))],
            verdict: serde_json::from_value(json!({"state": "Refusing", "cause": "why"})).unwrap(),
            has_daemon,
            ..ObservedDeploy::default()
        };
        let (status, failure) = deploy_status(&AgentDeployStatus::default(), observed, &at(1));
        let last = status.conditions.iter().flatten().last().unwrap();
        assert_eq!([&last.type_, &last.status, &last.reason], ["Healthy", "False", reason]);
        assert_eq!(status.message.as_deref(), has_daemon.then_some("why"));
        assert_eq!((failure, first_unmet(&status.conditions, None)), (None, None));
    }
}

#[test]
fn the_journals_trouble_is_told_once_and_fails_no_set() {
    let after = |old: &AgentSetStatus, journal| {
        let healthy = after(&AgentDeployStatus::default(), 1, "h", &[("h", true)], 0);
        let agents = vec![("a".into(), None, healthy)];
        set_status(old, ObservedSet { agents, journal, ..ObservedSet::default() }, &at(0))
    };
    let fallback = || ObservedJournal {
        storage: Some(unclaimed_state(crate::storage::Storage::EmptyDir)),
        ..ObservedJournal::default()
    };
    let (first, warning) = after(&AgentSetStatus::default(), fallback());
    assert_eq!(first.phase, Some(AgentSetPhase::Running));
    assert_eq!(first.message, Some(warning.unwrap().message));
    assert_eq!(after(&first, fallback()), (first.clone(), None));
    assert_eq!(after(&first, ObservedJournal::default()).0.conditions, first.conditions);

    let off = after(&first, ObservedJournal::off(Some("c"))).0;
    let reasons: Vec<_> = off.conditions.iter().flatten().map(|it| &it.reason).collect();
    assert_eq!(reasons, ["Valid", "Deployed", "AgentsReady", "Ready", "Disabled"]);
    assert_eq!(off.message, None);
}

#[test]
fn a_claim_needs_attention_only_if_waiting_will_not_mend_it() {
    let bound = || ObservedClaim {
        class: Some("fast".into()),
        is_bound: true,
        bytes: 2 << 30,
        ..ObservedClaim::default()
    };
    let small = || ObservedClaim { bytes: 1 << 30, ..bound() };
    for (claim, reason, has_failed) in [
        (bound(), "ClaimBound", false),
        (ObservedClaim { is_bound: false, age_seconds: 59, ..bound() }, "Progressing", false),
        (ObservedClaim { is_bound: false, age_seconds: 60, ..bound() }, "ClaimUnbound", true),
        (ObservedClaim { is_deleting: true, ..bound() }, "ClaimDeleted", true),
        (small(), "ClaimGrowing", false),
        (ObservedClaim { growth_problem: Some("no".into()), ..small() }, "ClaimTooSmall", true),
        (ObservedClaim { class: Some("slow".into()), ..bound() }, "ClaimHasOtherClass", true),
    ] {
        let state = claim.state(1 << 30, Some(&"fast".to_owned()));
        assert_eq!(state.cause().reason, reason);
        assert_eq!(matches!(state, ConditionState::Failed(_)), has_failed, "{reason}");
    }
}

#[test]
fn unready_and_emptied_pods_are_next_to_go_but_only_within_one_replica_set() {
    let named = |name: &str, hash, is_ready, cordon: &str| {
        let mut pod = ObservedPod { name: name.to_owned(), ..pod(hash, is_ready, json!({})) };
        pod.annotations[crate::render::cordon::CORDON] = json!(cordon);
        pod
    };
    for (hash, expected) in [("1", vec!["b", "c"]), ("2", vec![])] {
        let pods = vec![
            named("a", hash, true, "waiting"),
            named("b", "1", false, ""),
            named("c", "1", true, "empty"),
        ];
        let observed = ObservedDeploy { pods, ..ObservedDeploy::default() };
        let (status, _) = deploy_status(&Default::default(), observed, &Time(Default::default()));
        assert_eq!(status.next_to_go.unwrap(), expected);
    }
}
