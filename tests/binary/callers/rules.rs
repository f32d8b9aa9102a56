//! Rules, open paths, and the limit on each caller's sends.

use http::{Method, Response};
use serde_json::json;

use crate::support::*;

const READERS: &str = r#"--rule={"keys":["bob"],"operations":["read"]}"#;

#[tokio::test]
async fn a_caller_who_may_only_read_cannot_pass_a_send_for_a_read() {
    let keys = Keys::new();
    let flags = [&keys.flag(), "--isolate-tasks=false", READERS, r#"--rule={"keys":["alice"]}"#];
    let (broker, mut agent) = brokered(&flags).await;
    let as_bob = |request: reqwest::RequestBuilder| fetch(request.bearer_auth(BOB));
    for binding in Binding::ALL {
        as_bob(broker.call(binding)).await.assert_fault(binding, 403, "PERMISSION_DENIED");
        broker.pass(&mut agent, broker.call(binding).bearer_auth(ALICE)).await;
    }
    let json = |body: &'static str| {
        broker.post("/rpc").header("content-type", "application/json").body(body)
    };
    let read = r#"{"jsonrpc":"2.0","id":1,"method":"GetTask","params":{"id":"t"}}"#;
    let overriding = json(read).bearer_auth(BOB).header("x-http-method-override", "DELETE");
    let (_call, exchange) = (start(overriding), agent.next().await);
    assert_eq!(exchange.request.headers().get("x-http-method-override"), None);
    for request in [
        json(r#"{"method":"SendMessage","method":"GetTask","params":{"id":"t"}}"#),
        json(r#"{"method":"GetTask","Method":"SendMessage","params":{"id":"t"}}"#),
        json(r#"[{"method":"GetTask"},{"method":"SendMessage"}]"#),
        json(r#"{"jsonrpc":"2.0","id":1,"method":"own/method"}"#),
        broker.post("/another-route"),
    ] {
        let answer = as_bob(request).await;
        assert!([400, 403].contains(&answer.status.as_u16()), "{}", answer.text());
    }
    assert!(agent.was_not_called());
    let denied = r#"broker_caller_requests_total{caller="key:bob",decision="denied"}"#;
    assert!(broker.metric(denied).await >= 4.0);
}

#[tokio::test]
async fn an_open_path_needs_no_credential_keeps_the_agents_own_and_opens_nothing_else() {
    let keys = Keys::new();
    let open = ["--open-path=/hooks/*", "--open-path=/rpc", "--open-path=/rest/*"];
    let (broker, mut agent) = brokered(&[&[&*keys.flag(), READERS], &open[..]].concat()).await;
    let hook = broker.post("/hooks/1?code=a").bearer_auth("own").header("x-original-url", "/rpc");
    let (_call, exchange) = (start(hook), agent.next().await);
    let headers = exchange.request.headers();
    assert_eq!(
        (headers["authorization"].as_bytes(), headers.get("x-original-url")),
        (&b"Bearer own"[..], None)
    );

    for target in
        ["/rpc", "/rest/tasks", "/hooks/../rpc", "/hooks/%2e%2e/x", "/hooks/..;/x", "/hooks"]
    {
        let method = if target == "/rpc" { Method::POST } else { Method::GET };
        let mut socket =
            broker.connect(&format!("{method} {target} HTTP/1.1\r\nhost: a\r\n\r\n")).await;
        assert!(read_head(&mut socket).await.starts_with("HTTP/1.1 401"), "{target}");
    }
    assert!(agent.was_not_called());
}

#[tokio::test]
async fn a_caller_at_its_rate_is_told_when_to_return_and_can_still_read() {
    let keys = Keys::new();
    let (broker, mut agent) =
        brokered(&[&keys.flag(), "--isolate-tasks=false", "--calls-per-minute=3"]).await;
    for binding in Binding::ALL {
        broker.pass(&mut agent, broker.call(binding).bearer_auth(ALICE)).await;
    }
    for binding in Binding::ALL {
        let refusal = fetch(broker.call(binding).bearer_auth(ALICE)).await;
        refusal.assert_fault(binding, 429, "CALLER_AT_LIMIT");
        let wait: u32 = refusal.headers["retry-after"].to_str().unwrap().parse().unwrap();
        assert!((2..=61).contains(&wait));
    }
    let padding = "x".repeat(300_000);
    let late_send = format!(r#"{{"method":"GetTask","a":"{padding}","method":"SendMessage"}}"#);
    for (body, key, status) in
        [(&*late_send, ALICE, 429), (r#"[{"method":"SendMessage"}]"#, BOB, 400)]
    {
        let request = broker.post("/rpc").header("content-type", "application/json");
        assert_eq!(fetch(request.body(body.to_owned()).bearer_auth(key)).await.status, status);
    }
    broker.pass(&mut agent, broker.jsonrpc("GetTask").bearer_auth(ALICE)).await;
    broker.pass(&mut agent, broker.jsonrpc("SendMessage").bearer_auth(BOB)).await;
}

#[tokio::test]
async fn three_replicas_hold_a_caller_to_one_rate() {
    let mut group = Group::with(3, json!({"perCaller": {"callsPerMinute": 4}}), &[]).await;
    for broker in [0, 1, 2, 0] {
        group.serve(group.send(broker, json!({})), &json!({"message": {}})).await;
    }
    for broker in 0..3 {
        let refusal = fetch(group.send(broker, json!({}))).await;
        assert_eq!(refusal.status, 429, "{}", refusal.text());
    }
}

#[tokio::test]
async fn a_go_client_gets_the_scopes_in_a_card_as_the_lists_that_it_reads() {
    let keys = Keys::new();
    let (broker, agent) = brokered(&[&keys.flag()]).await;
    agent.serve(CARD, Response::builder(), local_card().to_string());
    for (client, scopes) in [("Go-http-client/1.1", json!([])), ("Java-http-client/21", json!({}))]
    {
        let card = fetch(broker.get(CARD).header("user-agent", client)).await;
        assert_eq!(
            card.json()["securityRequirements"],
            json!([{"schemes": {"kynomeshApiKey": scopes}}])
        );
        assert_eq!(card.headers["vary"], "user-agent");
    }
}

#[tokio::test]
async fn a_webhook_that_comes_before_the_agent_is_up_is_told_to_try_again() {
    let keys = Keys::new();
    let broker = Broker::start(&[&keys.flag(), "--open-path=/hooks/*"]).await;
    for (path, status) in [("/hooks/a", 503), ("/other", 401)] {
        assert_eq!(fetch(broker.post(path).json(&json!({}))).await.status, status);
    }
}
