//! `deduplicate`: a send runs once, however often it is repeated.

use std::{collections::HashMap, env, time::Duration};

use futures::{StreamExt, future::join_all, stream};
use http::Response;
use reqwest::RequestBuilder;
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::sleep;

use crate::support::*;

const KEY: &str = "6f1c1e0a-5b1d-4c55-9d0e-7a1f0c2b9e11";

async fn deduplicating(keys: &str) -> (Broker, Agent, TempDir) {
    let journal = TempDir::new().unwrap();
    let directory = format!("--journal-dir={}/store", journal.path().display());
    let (broker, agent) = brokered(&[&directory, "--deduplicate", keys]).await;
    (broker, agent, journal)
}

fn send(broker: &Broker, key: &str, text: &str) -> RequestBuilder {
    let id = fastrand::u128(..).to_string();
    let message = json!({"messageId": id, "role": "ROLE_USER", "parts": [{"text": text}]});
    broker
        .post("/rest/message:send")
        .header("idempotency-key", key)
        .json(&json!({"message": message}))
}

async fn answer(mut exchange: Exchange, status: u16, body: Value) {
    exchange.body().await;
    exchange.answer(
        Response::builder().status(status).header("content-type", "application/json"),
        body.to_string(),
    );
}

fn saying(text: &str) -> Value {
    json!({"message": {"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": text}]}})
}

/// Fails unless the agent gets the request.
async fn runs(agent: &mut Agent, request: RequestBuilder, text: &str) {
    let call = start(request);
    answer(agent.next().await, 200, saying(text)).await;
    assert_eq!(call.answer().await.json(), saying(text));
}

#[tokio::test]
async fn a_retry_after_a_timeout_gets_the_first_answer_on_any_binding() {
    let (broker, mut agent, _journal) = deduplicating("idempotencyKey").await;
    let first = start(send(&broker, KEY, "book"));
    let at_agent = agent.next().await;
    drop(first);
    let retry = start(send(&broker, &format!("\"{KEY}\""), "book"));
    fetch(send(&broker, KEY, "book two")).await.assert_fault(Binding::Rest, 422, "KEY_REUSED");
    answer(at_agent, 200, saying("booked")).await;
    let retry = retry.answer().await;
    assert_eq!(retry.json(), saying("booked"));
    assert_eq!(retry.headers["idempotent-replayed"], "true");

    let message = json!({"kind": "message", "parts": [{"text": "book", "kind": "text"}], "role": "user", "messageId": "2"});
    let call = json!({"jsonrpc": "2.0", "id": 7, "method": "message/stream", "params": {"message": message}});
    let stream = fetch(broker.post("/rpc").header("idempotency-key", KEY).json(&call)).await;
    let event: Value = serde_json::from_str(stream.text().strip_prefix("data: ").unwrap()).unwrap();
    assert_eq!((&event["id"], &event["result"]["parts"][0]["text"]), (&json!(7), &json!("booked")));
    assert!(agent.was_not_called());
}

#[tokio::test]
async fn only_a_send_that_has_surely_not_run_frees_its_key() {
    let (broker, mut agent, _journal) = deduplicating("idempotencyKey").await;
    for status in [429, 401, 400, 500] {
        let call = start(send(&broker, KEY, "book"));
        answer(agent.next().await, status, json!({"error": {"code": status}})).await;
        assert_eq!(call.answer().await.status, status);
    }
    fetch(send(&broker, KEY, "book")).await.assert_fault(Binding::Rest, 409, "FIRST_SEND_LOST");

    let other = KEY.replace('1', "2");
    let call = start(send(&broker, &other, "book"));
    let mut at_agent = agent.next().await;
    at_agent.body().await;
    drop(at_agent);
    call.answer().await.assert_fault(Binding::Rest, 502, "AGENT_FAILED");
    let repeat = fetch(send(&broker, &other, "book")).await;
    assert_eq!(repeat.json()["error"]["details"][0]["metadata"]["mayHaveRun"], "true");
    assert!(agent.was_not_called());
}

#[tokio::test]
async fn no_caller_gets_the_answer_to_another() {
    let (broker, mut agent, _journal) = deduplicating("idempotencyKey").await;
    fetch(send(&broker, "1", "balance")).await.assert_fault(Binding::Rest, 400, "KEY_TOO_SHORT");
    let of = |key, user| {
        send(&broker, "1", "balance").header("x-api-key", key).header("x-forwarded-user", user)
    };
    runs(&mut agent, of("one", "ann"), "ann's").await;
    runs(&mut agent, of("two", "ann"), "another's").await;
    fetch(of("one", "bob")).await.assert_fault(Binding::Rest, 422, "KEY_REUSED");
    assert_eq!(fetch(of("one", "ann")).await.json(), saying("ann's"));
}

#[tokio::test]
async fn a_message_id_is_a_key_only_if_that_is_asked_for() {
    let message = json!({"message": {"messageId": KEY, "role": "ROLE_USER", "parts": []}});
    let (broker, mut agent, _journal) = deduplicating("idempotencyKey").await;
    for text in ["one", "two"] {
        runs(&mut agent, broker.post("/rest/message:send").json(&message), text).await;
    }
    let (broker, mut agent, _journal) = deduplicating("messageId").await;
    runs(&mut agent, broker.post("/rest/message:send").json(&message), "one").await;
    assert_eq!(fetch(broker.post("/rest/message:send").json(&message)).await.json(), saying("one"));
}

async fn set_of(replicas: u32, work_time: &str) -> Set {
    let mut agent =
        sample("a", &["--work-time", work_time], json!({"min": replicas, "max": replicas}));
    agent["terminationGracePeriodSeconds"] = json!(2);
    let spec = json!({"journal": {"deduplicate": ["idempotencyKey"]}});
    Set::of_manifest(&with_secret(&[agent], spec, json!({}))).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_repeated_stream_ends_with_the_first_ones_task_and_a_frozen_journal_lets_nothing_run() {
    let set = set_of(1, "300ms").await;
    let key = format!("Idempotency-Key: {KEY}");
    let call = |binding: &str| {
        let (code, out, said) =
            output_of(&["call", &set.entry, "hi", "--json", "-H", &key, binding], "");
        assert!(code == 0 && out.contains("TASK_STATE_COMPLETED"), "{out}{said}");
        serde_json::from_str::<Value>(out.lines().next().unwrap()).unwrap()["task"]["id"].take()
    };
    let ids = std::thread::scope(|scope| {
        ["--binding=jsonrpc", "--binding=rest", "--binding=grpc"]
            .map(|it| scope.spawn(move || call(it)))
            .map(|it| it.join().unwrap())
    });
    assert!(ids[0].is_string() && ids.iter().all(|it| *it == ids[0]), "{ids:?}");

    let entry = Replica::at(&set.entry);
    let send =
        || entry.rest("/message:send", Some(json!({"message": message("hi", &Task::default())})));
    let keyed = || send().header("idempotency-key", KEY.replace('1', "2"));
    kill_process(set.pids("journal")[0], Signal::STOP).unwrap();
    fetch(keyed()).await.assert_fault(Binding::Rest, 503, "JOURNAL_UNAVAILABLE");
    assert!(fetch(send()).await.is_ok());
    kill_process(set.pids("journal")[0], Signal::CONT).unwrap();
    until("the send to run", async || fetch(keyed()).await.is_ok()).await;
    assert_eq!(entry.list(Binding::Rest, 9, "").await.2, 3);
}

/// `SENDS=1000` gives the figures of the manual. Two callers use the same keys.
#[tokio::test(flavor = "multi_thread")]
async fn no_send_runs_twice_while_it_is_repeated_at_all_replicas_and_brokers_are_killed() {
    let sends: usize = env::var("SENDS").map_or(120, |it| it.parse().unwrap());
    let set = set_of(3, "100ms").await;
    let (replicas, client) = (set.replicas("a", 3).await, plain_client());
    let try_once = async |number: usize, at: usize| {
        let (caller, text) = (number % 2, format!("send {number}"));
        let request = client
            .post(format!("{}/a2a/rest/message:send", replicas[at % 3].url))
            .header("a2a-version", "1.0");
        let request = request.header("x-api-key", caller).header("idempotency-key", number / 2);
        let reply = request
            .json(&json!({"message": message(&text, &Task::default())}))
            .send()
            .await
            .ok()?;
        let reply: Value = reply.json().await.ok()?;
        if reply["task"].is_object() {
            assert_eq!(reply["task"]["artifacts"][0]["parts"][0]["text"], text);
            return Some(Some(reply["task"]["id"].clone()));
        }
        (reply["error"]["details"][0]["reason"] == "FIRST_SEND_LOST").then_some(None)
    };
    let send = async |number: usize| {
        if number % 40 == 20 {
            let brokers = set.pids(&format!("a-{} broker", number / 40 % 3 + 1));
            let _ = kill_process(brokers[brokers.len() - 1], Signal::KILL);
        }
        let until_told = async |mut at| loop {
            match try_once(number, at).await {
                Some(task) => return task,
                None => at += 1,
            }
            sleep(Duration::from_millis(50)).await;
        };
        let tasks: Vec<_> = soon("the answers", join_all((0..5).map(until_told)))
            .await
            .into_iter()
            .flatten()
            .collect();
        assert!(tasks.iter().all(|it| *it == tasks[0]), "{tasks:?}");
        !tasks.is_empty()
    };
    let answered: Vec<_> = stream::iter(0..sends).map(send).buffer_unordered(8).collect().await;
    let answered = answered.into_iter().filter(|it| *it).count();

    let mut runs = HashMap::<String, u32>::new();
    for number in 1..=3 {
        let line = set.runner.lines_with(&format!("[a-{number}] ")).remove(0);
        let listening: Value = serde_json::from_str(line.split_once("] ").unwrap().1).unwrap();
        let agent = Replica::at(&format!("http://{}", listening["http"].as_str().unwrap()));
        let mut token = json!("");
        loop {
            let mut page =
                agent.jsonrpc("ListTasks", json!({"pageSize": 100, "pageToken": token})).await;
            for task in page["tasks"].as_array().unwrap() {
                *runs.entry(task["history"][0]["parts"][0]["text"].to_string()).or_default() += 1;
            }
            token = page["nextPageToken"].take();
            if token == "" {
                break;
            }
        }
    }
    let kills = set.pids("").len() - 8;
    println!(
        "{sends} sends, {kills} brokers restarted: {} ran, {answered} were answered",
        runs.len()
    );
    assert!(runs.values().all(|it| *it == 1), "{runs:?}");
    assert!(kills > 0 && answered > sends / 2 && runs.len() >= answered);
}
