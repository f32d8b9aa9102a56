//! Chats that have had only their first message, and what the daemon learns of callers.

use futures::future::join_all;
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

/// A set of one agent with the default `conversations`.
struct Files(TempDir);

impl Files {
    fn write(&self, version: &str, scale: Value) {
        let mut agent = sample("a", &[&format!("--name={version}")], scale);
        agent.as_object_mut().unwrap().remove("conversations");
        kynomesh_os::file::replace(&self.0.path().join("set.json"), manifest(&[agent]).as_bytes())
            .unwrap();
    }

    async fn up(scale: Value) -> (Self, Set) {
        let files = Self(TempDir::new().unwrap());
        files.write("old", scale);
        let file = files.0.path().join("set.json");
        let set = Set::start(&["up", "--watch", file.to_str().unwrap()]).await;
        (files, set)
    }
}

async fn send(set: &Set, context: &str) -> Task {
    let ids = Task { context: context.into(), ..Task::default() };
    Replica::at(&set.entry).send(Binding::Rest, "hello", &ids, true).await
}

#[tokio::test]
async fn first_chats_are_continued_after_a_restart_of_their_broker_and_a_rollout() {
    let (files, set) = Files::up(json!({"max": 1})).await;
    let chats = join_all((0..10).map(|_| send(&set, ""))).await;
    set.until("a", "the chats", |it| it.replicas.iter().any(|it| it.conversations == 10)).await;
    kill_process(set.pids("a-1 broker")[0], Signal::KILL).unwrap();
    set.runner.line_with("found the agent's tasks again").await;

    files.write("new", json!({"max": 1}));
    set.until("a", "the old replica to retire with the chats", |agent| {
        let states = agent.replicas.iter().map(|it| (&*it.state, it.conversations));
        states.eq([("retiring", 10), ("ready", 0)])
    })
    .await;
    until("the new version", async || send(&set, "").await.by == "new").await;
    for chat in chats {
        assert_eq!(send(&set, &chat.context).await.by, "old");
    }
}

#[tokio::test]
async fn an_agent_that_has_proved_one_shot_sleeps_and_one_return_is_remembered_through_restarts() {
    let (files, set) = Files::up(json!({"min": 0, "max": 1, "idleSeconds": 1})).await;
    set.restart_daemon_with(|saved| saved["returns"]["abandonedContexts"] = json!(100)).await;
    set.until("a", "the finding", |it| !it.holds_idle).await;
    send(&set, "").await;
    set.until("a", "sleep", |it| it.desired_replicas + it.reporting_replicas == 0).await;

    files.write("old", json!({"max": 1}));
    set.until("a", "the edit", |it| it.ready_replicas == 1).await;
    send(&set, &send(&set, "").await.context).await;
    until("the return to be saved", async || set.saved()["returns"]["hasSeenReturn"] == true).await;
    let broker = format!("{} broker", set.until("a", "its name", |_| true).await.replicas[0].name);
    set.restart_daemon_with(|_| kill_process(set.pids(&broker)[0], Signal::KILL).unwrap()).await;
    set.runner.line_with("found the agent's tasks again").await;
    send(&set, "").await;
    set.until("a", "both chats", |agent| {
        agent.holds_idle && agent.replicas.iter().any(|it| it.conversations == 2)
    })
    .await;
}
