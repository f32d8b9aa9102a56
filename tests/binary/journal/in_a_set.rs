//! With default settings, under `kynomesh up`.

use futures::future::join_all;
use rustix::process::{Signal, kill_process};
use serde_json::json;

use super::endings::REASON;
use crate::support::*;

/// All of the pages, in their order.
async fn listed(replica: &Replica, on: Binding) -> Vec<String> {
    let (mut all, mut token) = (Vec::new(), String::new());
    loop {
        let (ids, next, total) = replica.list(on, 5, &token).await;
        all.extend(ids);
        if next.is_empty() {
            assert_eq!(total, all.len() as i64);
            return all;
        }
        token = next;
    }
}

#[tokio::test]
async fn results_outlast_a_scale_down_on_every_binding() {
    let set = Set::of(&[sample("a", &["--name=$(PORT)"], json!({"min": 3, "max": 3}))]).await;
    let (replicas, new, mut tasks) = (set.replicas("a", 3).await, Task::default(), Vec::new());
    for (number, binding) in Binding::ALL.repeat(4).into_iter().enumerate() {
        let replica = &replicas[number / 4];
        let id = replica.send(binding, "hello", &new, number % 2 == 0).await.id;
        until("its end", async || replica.get(binding, &id).await.state == "COMPLETED").await;
        tasks.insert(0, replica.get(binding, &id).await);
    }
    set.scale_down(2).await;
    set.scale_down(1).await;
    let (entry, ids) =
        (Replica::at(&set.entry), Vec::from_iter(tasks.iter().map(|it| it.id.clone())));
    for binding in Binding::ALL {
        assert_eq!(join_all(ids.iter().map(|id| entry.get(binding, id))).await, tasks);
        assert_eq!(listed(&entry, binding).await, ids);
    }
}

#[tokio::test]
async fn a_sleeping_agents_results_are_read_without_waking_it() {
    let set = Set::of(&[sample("a", &[], json!({"min": 0, "max": 1, "idleSeconds": 2}))]).await;
    let entry = Replica::at(&set.entry);
    let task = entry.send(Binding::JsonRpc, "hello", &Task::default(), true).await;
    set.until("a", "sleep", |it| {
        it.desired_replicas + it.reporting_replicas + it.ready_replicas == 0
    })
    .await;
    let wakings = set.runner.lines_with("holding calls").len();
    for binding in Binding::ALL {
        assert_eq!(entry.get(binding, &task.id).await, task);
        assert_eq!(listed(&entry, binding).await, [&*task.id]);
    }
    let cancel = fetch(entry.rest(&format!("/tasks/{}:cancel", task.id), Some(json!({})))).await;
    assert!(cancel.text().contains("TASK_NOT_CANCELABLE"), "{}", cancel.text());
    assert_eq!(set.runner.lines_with("holding calls").len(), wakings);
}

#[tokio::test]
async fn a_task_that_waits_when_the_hold_ends_has_failed_for_that_reason() {
    let mut agent = sample("a", &[], json!({"min": 2, "max": 2}));
    agent["conversations"] = json!({"holdSeconds": 1});
    let set = Set::of(&[agent]).await;
    let (replicas, new) = (set.replicas("a", 2).await, Task::default());
    let tasks = join_all(replicas.iter().map(|it| it.send(Binding::Rest, "ask", &new, true))).await;
    let task = &tasks[usize::from(set.scale_down(1).await.starts_with("a-2"))];
    let entry = Replica::at(&set.entry);
    let read = entry.jsonrpc("GetTask", json!({"id": task.id})).await;
    assert_eq!(read["status"]["state"], "TASK_STATE_FAILED");
    assert_eq!(read["metadata"][REASON], "HOLD_EXPIRED");
    let answer = json!({"message": message("an answer", task)});
    let refusal = fetch(entry.rest("/message:send", Some(answer))).await;
    assert!(refusal.text().contains("UNSUPPORTED_OPERATION"), "{}", refusal.text());
}

#[tokio::test]
async fn a_frozen_journal_holds_up_no_call_and_gets_each_task_later() {
    const BOUND: f64 = (20 << 20) as f64;
    let set = Set::of(&[sample("a", &[], json!({"min": 1, "max": 1}))]).await;
    let (replica, new) = (&set.replicas("a", 1).await[0], Task::default());
    let journal = set.pids("journal")[0];
    kill_process(journal, Signal::STOP).unwrap();
    // Each task holds the text twice, so together they are twice the bound.
    let (text, mut tasks, mut most) = ("x".repeat(500_000), Vec::new(), 0.0_f64);
    for _ in 0..40 {
        tasks.push(replica.send(Binding::Rest, &text, &new, true).await);
        most = most.max(replica.metric("broker_journal_buffer_bytes").await);
    }
    assert!(BOUND / 2.0 < most && most <= BOUND, "{most}");
    assert!(replica.metric("broker_journal_lag_seconds").await > 0.0);
    // It cannot be known that there is no such task.
    let unknown = fetch(replica.rest("/tasks/unknown", None)).await;
    unknown.assert_fault(Binding::Rest, 503, "JOURNAL_UNAVAILABLE");

    kill_process(journal, Signal::CONT).unwrap();
    let recorded = async || sum_of(set.page("/metrics").await.text(), "daemon_journal_tasks{");
    until("the journal", async || {
        set.page("/metrics").await.text().contains("daemon_journal_tasks{")
    })
    .await;
    until("all tasks", async || recorded().await == 40.0).await;
    until("the commits", async || replica.metric("broker_journal_buffer_bytes").await == 0.0).await;
    kill_process(set.pids("a-1")[0], Signal::KILL).unwrap();
    set.runner.line_with("starts again").await;
    for task in &tasks {
        assert_eq!(&replica.get(Binding::Rest, &task.id).await, task);
    }
    assert_eq!(replica.metric("broker_journal_dropped_tasks_total").await, 0.0);
}

#[tokio::test]
async fn a_quick_restart_is_noticed_although_each_task_has_a_credential() {
    let set = Set::of(&[sample("a", &[], json!({"min": 1, "max": 1}))]).await;
    let replica = &set.replicas("a", 1).await[0];
    let send = json!({"message": message("ask", &Task::default())});
    let task = fetch(replica.rest("/message:send", Some(send)).bearer_auth("t")).await.json();
    let path = format!("/tasks/{}", task["task"]["id"].as_str().unwrap());
    // The journal shows a task to nobody until the broker's check, which ends with a list.
    set.runner.line_with("\"listing\"").await;
    assert!(fetch(replica.rest(&path, None).bearer_auth("t")).await.is_ok());
    until("the commit", async || replica.metric("broker_journal_buffer_bytes").await == 0.0).await;
    kill_process(set.pids("a-1")[0], Signal::KILL).unwrap();
    until("a new process", async || {
        set.runner.lines_with("[a-1] ").iter().filter(|it| it.contains("listening")).count() == 2
    })
    .await;
    let read = fetch(replica.rest(&path, None).bearer_auth("t")).await.json();
    assert_eq!(read["metadata"][REASON], "REPLICA_LOST", "{read}");
}

#[tokio::test]
async fn work_that_nobody_waits_for_finishes_through_a_kill_of_its_broker_and_a_rollout() {
    let directory = tempfile::TempDir::new().unwrap();
    let file = directory.path().join("set.json");
    let write = |name: &str| {
        let mut agent = sample("a", &[name, "--work-time=10s"], json!({"min": 1, "max": 1}));
        // A result that nobody has fetched would keep the replica for a minute.
        agent["conversations"] = json!({"holdSeconds": 1});
        kynomesh_os::file::replace(&file, manifest(&[agent]).as_bytes()).unwrap();
    };
    write("--name=old");
    let set = Set::start(&["up", "--watch", file.to_str().unwrap()]).await;
    let (entry, new) = (Replica::at(&set.entry), Task::default());
    let replica = &set.replicas("a", 1).await[0];
    replica.send(Binding::Rest, "hello", &new, false).await;
    until("the commit", async || replica.metric("broker_journal_buffer_bytes").await == 0.0).await;
    kill_process(set.pids("a-1 broker")[0], Signal::KILL).unwrap();
    set.runner.line_with("found the agent's tasks again").await;
    until("the new broker", async || entry.rest("/tasks", None).send().await.is_ok()).await;

    // The caller of a blocking send hangs up once the agent has it.
    let is_at_work = async || set.runner.lines_with("\"working\"").len() == 2;
    tokio::select! {
        _ = entry.send(Binding::Rest, "hello", &new, true) => {}
        () = until("the second task", is_at_work) => {}
    }
    write("--name=new");
    set.runner.line_with("has drained and gone").await;
    let ids = listed(&entry, Binding::Rest).await;
    let tasks = join_all(ids.iter().map(|id| entry.get(Binding::Rest, id))).await;
    let ends: Vec<_> = tasks.iter().map(|it| (&*it.state, &*it.by)).collect();
    assert_eq!(ends, [("COMPLETED", "old"); 2]);
}
