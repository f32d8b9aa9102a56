//! Each kind of trouble under `kynomesh up`, as `status` names it.

use std::fs;

use kynomesh_api::VerdictState::{Crashing, Failing, Healthy, Refusing, Saturated};
use serde_json::json;

use crate::support::*;

/// The exit code of `status --check`, and what it says of trouble.
fn check(set: &Set) -> (i32, String) {
    let (code, said) = run(&["status", "--check", "--daemon", &set.daemon], "");
    (code, said.concat())
}

#[tokio::test]
async fn an_agent_whose_tasks_all_fail_is_failing_wherever_it_is_shown() {
    let failing = sample("a", &["--failure-percentage=100", "--work-time=50ms"], json!({"max": 1}));
    let set = Set::of(&[failing, sample("b", &[], json!({}))]).await;
    for agent in ["a", "b"] {
        set.until_verdict(agent, Healthy, "1 of 1").await;
    }
    assert_eq!(check(&set), (0, String::new()));

    let agent = set.under_load(2, drop, set.until_verdict("a", Failing, "on version 1")).await;
    let recent = agent.recent_calls.unwrap();
    assert!(recent.failure_ratio == 1.0 && recent.median_seconds > 0.045, "{recent:?}");
    let (code, said) = check(&set);
    assert!(code == 1 && said.starts_with("error: a is failing: "), "{said}");
    assert!(!said.contains("b is"), "{said}");
    let table = kynomesh(&["status", "--daemon", &set.daemon]).output().unwrap().stdout;
    let table = String::from_utf8(table).unwrap();
    let has_row = table.lines().any(|row| row.contains(" 100% ") && row.contains(" failing "));
    assert!(has_row, "{table}");
    let series = r#"daemon_agent_verdict{agentdeploy="a",verdict="failing"}"#;
    assert_eq!(sum_of(set.page("/metrics").await.text(), series), 1.0);
}

#[tokio::test]
async fn a_failing_peer_is_named_before_the_supervisor_that_fails_with_it() {
    let failing = sample("b", &["--failure-percentage=100", "--work-time=50ms"], json!({"max": 1}));
    let set = Set::of(&[sample("a", &["--work-time=50ms"], json!({"max": 1})), failing]).await;
    let blames_peer = set.until_verdict("a", Failing, "it depends on b, which is failing");
    assert_eq!(set.under_load(2, drop, blames_peer).await.troubled_peer.unwrap(), "b");
    let (_, said) = check(&set);
    assert!(said.starts_with("error: b is failing: ") && said.contains("; a is failing"), "{said}");
}

#[tokio::test]
async fn a_callers_own_mistakes_are_no_failures_of_the_agent() {
    let set = Set::of(&[sample("a", &[], json!({}))]).await;
    set.until_verdict("a", Healthy, "").await;
    for _ in 0..5 {
        assert_eq!(run(&["call", &set.entry, "hello", "--task=absent"], "").0, 1);
    }
    let agent =
        set.until("a", "the calls", |it| it.recent_calls.is_some_and(|it| it.count == 5)).await;
    assert_eq!((agent.recent_calls.unwrap().failure_ratio, check(&set).0), (0.0, 0));
}

#[tokio::test]
async fn a_command_that_exits_at_once_is_crashing() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(
        &file,
        manifest(&[json!({"name": "a", "container": {"command": ["sh", "-c", "exit 7"]}})]),
    )
    .unwrap();
    let set = Set::launch(kynomesh(&["up", file.path().to_str().unwrap()])).await;
    set.until_verdict("a", Crashing, "agent process of a-1 exited with code 7, and has been").await;
    assert_eq!(check(&set).0, 1);
}

#[tokio::test]
async fn too_much_load_is_refusing_under_a_cap_and_saturated_without_one() {
    let overloaded = async |cap: u32, state, words| {
        let mut agent = sample("a", &["--work-time=1h"], json!({"replicaCapacity": 2, "max": 1}));
        agent["rateLimit"] = json!({"maxInFlight": cap});
        let set = Set::of(&[agent]).await;
        let _streams = [(); 6].map(|()| set.send("stream"));
        set.until_verdict("a", state, words).await;
    };
    tokio::join!(
        overloaded(2, Refusing, "were refused"),
        overloaded(0, Saturated, "scale.max is 1")
    );
}

#[tokio::test]
async fn one_sick_replica_of_three_is_named() {
    let script = r#"case "$KYNOMESH_TOPOLOGY_FILE" in */a-2/*) share=100;; *) share=0;; esac
        exec "$0" sample-agent --work-time=50ms --failure-percentage=$share"#;
    let container = json!({"command": ["sh", "-c", script, env!("CARGO_BIN_EXE_kynomesh")]});
    let set =
        Set::of(&[json!({"name": "a", "container": container, "scale": {"min": 3, "max": 3}})])
            .await;
    set.under_load(6, drop, set.until_verdict("a", Failing, "calls fail on a-2, and succeed"))
        .await;
}
