//! What private tasks do beyond the table in `every_operation.rs`.

use std::fs;

use http::{Method, Response};
use reqwest::RequestBuilder;
use rustix::process::Signal;
use serde_json::{Value, json};
use tonic::Code;

use crate::support::*;

async fn make_task(broker: &Broker, agent: &mut Agent, key: &str, id: &str) {
    let send =
        start(broker.post("/rest/message:send").bearer_auth(key).json(&json!({"message": {}})));
    answer(agent.next().await, &json!({"task": {"id": id, "contextId": format!("of-{id}")}})).await;
    assert!(send.answer().await.is_ok());
}

/// Alice has the task "a", and Bob has "b".
async fn with_two_tasks(flags: &[&str]) -> (Broker, Agent) {
    let (broker, mut agent) = brokered(flags).await;
    make_task(&broker, &mut agent, ALICE, "a").await;
    make_task(&broker, &mut agent, BOB, "b").await;
    (broker, agent)
}

#[tokio::test]
async fn no_way_of_writing_a_request_gets_round_it() {
    let keys = Keys::new();
    let (broker, mut agent) = with_two_tasks(&[&keys.flag()]).await;
    let get = |params: &str| format!(r#"{{"id":1,"method":"GetTask","params":{params}}}"#);
    let rpc =
        |body: Vec<u8>| broker.post("/rpc").header("content-type", "application/json").body(body);
    let padded = format!(r#"{{"message":{{"parts":["{}"],"task_id":"a"}}}}"#, "x".repeat(200_000));
    let attempts: [(RequestBuilder, &str); 9] = [
        (rpc(get(r#"{"id":"a","id":"b"}"#).into()), "AMBIGUOUS_REQUEST"),
        (rpc(get(r#"{"\u0069d":"\u0061"}"#).into()), "TASK_NOT_FOUND"),
        (rpc(format!("[{}]", get(r#"{"id":"a"}"#)).into()), "AMBIGUOUS_REQUEST"),
        (
            rpc(pack("gzip", get(r#"{"id":"a"}"#))).header("content-encoding", "gzip"),
            "TASK_NOT_FOUND",
        ),
        (rpc(get(r#"{"id":"b"}"#).into()).header("content-encoding", "br"), "AMBIGUOUS_REQUEST"),
        (broker.post("/rest/tasks/b:cancel").json(&json!({"id": "a"})), "AMBIGUOUS_REQUEST"),
        (broker.post("/rest/message:send").body(padded), "TASK_NOT_FOUND"),
        (broker.get("/rest/tasks?pageToken=YQ"), "BAD_PAGE_TOKEN"),
        (broker.get("/threads/a"), "NOT_A2A"),
    ];
    for (number, (request, reason)) in attempts.into_iter().enumerate() {
        tokio::select! {
            refusal = fetch(request.bearer_auth(BOB)) => assert!(refusal.text().contains(reason), "{number}: {}", refusal.text()),
            _ = agent.next() => panic!("attempt {number} has reached the agent"),
        }
    }
    // A compressed request that is allowed arrives as the very bytes that were checked.
    let own = get(r#"{"id":"b"}"#);
    let _call = start(rpc(pack("gzip", &own)).header("content-encoding", "gzip").bearer_auth(BOB));
    let mut exchange = agent.next().await;
    assert_eq!(exchange.request.headers().get("content-encoding"), None);
    assert_eq!(exchange.body().await, own);
}

#[tokio::test]
async fn only_a_user_who_writes_so_gets_shared_tasks() {
    let keys = Keys::new();
    let (broker, mut agent) = with_two_tasks(&[&keys.flag(), "--isolate-tasks=false"]).await;
    for path in ["/rest/tasks/a", "/threads/a"] {
        broker.pass(&mut agent, broker.get(path).bearer_auth(BOB)).await;
    }
}

#[tokio::test]
async fn passthrough_that_is_turned_on_opens_no_a2a_route() {
    let keys = Keys::new();
    let (broker, mut agent) = with_two_tasks(&[&keys.flag(), "--passthrough"]).await;
    broker.pass(&mut agent, broker.get("/page").bearer_auth(BOB)).await;
    for (path, status) in
        [("/rest/tasks/a", 404), ("/x/../rest/tasks/a", 400), ("/rest%2Ftasks/a", 400)]
    {
        let request = format!("GET {path} HTTP/1.1\r\nhost: a\r\nx-api-key: {BOB}\r\n\r\n");
        let mut socket = broker.connect(&request).await;
        tokio::select! {
            head = read_head(&mut socket) => assert!(head.contains(&format!(" {status} ")), "{path}: {head}"),
            _ = agent.next() => panic!("{path} has reached the agent"),
        }
    }
}

#[tokio::test]
async fn a_list_that_cannot_be_filtered_is_withheld() {
    let keys = Keys::new();
    let (broker, mut agent) = with_two_tasks(&[&keys.flag()]).await;
    for (status, page, reason) in [
        (200, json!([{"id": "a"}]), "LIST_UNREADABLE"),
        (200, json!({"tasks": [], "totalSize": 50_001}), "LIST_TOO_LARGE"),
        (400, json!({"error": {"details": [{"reason": "THE_AGENTS"}]}}), "THE_AGENTS"),
    ] {
        let list = start(broker.get("/rest/tasks").bearer_auth(BOB));
        agent.next().await.answer(Response::builder().status(status), page.to_string());
        assert_eq!(list.answer().await.json()["error"]["details"][0]["reason"], reason);
    }
}

#[tokio::test]
async fn owners_outlast_a_kill_of_the_broker() {
    let (keys, state) = (Keys::new(), tempfile::tempdir().unwrap());
    let file = state.path().join("owners");
    let flags = [&*keys.flag(), &format!("--owners-file={}", file.display())];
    let (mut broker, _agent) = with_two_tasks(&flags).await;
    // Each of the four ids has one record when it is given, and one when its task runs on.
    until("eight records", async || fs::read(&file).unwrap().len() >= 32 + 8 * 16).await;
    broker.process.signal(Signal::KILL);
    broker.process.exit().await;
    assert_knows_two_tasks(&flags).await;
}

#[tokio::test]
async fn an_owners_file_of_version_1_opens_whole() {
    let (keys, file) = (Keys::new(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, include_bytes!("../../compatibility/samples/task-owners-1.bin")).unwrap();
    let flag = format!("--owners-file={}", file.path().display());
    assert_knows_two_tasks(&[&keys.flag(), &flag]).await;
}

async fn assert_knows_two_tasks(flags: &[&str]) {
    let (broker, mut agent) = brokered(flags).await;
    for (key, own, others) in [(ALICE, "a", "b"), (BOB, "b", "a")] {
        broker.pass(&mut agent, broker.get(&format!("/rest/tasks/{own}")).bearer_auth(key)).await;
        let hidden = fetch(broker.get(&format!("/rest/tasks/{others}")).bearer_auth(key)).await;
        hidden.assert_fault(Binding::Rest, 404, "TASK_NOT_FOUND");
        let send = json!({"message": {"contextId": format!("of-{others}")}});
        let refused = fetch(broker.post("/rest/message:send").bearer_auth(key).json(&send)).await;
        refused.assert_fault(Binding::Rest, 400, "CONTEXT_UNAVAILABLE");
    }
}

#[tokio::test]
async fn a_message_may_refer_to_its_callers_task_on_another_replica() {
    let keys = Keys::new();
    let mut group = Group::with(2, json!({}), &keys.variable()).await;
    let send =
        |group: &Group, broker, key, message: Value| group.send(broker, message).bearer_auth(key);
    let done = json!({"task": task("COMPLETED")});
    assert_eq!(group.serve(send(&group, 0, ALICE, json!({})), &done).await, 0);
    for key in [ALICE, BOB] {
        let replica =
            group.serve(send(&group, 1, key, json!({"contextId": key})), &json!({})).await;
        assert_eq!(replica, 1);
    }
    let referring = |group: &Group, key| {
        send(group, 1, key, json!({"contextId": key, "referenceTaskIds": ["t"]}))
    };
    fetch(referring(&group, BOB)).await.assert_fault(Binding::Rest, 404, "TASK_NOT_FOUND");
    let call = start(referring(&group, ALICE));
    answer(group.agents[0].next().await, &task("COMPLETED")).await;
    answer(group.agents[1].next().await, &json!({})).await;
    assert!(call.answer().await.is_ok());
}

#[tokio::test]
async fn of_two_callers_who_name_one_new_context_at_once_only_one_gets_it() {
    let keys = Keys::new();
    let mut group = Group::with(2, json!({}), &keys.variable()).await;
    let sends = [(0, ALICE), (1, BOB)]
        .map(|(broker, key)| group.send(broker, json!({"contextId": "c"})).bearer_auth(key));
    let answering = sends.map(|send| Box::pin(fetch(send)));
    let ((refusal, ..), _admitted) =
        tokio::join!(futures::future::select_all(answering), group.next());
    refusal.assert_fault(Binding::Rest, 400, "CONTEXT_UNAVAILABLE");
    assert!(group.agents.iter().all(Agent::was_not_called));
}

#[tokio::test]
async fn a_call_cannot_pass_for_a_preflight() {
    let keys = Keys::new();
    let (broker, mut agent) = with_two_tasks(&[&keys.flag()]).await;
    // Some gRPC servers take no notice of the method.
    let (client, get_task) = broker.grpc("/lf.a2a.v1.A2AService/GetTask").build_split();
    let mut get_task = get_task.unwrap();
    *get_task.method_mut() = Method::OPTIONS;
    let get_task = RequestBuilder::from_parts(client, get_task).body(grpc_frame(b"\x12\x01a"));
    let cancel = broker.request(Method::OPTIONS, "/rest/tasks/a:cancel").json(&json!({}));
    let refusals =
        async { tokio::join!(fetch(get_task.bearer_auth(BOB)), fetch(cancel.bearer_auth(BOB))) };
    tokio::select! {
        (on_grpc, on_rest) = refusals => {
            assert_eq!(on_grpc.headers["grpc-status"], (Code::NotFound as u8).to_string());
            on_rest.assert_fault(Binding::Rest, 404, "TASK_NOT_FOUND");
        }
        _ = agent.next() => panic!("it has reached the agent"),
    }

    // An agent that takes a real preflight for a GET shows nothing by that.
    let preflight = broker.request(Method::OPTIONS, "/rest/tasks");
    let preflight = start(preflight.header("access-control-request-method", "GET"));
    let head = Response::builder().header("access-control-allow-origin", "*");
    agent.next().await.answer(head, r#"{"tasks":[{"id":"a"}]}"#);
    let answer = preflight.answer().await;
    assert_eq!(answer.text(), "");
    assert_eq!(answer.headers["access-control-allow-origin"], "*");
}

#[tokio::test]
async fn no_other_replica_gives_away_a_context_for_a_task_or_for_another_spelling() {
    const CONTEXT: &str = "6f9619ff-8b86-4011-b42d-00c04fc964ff";
    let keys = Keys::new();
    let mut group = Group::with(2, json!({}), &keys.variable()).await;
    for (broker, key, context) in [(0, ALICE, CONTEXT), (1, BOB, "bobs")] {
        let send = group.send(broker, json!({"contextId": context})).bearer_auth(key);
        let reply = json!({"task": {"id": key, "contextId": context, "status": {"state": "TASK_STATE_COMPLETED"}}});
        assert_eq!(group.serve(send, &reply).await, broker);
    }
    for message in [
        json!({"contextId": CONTEXT, "taskId": BOB}),
        json!({"contextId": CONTEXT.to_uppercase()}),
        json!({"contextId": CONTEXT.replace('-', "")}),
        json!({"contextId": format!("urn:uuid:{CONTEXT}")}),
    ] {
        tokio::select! {
            refusal = fetch(group.send(1, message.clone()).bearer_auth(BOB)) => refusal.assert_fault(Binding::Rest, 400, "CONTEXT_UNAVAILABLE"),
            _ = group.next() => panic!("{message} has reached an agent"),
        }
    }
    let own = group.send(0, json!({"contextId": "bobs", "taskId": BOB})).bearer_auth(BOB);
    assert_eq!(group.serve(own, &json!({})).await, 1);
}

#[tokio::test]
async fn conversations_go_on_through_the_rollout_that_makes_tasks_private() {
    let keys = Keys::new();
    let shared = [keys.variable()[0], ("KYNOMESH_ISOLATE_TASKS", "false")];
    let mut group = Group::with_each(json!({}), &[&shared, &keys.variable()]).await;
    for (owner, context) in [(0, "Chat-1"), (1, "Chat-2")] {
        for broker in [owner, 1 - owner] {
            let send = group.send(broker, json!({"contextId": context})).bearer_auth(ALICE);
            assert_eq!(group.serve(send, &json!({})).await, owner, "{context} through {broker}");
        }
    }
}
