//! Each conversation has one replica, however its id came about.

use std::{collections::BTreeSet, time::Duration};

use aws_lc_rs::digest::{SHA256, digest};
use futures::future::join_all;
use http::Response;
use kynomesh_proto::daemon::{OwnerHints, OwnerQuery};
use prost::Message;
use rustix::process::Signal;
use serde_json::json;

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
    let mut agent =
        sample("a", &["--name=$(PORT)", "--work-time=50ms"], json!({"min": 3, "max": 3}));
    // So the three that get the calls stay, also once they retire.
    agent["conversations"] = json!({"holdIdle": "Always"});
    let set = Set::of(&[agent]).await;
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
async fn a_call_is_refused_while_its_owner_cannot_be_reached() {
    let mut group = Group::of(2).await;
    group.make_task(0, "INPUT_REQUIRED").await;
    let owner = group.serve(group.brokers[1].get("/rest/tasks/t"), &task("INPUT_REQUIRED")).await;
    assert_eq!(owner, 0);
    assert_eq!(group.serve(group.send(1, json!({"contextId": "c"})), &json!({})).await, 0);
    group.brokers[0].process.signal(Signal::KILL);
    group.brokers[0].process.exit().await;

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
        fetch(request.body(grpc_frame(
            &OwnerQuery { agent: "a".into(), ids, ..OwnerQuery::default() }.encode_to_vec(),
        )))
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
async fn while_a_broker_is_frozen_new_contexts_are_served_and_its_own_are_refused() {
    let mut group = Group::of(3).await;
    group.make_task(0, "COMPLETED").await;
    // The next report tells the daemon of its context.
    let metrics = format!("{}/metrics", group.daemon_url);
    let reports = async || {
        sum_of(fetch(plain_client().get(&metrics)).await.text(), "autoscaler_samples_total")
    };
    let before = reports().await;
    until("two reports of each", async || reports().await >= before + 9.0).await;
    group.brokers[0].process.signal(Signal::STOP);

    let new = start(group.send(1, json!({"contextId": "new"})));
    let known = fetch(group.send(2, json!({"contextId": "c"}))).await;
    known.assert_fault(Binding::Rest, 503, "OWNER_UNREACHABLE");
    answer(group.agents[1].next().await, &json!({})).await;
    assert!(new.answer().await.is_ok());
}

#[tokio::test]
async fn a_replica_that_drains_begins_no_conversation_while_its_sibling_restarts() {
    let mut group = Group::with(2, json!({}), &[("KYNOMESH_GRACE_SECONDS", "1000")]).await;
    // This task keeps the drain open.
    let head = Response::builder().header("content-type", "application/json");
    group.agents[0].serve("/rest/tasks/t?historyLength=0", head, task("WORKING").to_string());
    group.make_task(0, "WORKING").await;
    let socket = group.brokers[1].agent_socket();
    drop(group.agents.pop());
    until("its sibling to be unready", async || {
        group.brokers[1].probe("/readyz").await != 200
            && group.metric("broker_ready_siblings").await[0] == 0.0
    })
    .await;

    group.brokers[0].process.signal(Signal::TERM);
    group.brokers[0].process.line_with("draining").await;

    let sends = || [json!({}), json!({"contextId": "new"})].map(|it| group.send(0, it));
    for refused in join_all(sends().map(fetch)).await {
        refused.assert_fault(Binding::Rest, 503, "DRAIN_DEADLINE");
        assert_eq!(refused.json()["error"]["details"][0]["metadata"]["mayHaveRun"], "false");
    }
    let mut restarted = Agent::start(&socket);
    until("its sibling", async || group.metric("broker_ready_siblings").await[0] == 1.0).await;
    for send in sends() {
        let call = start(send);
        answer(restarted.next().await, &json!({})).await;
        assert!(call.answer().await.is_ok());
    }
}

#[tokio::test]
async fn in_a_large_set_a_context_that_an_agent_makes_is_found_at_once_though_callers_choose_others()
 {
    let mut group = Group::of(5).await;
    let mut contexts = (0..).map(|number| json!({"contextId": format!("mine-{number}")}));
    // A frozen sibling holds up a new context only if it is asked.
    loop {
        group.brokers[4].process.signal(Signal::STOP);
        let call = start(group.send(0, contexts.next().unwrap()));
        let unasked = tokio::time::timeout(Duration::from_secs(1), group.agents[0].next()).await;
        group.brokers[4].process.signal(Signal::CONT);
        let is_promised = unasked.is_ok();
        match unasked {
            Ok(exchange) => answer(exchange, &json!({})).await,
            Err(_) => answer(group.agents[0].next().await, &json!({})).await,
        }
        assert!(call.answer().await.is_ok() && contexts.next().unwrap()["contextId"] != "mine-99");
        if is_promised {
            break;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    group.make_task(4, "COMPLETED").await;
    assert_eq!(group.serve(group.send(1, json!({"contextId": "c"})), &json!({})).await, 4);
    group.daemon.signal(Signal::KILL);
    assert_eq!(group.serve(group.send(2, json!({"contextId": "mine-0"})), &json!({})).await, 0);
    assert_eq!(group.serve(group.send(3, json!({"contextId": "new"})), &json!({})).await, 3);
}
