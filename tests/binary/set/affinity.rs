//! Calls that name a task or a context reach its replica, whichever broker gets them.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use rustix::process::{Signal, kill_process};
use serde_json::json;

use crate::support::*;

/// Each replica signs its artifacts with its own port.
async fn replicas(count: u32, flags: &[&str]) -> (Set, Vec<Replica>) {
    let flags = [flags, &["--name=$(PORT)"]].concat();
    let set = Set::of(&[sample("a", &flags, json!({"min": count, "max": count}))]).await;
    let replicas = set.replicas("a", count).await;
    (set, replicas)
}

fn nothing() -> Task {
    Task::default()
}

#[tokio::test]
async fn follow_ups_on_any_binding_reach_the_owner_even_with_no_daemon() {
    let (set, all) = replicas(3, &[]).await;
    let strangers = all[1].send(Binding::Rest, "hello", &nothing(), true).await;
    kill_process(set.pids("daemon")[0], Signal::STOP).unwrap();
    for (made_on, followed_on) in
        Binding::ALL.into_iter().flat_map(|one| Binding::ALL.map(|other| (one, other)))
    {
        let first = all[0].send(made_on, "hello", &nothing(), true).await;
        assert_ne!(first.by, strangers.by);
        assert_eq!(all[1].get(followed_on, &first.id).await, first);
        let context = Task { id: String::new(), ..first.clone() };
        assert_eq!(all[2].send(followed_on, "next", &context, true).await.by, first.by);

        let asked = all[0].send(made_on, "ask", &nothing(), true).await;
        let answered = all[2].send(followed_on, "answer", &asked, true).await;
        assert_eq!(answered, Task { state: "COMPLETED".into(), by: first.by, ..asked });
    }
    // Five calls in each of nine rounds, and each has counted only where it was served.
    let mut counted = Vec::new();
    for replica in &all {
        counted.push(replica.metric("broker_requests_total").await);
    }
    assert_eq!(counted, [45.0, 1.0, 0.0]);
}

#[tokio::test]
async fn a_stream_is_watched_and_cancelled_through_other_replicas() {
    let (_set, all) = replicas(3, &["--work-time=1h"]).await;
    let task = all[0].send(Binding::Grpc, "hello", &nothing(), false).await;
    let watching = start(all[1].rest(&format!("/tasks/{}:subscribe", task.id), None)).head().await;
    let cancelled = all[2].jsonrpc("CancelTask", json!({"id": task.id})).await;
    assert_eq!(cancelled["status"]["state"], "TASK_STATE_CANCELED");
    let events = watching.rest().await;
    assert!(events.is_ok() && events.text().contains("TASK_STATE_CANCELED"), "{}", events.text());
    assert_eq!(all[1].metric("broker_stream_messages_total").await, 0.0);
}

#[tokio::test]
async fn an_id_is_found_at_the_end_of_a_large_body() {
    let (_set, all) = replicas(2, &[]).await;
    let asked = all[0].send(Binding::Rest, "ask", &nothing(), true).await;
    // The keys are in order, so `taskId` comes after `parts`.
    let answered = all[1]
        .send(
            Binding::JsonRpc,
            &"x".repeat(1 << 20),
            &Task { context: String::new(), ..asked.clone() },
            true,
        )
        .await;
    assert_eq!((answered.id, &*answered.state), (asked.id, "COMPLETED"));

    // More at once than a connection's window holds.
    let first = all[0].send(Binding::Rest, "hello", &nothing(), true).await;
    let (context, connection) = (Task { context: first.context, ..nothing() }, all[1].grpc());
    let send =
        async |_| connection.clone().send_message(grpc_send(&"x".repeat(300_000), &context)).await;
    try_join_all((0..70).map(send)).await.unwrap();
    assert_eq!(all[1].metric("broker_forwarded_total{reason=\"owner\"}").await, 71.0);
}

#[tokio::test]
async fn the_local_agent_answers_for_an_unknown_task_and_the_journal_for_an_owner_that_has_gone() {
    let (set, all) = replicas(2, &[]).await;
    let task = all[0].send(Binding::Rest, "hello", &nothing(), true).await;
    assert_eq!(all[1].get(Binding::Rest, &task.id).await, task);
    all[1].send(Binding::Rest, "ask", &nothing(), true).await;
    assert_eq!(set.scale_down(1).await, "a-1");
    assert_eq!(all[1].get(Binding::Rest, &task.id).await, task);
    let answer = fetch(all[1].rest("/tasks/http:%2F%2F127.0.0.1:1", None)).await;
    assert_eq!(answer.json()["error"]["details"][0]["reason"], "TASK_NOT_FOUND");
    assert_eq!(all[1].metric("broker_unowned_total").await, 2.0);
}

#[tokio::test]
async fn a_listing_pages_through_all_replicas_latest_first_from_any_of_them() {
    let (_set, all) = replicas(3, &[]).await;
    let mut latest_first = Vec::new();
    for replica in [0, 0, 0, 0, 0, 1, 0, 1] {
        latest_first
            .insert(0, all[replica].send(Binding::Rest, "hello", &nothing(), true).await.id);
    }
    for binding in Binding::ALL {
        let (mut listed, mut token) = (Vec::new(), String::new());
        for replica in all.iter().cycle() {
            let (ids, next, total) = replica.list(binding, 3, &token).await;
            assert!(ids.len() <= 3 && total == 8, "{binding:?}: {ids:?} of {total}");
            listed.extend(ids);
            token = next;
            if token.is_empty() {
                break;
            }
        }
        assert_eq!(listed, latest_first, "{binding:?}");
    }
}

#[tokio::test]
async fn a_listing_goes_on_when_one_replica_is_left() {
    let (set, all) = replicas(2, &[]).await;
    let mut made = [BTreeSet::new(), BTreeSet::new()];
    for replica in [0, 0, 0, 1, 1, 1] {
        made[replica].insert(all[replica].send(Binding::Rest, "hello", &nothing(), true).await.id);
    }
    let (first, token, _) = all[0].list(Binding::Rest, 1, "").await;
    set.scale_down(1).await;
    let left = &set.replicas("a", 1).await[0];
    let own = &made[all.iter().position(|it| it.sibling_port == left.sibling_port).unwrap()];
    let (rest, ..) = left.list(Binding::Rest, 9, &token).await;
    assert!(own.is_subset(&first.into_iter().chain(rest).collect()));
}

#[tokio::test]
async fn only_a_broker_of_the_same_agent_can_use_the_sibling_port() {
    let set = Set::of(&[sample("a", &[], json!({})), sample("b", &[], json!({}))]).await;
    let (other, replica) =
        (Set::of(&[sample("a", &[], json!({}))]).await, &set.replicas("a", 1).await[0]);
    for (identity, is_let_in) in
        [(set.identity("a"), true), (set.identity("b"), false), (other.identity("a"), false)]
    {
        let client =
            client().tls_danger_accept_invalid_certs(true).identity(identity).build().unwrap();
        let request =
            client.post(format!("https://{}/a2a/rest/message:send", replica.sibling_port));
        let request = request.header("kynomesh-sibling", "serve").header("a2a-version", "1.0");
        let answer = request.json(&json!({"message": message("hello", &nothing())})).send().await;
        assert_eq!(answer.ok().map(|it| it.status().as_u16()), is_let_in.then_some(200));
    }
    for scheme in ["http", "https"] {
        let client = client().tls_danger_accept_invalid_certs(true).build().unwrap();
        assert!(client.get(format!("{scheme}://{}", replica.sibling_port)).send().await.is_err());
    }
}
