//! `kynomesh call` and the broker, with the habits of the agents and the clients that people have.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use http::{HeaderMap, Response};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::task::{JoinHandle, spawn_blocking};

use crate::support::*;

/// A broker in front of a scripted agent that streams on REST.
async fn streaming(flags: &[&str]) -> (Broker, Agent) {
    let broker = Broker::start(flags).await;
    let agent = Agent::start(&broker.agent_socket());
    let interface = json!({"url": "http://localhost/rest", "protocolBinding": "HTTP+JSON", "protocolVersion": "1.0"});
    let card = json!({"name": "a", "supportedInterfaces": [interface], "capabilities": {"streaming": true}});
    agent.serve(CARD, Response::builder(), card.to_string());
    until("its card", async || fetch(broker.get(CARD)).await.text().contains("streaming")).await;
    broker.probe("/readyz").await;
    (broker, agent)
}

fn call(url: &str) -> JoinHandle<(i32, String, String)> {
    let url = url.to_owned();
    spawn_blocking(move || output_of(&["call", &url, "hi"], ""))
}

async fn stream_of(agent: &mut Agent, events: &[Value]) -> Stream {
    let mut send = agent.next().await;
    send.body().await;
    let stream = send.stream();
    for event in events {
        stream.send(Binding::Rest.event(&event.to_string())).await;
    }
    stream
}

fn status(state: &str, text: &str) -> Value {
    let message = json!({"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": text}]});
    let status = json!({"state": format!("TASK_STATE_{state}"), "message": message});
    json!({"statusUpdate": {"taskId": "$(t)", "contextId": "c", "status": status}})
}

#[tokio::test]
async fn an_answer_in_chunks_and_then_whole_is_printed_once_and_a_busy_agent_is_polled_again() {
    let (broker, mut agent) = streaming(&[]).await;
    let calling = call(&broker.address);
    let artifact = |part: &Value| json!({"artifactId": "a", "parts": [part]});
    let update = |append, part| json!({"artifactUpdate": {"taskId": "$(t)", "append": append, "artifact": artifact(&part)}});
    let (thought, whole) =
        (json!({"text": "hm", "metadata": {"adk_thought": true}}), json!({"text": "42"}));
    let chunks = [
        update(false, thought),
        update(true, json!({"text": "4"})),
        update(true, json!({"text": "2"})),
    ];
    stream_of(
        &mut agent,
        &[&[status("WORKING", "")], &chunks[..], &[update(false, whole.clone())]].concat(),
    )
    .await
    .end()
    .await;
    for busy in [429, 503] {
        agent.next().await.answer(Response::builder().status(busy), "busy");
    }
    let task = json!({"id": "$(t)", "status": status("COMPLETED", "42")["statusUpdate"]["status"], "artifacts": [artifact(&whole)]});
    agent.next().await.answer(Response::builder(), task.to_string());
    let (code, out, said) = calling.await.unwrap();
    assert_eq!((code, &*out), (0, "42\n"), "{said}");
}

#[tokio::test]
async fn a_turn_ends_with_its_question_although_the_stream_stays_open() {
    let (broker, mut agent) = streaming(&["--translate"]).await;
    let (events, calling) =
        ([status("WORKING", ""), status("INPUT_REQUIRED", "Which?")], call(&broker.address));
    let _open = stream_of(&mut agent, &events).await;
    let (code, out, said) = soon("the call's end", calling).await.unwrap();
    assert!(
        code == 4 && out == "Which?\n" && said.contains(r#"--task "\$(t)""#),
        "{code} {out} {said}"
    );

    let message = json!({"kind": "message", "messageId": "1", "role": "user", "parts": [{"kind": "text", "text": "hi"}]});
    let send = json!({"jsonrpc": "2.0", "id": 1, "method": "message/stream", "params": {"message": message}});
    let of_0_3 = start(broker.post("/kynomesh/jsonrpc/").json(&send));
    let _open = stream_of(&mut agent, &events).await;
    let answer = of_0_3.answer().await;
    assert!(answer.is_ok() && answer.text().contains(r#""final":true"#), "{}", answer.text());
}

#[tokio::test]
async fn an_interrupted_call_and_a_failed_poll_say_how_to_follow_the_task() {
    let (broker, mut agent) = streaming(&[]).await;
    let hint = format!(r#"kynomesh tasks watch -- "http://{}/" "\$(t)""#, broker.address);
    let mut command = Process::start(&mut kynomesh(&[
        "call",
        &format!("http://me:secret@{}", broker.address),
        "hi",
    ]));
    let _open = stream_of(&mut agent, &[status("WORKING", "thinking")]).await;
    command.line_with("thinking").await;
    command.signal(Signal::INT);
    assert_eq!(command.exit().await.code(), Some(130));
    command.line_with(&hint).await;

    let calling = call(&broker.address);
    stream_of(&mut agent, &[status("WORKING", "")]).await.end().await;
    agent.next().await.answer(Response::builder().status(401), "");
    let (code, _, said) = calling.await.unwrap();
    assert!(code == 1 && said.contains(&hint), "{said}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cards_own_url_may_have_any_name() {
    let card = |name| axum::routing::get(axum::Json(json!({"name": name, "url": "/"})));
    let routes =
        axum::Router::new().route(CARD, card("other")).route("/agents/mine/card", card("mine"));
    let address = serve_routes(|_| routes.route("/rpc", axum::routing::get("{}"))).await;
    for (path, name) in [("/agents/mine/card", "mine"), ("/rpc", "other")] {
        let (_, out, _) = output_of(&["call", &format!("http://{address}{path}"), "--card"], "");
        assert!(out.contains(name), "{out}");
    }
}

#[tokio::test]
async fn the_sample_agent_takes_a_slash_after_its_url() {
    let set = Set::of(&[sample("a", &[], json!({}))]).await;
    let params = json!({"message": message("hi", &Task::default())});
    let send = json!({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params});
    let request =
        plain_client().post(format!("{}/a2a/jsonrpc/", set.entry)).header("a2a-version", "1.0");
    assert!(fetch(request.json(&send)).await.text().contains("TASK_STATE_COMPLETED"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_task_that_outlasts_its_oauth_token_is_followed_with_a_new_one() {
    let issued = Arc::new(AtomicUsize::new(0));
    let issue = async move |headers: HeaderMap, form: String| {
        assert_eq!(headers["authorization"], "Basic bWU6c2VjcmV0");
        assert_eq!(form, "grant_type=client_credentials&scope=a+b");
        let token = format!("t{}", issued.fetch_add(1, Relaxed));
        axum::Json(json!({"access_token": token, "token_type": "bearer"}))
    };
    let server = serve_routes(|_| axum::Router::new().route("/", axum::routing::post(issue))).await;
    let (broker, mut agent) = streaming(&[]).await;
    let (url, token_url) = (broker.address.clone(), format!("--oauth-token-url=http://{server}"));
    let calling = spawn_blocking(move || {
        let client = ["--oauth-client-id=me", "--oauth-client-secret=secret", "--oauth-scope=a b"];
        output_of(&[&["call", &url, "hi", &token_url], &client[..]].concat(), "")
    });
    stream_of(&mut agent, &[status("WORKING", "")]).await.end().await;
    let task = json!({"id": "$(t)", "status": status("COMPLETED", "42")["statusUpdate"]["status"]});
    for (token, code) in [("Bearer t0", 401), ("Bearer t1", 200)] {
        let poll = agent.next().await;
        assert_eq!(poll.request.headers()["authorization"], token);
        poll.answer(Response::builder().status(code), task.to_string());
    }
    let (code, out, said) = calling.await.unwrap();
    assert_eq!((code, &*out), (0, "42\n"), "{said}");
}

#[tokio::test(flavor = "multi_thread")]
async fn grpc_details_that_are_not_base64_upset_nothing() {
    let headers = [("grpc-status", "2"), ("grpc-status-details-bin", "!")];
    let card = (headers, axum::Json(json!({"name": "mine", "url": "/"})));
    let address = serve_routes(|_| axum::Router::new().route(CARD, axum::routing::get(card))).await;
    let (code, _, said) = output_of(&["call", &address, "--card", "--token-command=echo t"], "");
    assert_eq!(code, 0, "{said}");
}
