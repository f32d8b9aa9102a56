//! The journal under `kynomesh up`, and what the daemon shows of it.

use std::{fs, os::unix::fs::PermissionsExt};

use kynomesh_daemon::{AGENTS_PATH, JournalState, JournalSummary, Overview};
use rustix::process::{Signal, kill_process, test_kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

impl Set {
    /// Waits, through a restart of the daemon too, until its view of the journal passes `test`.
    async fn until_journal(&self, what: &str, test: impl Fn(Option<JournalSummary>) -> bool) {
        let overview = async || {
            let answer = plain_client().get(format!("{}{AGENTS_PATH}", self.daemon)).send().await;
            answer.ok()?.json::<Overview>().await.ok()
        };
        until(what, async || overview().await.is_some_and(|it| test(it.journal))).await;
    }

    async fn until_journal_is(&self, state: JournalState) {
        self.until_journal(state.label(), |it| it.is_some_and(|it| it.state == state)).await;
    }

    fn checked_status(&self) -> (i32, String) {
        let (code, printed, _) = output_of(&["status", "--check", "--daemon", &self.daemon], "");
        (code, printed)
    }
}

/// A set's file, and beside it a directory for its state.
struct Files(TempDir);

impl Files {
    fn of(manifest: &str) -> Self {
        let files = Self(TempDir::new().unwrap());
        files.write(manifest);
        files
    }

    fn write(&self, manifest: &str) {
        fs::write(self.path("set.json"), manifest).unwrap();
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    async fn up(&self) -> Set {
        let state = self.path("state");
        Set::start(&["up", &self.path("set.json"), "--watch", "--state-dir", &state]).await
    }
}

fn with_journal(journal: Value, secret: Value) -> String {
    let mut agent = sample("a", &[], json!({}));
    // A broker waits so long for a journal that takes no writes.
    agent["terminationGracePeriodSeconds"] = json!(2);
    with_secret(&[agent], json!({"journal": journal}), secret)
}

#[tokio::test]
async fn a_frozen_journal_stops_neither_calls_nor_scaling_and_a_killed_one_comes_back() {
    let set = Set::of(&[sample("a", &[], json!({}))]).await;
    set.until_journal_is(JournalState::Healthy).await;
    let (code, printed) = set.checked_status();
    let lines: Vec<_> = printed.lines().filter(|line| line.contains("ournal")).collect();
    assert!(code == 0 && lines.len() == 1 && lines[0].contains("of 1.0Gi"), "{printed}");

    kill_process(set.pids("journal")[0], Signal::STOP).unwrap();
    set.until_journal_is(JournalState::Unreachable).await;
    assert_eq!(set.call().await, ["a"]);
    set.edit(|agent| agent["scale"] = json!({"min": 2}));
    until("a second replica", async || !set.pids("a-2").is_empty()).await;
    let (code, printed) = set.checked_status();
    assert!(code == 1 && printed.contains("the journal is unreachable: "), "{printed}");
    let metrics = set.page("/metrics").await;
    assert_eq!(sum_of(metrics.text(), r#"daemon_journal_state{state="unreachable"}"#), 1.0);

    kill_process(set.pids("journal")[0], Signal::KILL).unwrap();
    set.until_journal_is(JournalState::Healthy).await;
    assert_eq!([set.pids("journal").len(), set.pids("daemon").len()], [2, 1]);
}

#[tokio::test]
async fn a_state_directory_has_a_private_key_and_no_replicas_name_comes_twice() {
    let (files, mut names) = (Files::of(&manifest(&[sample("journal", &[], json!({}))])), vec![]);
    for _ in 0..2 {
        let mut set = files.up().await;
        set.until_journal_is(JournalState::Healthy).await;
        let agent = set.until("journal", "its replica", |it| it.replicas.len() == 1).await;
        names.push(agent.replicas[0].name.clone());
        set.runner.signal(Signal::INT);
        assert!(set.runner.exit().await.success());
    }
    assert_ne!(names[0], names[1]);
    let key = fs::metadata(files.path("state/journal.key")).unwrap();
    assert_eq!(key.permissions().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn the_next_up_ends_and_counts_the_tasks_that_a_killed_one_has_left() {
    let files = Files::of(&manifest(&[sample("a", &["--work-time=1h"], json!({}))]));
    let killed = files.up().await;
    let task = Replica::at(&killed.entry).send(Binding::Rest, "hi", &Task::default(), false).await;
    let has_it = |it: JournalSummary| it.agents.iter().any(|agent| agent.unfinished == 1);
    killed.until_journal("the task", |it| it.is_some_and(has_it)).await;
    killed.runner.signal(Signal::KILL);
    until("its cleanup", async || killed.run_directory().is_none()).await;

    let set = files.up().await;
    let has_failed =
        async || Replica::at(&set.entry).get(Binding::Rest, &task.id).await.state == "FAILED";
    until("the task to fail", has_failed).await;
    set.until_journal("the loss", |it| it.is_some_and(|it| !it.warnings.is_empty())).await;
    let (code, printed) = set.checked_status();
    assert!(code == 0 && printed.contains("a: 1 task failed with a lost replica"), "{printed}");
    let (metrics, overview) = (set.page("/metrics").await, set.page(AGENTS_PATH).await);
    let series = r#"daemon_journal_lost_tasks_total{agentdeploy="a",reason="REPLICA_LOST"}"#;
    assert_eq!(sum_of(metrics.text(), series), 1.0);
    assert!(!metrics.text().contains(&task.id) && !overview.text().contains(&task.id));
}

#[tokio::test]
async fn edits_restart_the_journal_and_roll_only_for_what_brokers_need() {
    let with_key = |key: &str| {
        with_journal(json!({"maxSize": "100Mi", "keySecretName": "keys"}), json!({"key": key}))
    };
    let files = Files::of(&with_key(&"a".repeat(32)));
    let set = files.up().await;
    set.until_journal("its size", |it| it.is_some_and(|it| it.max_bytes == Some(100 << 20))).await;

    files.write(&with_key(&"b".repeat(33)));
    set.until_journal_is(JournalState::Failing).await;
    assert_eq!(set.call().await, ["a"]);
    assert!(set.runner.lines_with("rolling out").is_empty());
    assert!(set.runner.lines_with(&"b".repeat(33)).is_empty());

    files.write(&with_journal(json!({"enabled": false}), json!({})));
    set.until_journal("none", |it| it.is_none()).await;
    assert_eq!(set.runner.lines_with("has drained and gone").len(), 1);
    let has_ended = |pid| test_kill_process(pid).is_err();
    until("the journal to end", async || set.pids("journal").into_iter().all(has_ended)).await;

    files.write(&with_key(&"a".repeat(32)));
    set.until_journal_is(JournalState::Healthy).await;
}

#[test]
fn what_the_journal_lacks_is_named_before_anything_starts() {
    let (postgres, url) = (json!({"secretName": "keys"}), "postgres://127.0.0.1:1/none");
    for (journal, secret, words) in [
        (json!({"postgres": postgres}), json!({}), r#"needs the key "url" of the Secret "keys""#),
        (json!({"postgres": postgres}), json!({"url": url}), "give --state-dir, or set"),
        (json!({"keySecretName": "keys"}), json!({"key": "short"}), "32 bytes or more"),
    ] {
        let up = ["up", "-", "--port=0", "--daemon-port=0"];
        let (code, _, said) = output_of(&up, &with_journal(journal, secret));
        assert!(code == 1 && said.contains(words), "{said}");
    }
}
