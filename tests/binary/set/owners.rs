//! Each conversation has one replica, however its id came about.

use std::collections::BTreeSet;

use aws_lc_rs::digest::{SHA256, digest};
use futures::future::join_all;
use http::Response;
use kynomesh_proto::daemon::{OwnerHints, OwnerQuery};
use prost::Message;
use rustix::process::Signal;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::support::*;

#[tokio::test]
async fn a_context_that_the_caller_chose_is_owned_while_its_first_send_blocks() {
    let mut group = Group::of(2).await;
    let _first = start(group.send(0, json!({"contextId": "mine"})));
    let (owner, _blocked) = group.next().await;
    let second = group.send(1, json!({"contextId": "mine"}));
    assert_eq!(group.serve(second, &json!({})).await, owner);
}

#[tokio::test]
async fn a_context_is_owned_though_no_reply_names_it() {
    let mut group = Group::of(2).await;
    let bare = json!({"message": {"messageId": "1"}});
    for broker in [0, 1] {
        assert_eq!(group.serve(group.send(broker, json!({"contextId": "mine"})), &bare).await, 0);
    }
}

#[tokio::test]
async fn simultaneous_first_sends_meet_on_one_replica_while_replicas_join_and_retire() {
    let set = Set::of(&[sample(
        "a",
        &["--name=$(PORT)", "--work-time=50ms"],
        json!({"min": 3, "max": 3}),
    )])
    .await;
    let (all, mut owners) = (set.replicas("a", 3).await, BTreeSet::new());
    let pair = async |number: usize| {
        let ids = Task { context: format!("mine-{number}"), ..Task::default() };
        let send = |at: usize| all[at % 3].send(Binding::ALL[at % 2], "hello", &ids, true);
        let (one, other) = tokio::join!(send(number), send(number + 1));
        assert!(one.state == "COMPLETED" && one.by == other.by, "{one:?} and {other:?}");
        one.by
    };
    // The pairs go on until the set has had each size, and so many replicas have taken a context.
    let (mut stages, mut pairs) = (vec![(2, 0), (5, 5), (3, 0), (5, 4)], 0);
    while pairs < 1000 || !stages.is_empty() {
        assert!(pairs < 20_000, "{stages:?} are left, and {owners:?} have taken contexts");
        if let Some(&(size, takers)) = stages.last().filter(|_| pairs >= 100) {
            set.edit(|agent| agent["scale"] = json!({"min": size, "max": size}));
            let agent = set.until("a", "the daemon", |_| true).await;
            stages.pop_if(|_| agent.ready_replicas == size && owners.len() >= takers);
        }
        owners.extend(join_all((pairs..pairs + 10).map(pair)).await);
        pairs += 10;
    }
}

#[tokio::test]
async fn a_message_that_refers_to_a_task_goes_to_its_replica() {
    let mut group = Group::of(2).await;
    group.make_task(0, "COMPLETED").await;
    for message in
        [json!({"referenceTaskIds": ["t"]}), json!({"referenceTaskIds": ["t"], "contextId": "new"})]
    {
        assert_eq!(group.serve(group.send(1, message), &json!({})).await, 0);
    }
}

#[tokio::test]
async fn a_task_whose_id_has_not_passed_its_broker_is_found_with_the_callers_credentials() {
    let mut group = Group::of(2).await;
    let _send = start(group.send(0, json!({})));
    let _blocked = group.agents[0].next().await;
    let cancel = start(group.brokers[1].post("/rest/tasks/t:cancel").bearer_auth("mine"));
    for path in ["/rest/tasks/t", "/rest/tasks/t:cancel"] {
        let (agent, exchange) = group.next().await;
        assert_eq!((agent, exchange.request.uri().path()), (0, path));
        assert_eq!(exchange.request.headers()["authorization"], "Bearer mine");
        answer(exchange, &task("WORKING")).await;
    }
    assert!(cancel.answer().await.is_ok());

    // A task that no agent has is the local agent's to deny.
    let get = start(group.brokers[1].get("/rest/tasks/nobodys"));
    for agent in [0, 1] {
        group.agents[agent].next().await.answer(Response::builder().status(404), "{}");
    }
    assert_eq!(get.answer().await.status, 404);
}

#[tokio::test]
async fn a_call_is_refused_while_its_owner_cannot_be_reached_or_found() {
    let mut group = Group::of(2).await;
    group.make_task(0, "INPUT_REQUIRED").await;
    let owner = group.serve(group.brokers[1].get("/rest/tasks/t"), &task("INPUT_REQUIRED")).await;
    assert_eq!(owner, 0);
    group.brokers[0].process.signal(Signal::KILL);
    group.brokers[0].process.exit().await;
    // The first is known to be the other replica's, and the second may be.
    let calls =
        [json!({"taskId": "t"}), json!({"contextId": "c"})].map(|it| fetch(group.send(1, it)));
    tokio::select! {
        refusals = join_all(calls) => for refused in refusals {
            refused.assert_fault(Binding::Rest, 503, "OWNER_UNREACHABLE");
            assert_eq!(refused.json()["error"]["details"][0]["metadata"]["mayHaveRun"], "false");
        },
        _ = group.agents[1].next() => panic!("another replica has got the call"),
    }
}

#[tokio::test]
async fn in_a_large_set_the_daemon_learns_who_owns_each_id_and_tells_only_that_agents_brokers() {
    let set =
        Set::of(&[sample("a", &[], json!({"min": 5, "max": 5})), sample("b", &[], json!({}))])
            .await;
    let all = set.replicas("a", 5).await;
    let ask = async |asker, task: &Task| {
        let hash = digest(&SHA256, task.id.as_bytes());
        let ids = vec![u64::from_be_bytes(*hash.as_ref().first_chunk().unwrap())];
        let client = client().identity(set.identity(asker)).tls_danger_accept_invalid_certs(true);
        let url =
            set.daemon.replace("http:", "https:") + "/kynomesh.daemon.v1.Directory/FindOwners";
        let request = client.build().unwrap().post(url).header("content-type", "application/grpc");
        fetch(request.body(grpc_frame(&OwnerQuery { agent: "a".into(), ids }.encode_to_vec())))
            .await
    };
    let task = all[0].send(Binding::Rest, "hello", &Task::default(), true).await;
    until("the directory to have the task", async || {
        // Each use reports it anew, so it does not matter when the first plan for five came.
        all[0].get(Binding::Rest, &task.id).await;
        OwnerHints::decode(&ask("a", &task).await.body[5..]).unwrap().brokers != [0]
    })
    .await;
    assert_eq!(ask("b", &task).await.headers["grpc-status"], "7");
    for replica in &all {
        assert_eq!(replica.get(Binding::Rest, &task.id).await, task);
    }
}

#[tokio::test]
async fn with_a_shared_store_any_replica_stands_in_for_an_owner() {
    let mut group = Group::with(2, json!({}), &[("KYNOMESH_HOLD_SECONDS", "0")]).await;
    group.make_task(0, "INPUT_REQUIRED").await;
    group.brokers[0].process.signal(Signal::KILL);
    group.brokers[0].process.exit().await;
    assert_eq!(group.serve(group.send(1, json!({"taskId": "t"})), &json!({})).await, 1);
}

#[tokio::test]
async fn open_uploads_hold_room_only_for_their_bytes_and_with_no_room_a_call_is_refused() {
    let mut group = Group::of(2).await;
    group.make_task(0, "INPUT_REQUIRED").await;
    let head = "POST /rest/message:send HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n";
    let chunk = |bytes: usize| format!("{bytes:x}\r\n{}\r\n", " ".repeat(bytes));
    let mut uploads = Vec::new();
    for _ in 0..4 {
        uploads.push(group.brokers[1].connect(&format!("{head}{}", chunk(100_000))).await);
    }
    let follow_up = json!({"parts": [{"text": "x".repeat(300_000)}], "taskId": "t"});
    assert_eq!(group.serve(group.send(1, follow_up), &json!({})).await, 0);

    // Five of these are more than the broker holds.
    uploads.push(group.brokers[1].connect(head).await);
    let large = chunk(30 << 20);
    let refusals = uploads.iter_mut().map(|upload| {
        Box::pin(async {
            let (mut reader, mut writer) = upload.split();
            let _ = writer.write_all(large.as_bytes()).await;
            let _ = reader.peek(&mut [0]).await;
            read_head(upload).await
        })
    });
    let (refusal, ..) = futures::future::select_all(refusals).await;
    assert!(refusal.starts_with("HTTP/1.1 503 "), "{refusal}");
    assert!(
        group.brokers[1].errors("BUFFERS_FULL").await >= 1.0 && group.agents[1].was_not_called()
    );
}
