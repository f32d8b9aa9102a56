//! `kynomesh call`. `tests/interop` has it talk to the Python SDK's agents too.

use std::fs;

use axum::{
    Json, Router,
    routing::{get, post},
};
use http::HeaderMap;
use serde_json::{Value, json};

use crate::support::*;

fn call(args: &[&str], input: &str) -> (i32, String, String) {
    output_of(&[&["call"], args].concat(), input)
}

#[tokio::test]
async fn it_holds_a_conversation_on_each_binding_and_its_code_tells_the_end() {
    let failing = [sample("a", &["--failure-percentage=100"], json!({}))];
    let working = [sample("a", &[], json!({}))];
    let (set, failing) = tokio::join!(Set::of(&working), Set::of(&failing));
    for binding in ["--binding=jsonrpc", "--binding=rest", "--binding=grpc"] {
        let chat = call(&[&set.entry, binding, "--api-key=k"], "one\nask\r\n\ntwo é\n");
        assert_eq!(chat, (0, "one\nWhat shall I echo?\ntwo é\n".into(), String::new()));

        let (code, _, hint) = call(&[&set.entry, "ask", binding], "");
        let task = hint.split('"').nth(1).unwrap();
        assert_eq!(code, 4);
        assert_eq!(call(&[&set.entry, "so", binding, "--task", task], "").1, "so\n");
        let (code, _, said) = call(&[&set.entry, "again", binding, "--task", task], "");
        assert!(code == 1 && said.starts_with("error: the agent answered"), "{said}");

        let (code, out, said) = call(&[&failing.entry, "hello", binding], "");
        assert!(code == 3 && out.is_empty() && said.contains("--failure-percentage"), "{said}");
    }
    let lines = call(&[&set.entry, "hello", "--json", "--context=mine"], "").1;
    let last: Value = serde_json::from_str(lines.lines().last().unwrap()).unwrap();
    assert_eq!(last["statusUpdate"]["contextId"], "mine");
    let card: Value = serde_json::from_str(&call(&[&set.entry, "--card"], "").1).unwrap();
    assert_eq!(card["name"], "a");
}

/// An agent with no streaming and a tenant, which wants a key, and answers a send before its task ends.
#[tokio::test(flavor = "multi_thread")]
async fn it_follows_the_card_and_asks_again_for_a_task_that_runs_on() {
    let interface = json!({"url": "/rest", "protocolBinding": "HTTP+JSON", "protocolVersion": "1.0", "tenant": "t"});
    let in_snake_case = json!({"url": "/rest", "protocol_binding": "HTTP+JSON", "tenant": "t"});
    let task = |state: &str, text: &str| json!({"id": "1", "status": {"state": state}, "artifacts": [{"artifactId": "a", "parts": [{"text": text}]}]});
    let send = async move |headers: HeaderMap, Json(body): Json<Value>| {
        let file = json!({"raw": "AP8=", "filename": "a.png", "mediaType": "image/png"});
        assert_eq!(body["message"]["parts"][1], file);
        assert_eq!(headers["x-key"], "a: b");
        Json(json!({"task": task("TASK_STATE_WORKING", "half")}))
    };
    let routes = Router::new()
        .route("/.well-known/agent.json", get(Json(json!({"supportedInterfaces": [interface]}))))
        .route("/snake.json", get(Json(json!({"supported_interfaces": [in_snake_case]}))))
        .route("/rest/t/message:send", post(send))
        .route("/rest/t/tasks/1", get(Json(task("TASK_STATE_COMPLETED", "half and half"))));
    let address = serve_routes(|_| routes).await;

    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("a.png");
    fs::write(&file, [0, 255]).unwrap();
    for url in [&address, &format!("{address}/snake.json")] {
        let answer =
            call(&[url, "look", "-H", "X-Key: a: b", "--file", file.to_str().unwrap()], "");
        assert_eq!(answer, (0, "half and half\n".into(), String::new()));
    }
    let (code, _, said) = call(&[&address, "look", "--binding=grpc"], "");
    assert!(code == 1 && said.contains("it lists [\"HTTP+JSON\"]"), "{said}");
}

#[tokio::test(flavor = "multi_thread")]
async fn it_skips_the_pings_in_a_stream_and_fails_at_an_event_that_is_an_error() {
    let events = "\u{feff}data: {\"parts\": [{\"text\": \"hi\"}]}\r\n\r\n: ping\n\n\
        event: ping\ndata: {}\n\nevent: error\ndata: {\"message\": \"no more\"}\n\n";
    let routes = Router::new()
        .route("/card.json", get(Json(json!({"url": "/", "capabilities": {"streaming": true}}))))
        .route("/", post(([("content-type", "text/event-stream")], events)));
    let card = format!("{}/card.json", serve_routes(|_| routes).await);
    let expected = (1, "hi\n".into(), "error: the agent answered: no more\n".into());
    assert_eq!(call(&[&card, "hello"], ""), expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_whole_number_of_any_size_keeps_its_digits() {
    let reply =
        r#"{"result": {"parts": [{"data": {"n": [123456789012345678901234567890, 1e30, 7]}}]}}"#;
    let routes = Router::new()
        .route("/card.json", get(Json(json!({"url": "/"}))))
        .route("/", post(([("content-type", "application/json")], reply)));
    let card = format!("{}/card.json", serve_routes(|_| routes).await);
    let printed: Value = serde_json::from_str(&call(&[&card, "hello", "--json"], "").1).unwrap();
    let numbers = json!(["123456789012345678901234567890", 1e30, 7]);
    assert_eq!(printed["parts"][0]["data"]["n"], numbers);
}

/// Each step is one request at the agent, through a broker.
#[tokio::test(flavor = "multi_thread")]
async fn it_retries_what_has_not_run_and_picks_up_a_broken_stream_with_no_text_lost_or_doubled() {
    let (broker, mut agent) = brokered(&["--max-in-flight=1"]).await;
    let mut card = local_card();
    card["capabilities"] = json!({"streaming": true});
    card["supportedInterfaces"][1]["protocolVersion"] = json!("1.0");
    agent.serve(CARD, http::Response::builder(), card.to_string());
    let (_reply, other) = broker.open(&mut agent, Binding::Rest).await;
    let url = broker.address.clone();
    let calling = tokio::task::spawn_blocking(move || call(&[&url, "hi", "--binding=rest"], ""));
    until("a refusal", async || broker.errors("OVERLOADED").await > 0.0).await;
    other.end().await;

    let task = |state: &str, text: &str| {
        let artifacts = json!([{"artifactId": "a", "parts": [{"text": text}]}]);
        json!({"id": "1", "status": {"state": format!("TASK_STATE_{state}")}, "artifacts": artifacts})
    };
    let mut send = agent.next().await;
    let body: Value = serde_json::from_slice(&send.body().await).unwrap();
    assert_eq!(
        send.request.headers()["idempotency-key"],
        body["message"]["messageId"].as_str().unwrap()
    );
    let events = async || broker.metric("broker_stream_messages_total").await;
    let (before, stream) = (events().await, send.stream());
    stream
        .send(Binding::Rest.event(&json!({"task": task("WORKING", "one two")}).to_string()))
        .await;
    // An abort drops what has yet to be written.
    until("the event to pass", async || events().await > before).await;
    stream.send("data: {").await;
    stream.send("\"artifactUp").await;
    stream.abort().await;
    for (state, text) in
        [("WORKING", "one"), ("WORKING", "one two three"), ("COMPLETED", "one two three four")]
    {
        let poll = agent.next().await;
        assert_eq!(poll.request.uri(), "/rest/tasks/1");
        poll.answer(
            http::Response::builder().header("content-type", "application/json"),
            task(state, text).to_string(),
        );
    }
    let (code, out, said) = calling.await.unwrap();
    assert_eq!((code, &*out), (0, "one two three four\n"), "{said}");
}
