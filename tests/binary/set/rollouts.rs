//! The trial of a new version under `kynomesh up --watch`, and its rollback.

use std::{cell::Cell, time::Duration};

use futures::future::join_all;
use kynomesh_api::{RolloutPhase, RolloutStatus, VerdictState};
use kynomesh_daemon::Summary;
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

const FAILS: &str = "--failure-percentage=100";

/// A set of one agent, which has one replica of the version `old` to begin with.
struct Edited {
    set: Set,
    directory: TempDir,
    /// The calls of [`Self::under_load`] that were not served, and those that were.
    counts: [Cell<u32>; 2],
}

fn agent(args: &[&str], strategy: Value) -> Value {
    let mut agent = sample("a", args, json!({"max": 1}));
    agent["updateStrategy"] = strategy;
    agent
}

impl Edited {
    async fn start() -> Self {
        let directory = TempDir::new().unwrap();
        let file = directory.path().join("set.json");
        let old = agent(&["--name=old", "--work-time=100ms"], Value::Null);
        std::fs::write(&file, manifest(&[old])).unwrap();
        let set = Set::start(&["up", "--watch", file.to_str().unwrap()]).await;
        Self { set, directory, counts: Default::default() }
    }

    fn write(&self, manifest: &str) {
        let file = self.directory.path().join("set.json");
        kynomesh_os::file::replace(&file, manifest.as_bytes()).unwrap();
    }

    fn edit(&self, args: &[&str], strategy: Value) {
        self.write(&manifest(&[agent(args, strategy)]));
    }

    /// Runs `test` once the daemon has seen five callers stream calls. They keep their connections,
    /// which all lead to the old replica, and give up on a call after five seconds.
    async fn under_load(&self, test: impl Future<Output = ()>) {
        let caller = async |_| {
            let (client, body) =
                (plain_client(), json!({"message": message("hello", &Task::default())}));
            loop {
                let request = client.post(format!("{}/a2a/rest/message:stream", self.set.entry));
                let request =
                    request.header("a2a-version", "1.0").bearer_auth("the-key-of-the-callers");
                let request = request.json(&body).timeout(Duration::from_secs(5));
                let text = async { request.send().await?.text().await }.await.unwrap_or_default();
                self.counts[usize::from(text.contains("TASK_STATE_COMPLETED"))].update(|it| it + 1);
            }
        };
        let test = async {
            self.set
                .until("a", "calls", |it| it.recent_calls.is_some_and(|it| it.count >= 20))
                .await;
            test.await;
        };
        tokio::select! {
            () = test => {}
            _ = join_all((0..5).map(caller)) => unreachable!(),
        }
    }

    /// Waits for the rollout to reach `phase`, which it must not pass by going on.
    async fn until_phase(&self, phase: RolloutPhase) -> RolloutStatus {
        let has_reached = |it: &Summary| {
            it.rollout.as_ref().is_some_and(|it| it.phase == phase || it.phase.goes_on())
        };
        let rollout = self.set.until("a", phase.label(), has_reached).await.rollout.unwrap();
        assert_eq!(rollout.phase, phase, "{rollout:?}");
        rollout
    }

    /// Waits until only these replicas are ready, and the others are gone or going.
    async fn until_ready(&self, names: &[&str]) {
        let are_ready = |it: &Summary| {
            it.replicas.iter().filter(|it| it.state == "ready").map(|it| &it.name).eq(names)
        };
        self.set.until("a", &format!("only {names:?}"), are_ready).await;
    }

    /// How many calls are not served, of the next fifty that are.
    async fn next_failures(&self) -> u32 {
        let [failed, served] = self.counts.each_ref().map(Cell::get);
        until("more calls", async || self.counts[1].get() > served + 50).await;
        self.counts[0].get() - failed
    }
}

#[tokio::test]
async fn with_no_setting_a_bad_version_is_rolled_back_however_it_is_bad() {
    let roll_back = async |(flag, words)| {
        let edited = Edited::start().await;
        let test = async {
            edited.edit(&[flag], Value::Null);
            let rollout = edited.until_phase(RolloutPhase::RolledBack).await;
            assert!(rollout.reason.contains(words), "{flag}: {rollout:?}");
            edited.set.until_verdict("a", VerdictState::RolledBack, &rollout.describe()).await;
            edited.until_ready(&["a-1"]).await;
            edited.next_failures().await;
        };
        edited.under_load(test).await;
    };
    join_all(
        [
            (FAILS, "it failed"),
            ("--fault=server-error", "it failed"),
            ("--fault=stream-error", "it failed"),
            ("--fault=unknown-method", "it failed"),
            ("--fault=hang", "it did not answer"),
            ("--work-time=2s", "times as long"),
        ]
        .map(roll_back),
    )
    .await;
}

#[tokio::test]
async fn a_halted_version_stays_and_gets_no_call_until_the_old_spec_is_back() {
    let edited = Edited::start().await;
    let test = async {
        edited.edit(&[FAILS], json!({"halt": {"rollback": false}}));
        edited.until_phase(RolloutPhase::Halted).await;
        edited
            .set
            .until_verdict("a", VerdictState::Failing, "version 2 is halted: it failed")
            .await;
        edited.next_failures().await;
        assert_eq!(edited.next_failures().await, 0);
        edited.until_ready(&["a-1", "a-2"]).await;

        edited.edit(&["--name=old", "--work-time=100ms"], Value::Null);
        edited.until_ready(&["a-1"]).await;
        edited.set.until_verdict("a", VerdictState::Healthy, "").await;
    };
    edited.under_load(test).await;
}

#[tokio::test]
async fn a_rollout_waits_while_the_daemon_is_away() {
    let edited = Edited::start().await;
    let test = async {
        let daemon = edited.set.pids("daemon")[0];
        kill_process(daemon, Signal::STOP).unwrap();
        edited.edit(&[FAILS], Value::Null);
        let gone = edited.set.runner.line_with("has drained and gone").await;
        assert!(gone.contains("a-2"), "{gone}");
        assert_eq!(edited.next_failures().await, 0);

        kill_process(daemon, Signal::KILL).unwrap();
        edited.until_phase(RolloutPhase::RolledBack).await;
        edited.until_ready(&["a-1"]).await;
    };
    edited.under_load(test).await;
}

#[tokio::test]
async fn a_rollback_keeps_the_security_that_came_with_the_bad_version() {
    let edited = Edited::start().await;
    let security = json!({"security": {"callers": {"apiKeys": {"secretName": "keys"}}}});
    let keys = json!({"callers": "the-key-of-the-callers"});
    let test = async {
        edited.write(&with_secret(&[agent(&[FAILS], Value::Null)], security, keys));
        edited.until_phase(RolloutPhase::RolledBack).await;
        edited.until_ready(&["a-3"]).await;
        edited.next_failures().await;
    };
    edited.under_load(test).await;
    assert_eq!(edited.set.send("send").answer().await.status, 401);
}

#[tokio::test]
async fn a_step_gets_its_share_of_new_conversations_and_each_stays_with_its_version() {
    let edited = Edited::start().await;
    let canary = json!({"steps": [{"percent": 5, "seconds": 3600}], "header": "X-Canary"});
    // Its calls take as long as the old version's, and a busy machine is not to make them look slower.
    let strategy = json!({"canary": canary, "halt": {"maxSlowdown": 1000}});
    edited.edit(&["--name=new", "--work-time=100ms"], strategy);
    edited.until_phase(RolloutPhase::Observing).await;
    let entry = Replica::at(&edited.set.entry);
    let by_header = async || {
        let request = entry
            .rest("/message:send", Some(json!({"message": message("hello", &Task::default())})));
        passed(&fetch(request.header("x-canary", "1")).await) == ["new"]
    };
    until("the header to reach the new version", by_header).await;

    let chat = async |number: u32| {
        let context =
            if number.is_multiple_of(2) { String::new() } else { format!("chat-{number}") };
        let first =
            entry.send(Binding::Rest, "hello", &Task { context, ..Task::default() }, true).await;
        let ids = Task { context: first.context, ..Task::default() };
        assert_eq!(entry.send(Binding::JsonRpc, "again", &ids, true).await.by, first.by);
        first.by == "new"
    };
    let mut on_new = 0;
    for round in 0..20 {
        let chats = join_all((0..20).map(|number| chat(20 * round + number))).await;
        on_new += chats.into_iter().filter(|is_new| *is_new).count();
    }
    assert!((16..=24).contains(&on_new), "{on_new} of 400");
    let is_counted =
        |it: &Summary| it.rollout.as_ref().is_some_and(|it| it.new.calls + it.old.calls == 800);
    edited.set.until("a", "each send to be evidence, but the header's", is_counted).await;
}
