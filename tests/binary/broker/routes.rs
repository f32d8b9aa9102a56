//! The routes of agents that differ from ours are found, or a warning says why not.

use http::{Method, Response};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_card_at_the_old_path_or_behind_a_redirect_gives_the_routes() {
    let moved = || Response::builder().status(308).header("location", "http://localhost:9/my-card");
    for (usual, path) in [(Response::builder().status(404), OLD_CARD), (moved(), "/my-card")] {
        let broker = Broker::start(&[]).await;
        let mut agent = Agent::start(&broker.agent_socket());
        agent.serve(CARD, usual, "");
        agent.serve(path, Response::builder(), local_card().to_string());
        assert_eq!(broker.probe("/readyz").await, 200);

        broker.pass(&mut agent, broker.call(Binding::JsonRpc)).await;
        assert_eq!(broker.counted(Binding::JsonRpc).await, 1.0);
        let public = card(&format!("http://{}", broker.address), &broker.address);
        for path in [path, CARD] {
            assert_eq!(fetch(broker.get(path)).await.json(), public, "{path}");
        }
    }
}

#[tokio::test]
async fn a_card_that_needs_a_token_gives_a_warning_and_then_the_routes_when_a_caller_fetches_it() {
    let broker = Broker::start(&[]).await;
    let mut agent = Agent::start(&broker.agent_socket());
    agent.serve(CARD, Response::builder().status(401), "");
    assert_eq!(broker.probe("/readyz").await, 200);
    assert!(broker.process.line_with("needs credentials").await.contains("--a2a-path"));

    let with_token = format!("{CARD}?token=1");
    agent.serve(&with_token, Response::builder(), local_card().to_string());
    assert!(fetch(broker.get(&with_token)).await.is_ok());
    assert_eq!(broker.probe("/readyz").await, 200);
    broker.pass(&mut agent, broker.call(Binding::JsonRpc)).await;
    assert_eq!(broker.counted(Binding::JsonRpc).await, 1.0);
}

#[tokio::test]
async fn odd_spellings_of_a_binding_and_of_its_url_are_understood() {
    let (broker, mut agent) = brokered(&[]).await;
    for (index, (binding, url, path)) in [
        ("JSON_RPC", "http://localhost/a", "/a"),
        ("json-rpc", "HTTP://localhost/b/", "/b"),
        ("HTTP", "localhost:9999/c", "/c"),
        ("JSONRPC", "/d", "/d"),
    ]
    .into_iter()
    .enumerate()
    {
        let card = json!({"url": url, "preferredTransport": binding});
        agent.serve(CARD, Response::builder(), card.to_string());
        assert_eq!(broker.probe("/readyz").await, 200);
        broker.pass(&mut agent, broker.post(path)).await;
        assert_eq!(broker.counted(Binding::JsonRpc).await, 1.0 + index as f64, "{card}");
    }
}

#[tokio::test]
async fn a2a_calls_at_a_path_that_the_card_omits_get_one_warning_with_that_path() {
    let (broker, mut agent) = brokered(&[]).await;
    let jsonrpc = |method| json!({"jsonrpc": "2.0", "id": 1, "method": method});
    for (path, body) in [
        ("/", jsonrpc("message/send")),
        ("/", jsonrpc("GetTask")),
        ("/tasks/send", json!({})),
        ("/mcp", jsonrpc("tools/list")),
        ("/rpc", jsonrpc("message/send")),
    ] {
        broker.pass(&mut agent, broker.post(path).json(&body)).await;
    }
    agent.serve("/typo", Response::builder().status(401), "");
    fetch(broker.post("/typo").json(&jsonrpc("message/send"))).await;

    let warnings = broker.stop_and_find("passed uncounted").await;
    let path =
        |line: &String| serde_json::from_str::<serde_json::Value>(line).unwrap()["path"].take();
    assert_eq!(Vec::from_iter(warnings.iter().map(path)), ["/", "/tasks/send"]);
}

#[tokio::test]
async fn a_card_below_the_public_prefix_works_whether_or_not_the_agent_serves_that_prefix() {
    for (served, absent) in [("/team/rpc", "/rpc"), ("/rpc", "/team/rpc")] {
        let broker = Broker::start(&["--public-base-url=http://pub.test/team"]).await;
        let agent = Agent::start(&broker.agent_socket());
        let public = card("http://pub.test/team", "pub.test:80");
        agent.serve(CARD, Response::builder(), public.to_string());
        agent.serve(served, Response::builder(), "served");
        agent.serve(absent, Response::builder().status(404), "");
        assert_eq!(broker.probe("/readyz").await, 200);

        // One gateway strips the prefix, and another does not.
        for prefix in ["/team", ""] {
            assert_eq!(fetch(broker.get(&format!("{prefix}{CARD}"))).await.json(), public);
            assert_eq!(fetch(broker.post(&format!("{prefix}/rpc"))).await.text(), "served");
        }
        assert_eq!(broker.counted(Binding::JsonRpc).await, 2.0);
    }
}

#[tokio::test]
async fn without_passthrough_a_path_that_only_resembles_a_route_is_refused() {
    let (broker, agent) = brokered(&["--no-passthrough"]).await;
    for line in [
        "POST /admin/x/../../rpc",
        "POST /admin/x/%2e%2e/%2E%2E/rpc",
        "POST /admin%2Fx/rest/message:send",
        "GET /admin/x/.well-known/agent.json",
        "OPTIONS /admin",
    ] {
        let mut socket = broker.connect(&format!("{line} HTTP/1.1\r\nhost: a\r\n\r\n")).await;
        assert!(read_head(&mut socket).await.starts_with("HTTP/1.1 404 "), "{line}");
    }
    assert!(agent.was_not_called());
}

#[tokio::test]
async fn without_passthrough_a_call_that_comes_before_the_card_is_told_to_retry() {
    let broker = Broker::start(&["--no-passthrough"]).await;
    let agent = Agent::start(&broker.agent_socket());
    agent.serve(CARD, Response::builder().status(500), "");
    let refused = fetch(broker.call(Binding::JsonRpc)).await;
    refused.assert_fault(Binding::JsonRpc, 503, "AGENT_UNREACHABLE");
}

#[tokio::test]
async fn a_tenant_with_an_encoded_slash_is_capped() {
    let (broker, mut agent) = brokered(&["--max-in-flight=1"]).await;
    let _call = broker.open(&mut agent, Binding::Rest).await;
    assert_eq!(fetch(broker.post("/rest/a%2Fb/message:send")).await.status, 429);
}

#[tokio::test]
async fn without_passthrough_a_preflight_for_an_a2a_route_reaches_the_agent() {
    let (broker, mut agent) = brokered(&["--no-passthrough"]).await;
    for path in ["/rpc", "/rest/message:send", "/rest/tasks/t"] {
        let call = start(broker.request(Method::OPTIONS, path));
        agent.next().await.answer(Response::builder().status(204), "");
        assert_eq!(call.answer().await.status, 204, "{path}");
    }
}

#[tokio::test]
async fn a_page_in_place_of_the_card_does_not_lift_the_cap() {
    let (broker, mut agent) = brokered(&[]).await;
    agent.serve(CARD, Response::builder(), "<p>Starting up</p>");
    assert_eq!(broker.probe("/readyz").await, 200);
    broker.pass(&mut agent, broker.call(Binding::JsonRpc)).await;
    assert_eq!(broker.counted(Binding::JsonRpc).await, 1.0);
}

#[tokio::test]
async fn the_prefix_is_found_for_a_private_card_and_a_handler_that_chokes_on_the_probe() {
    let broker = Broker::start(&["--public-base-url=http://pub.test/team"]).await;
    let mut agent = Agent::start(&broker.agent_socket());
    for path in [CARD, OLD_CARD] {
        agent.serve(&format!("/team{path}"), Response::builder().status(404), "");
    }
    agent.serve(CARD, Response::builder().status(401), "");
    let (with_token, public) =
        (format!("{CARD}?token=1"), card("http://pub.test/team", "pub.test:80"));
    agent.serve(&with_token, Response::builder(), public.to_string());
    agent.serve("/rpc", Response::builder().status(404), "");
    assert_eq!(broker.probe("/readyz").await, 200);

    let fetching = start(broker.get(&with_token));
    assert_eq!(agent.next().await.request.method(), Method::OPTIONS);
    assert!(fetching.answer().await.is_ok());
    assert_eq!(broker.probe("/readyz").await, 200);
    assert_eq!(broker.pass(&mut agent, broker.post("/team/rpc")).await, "/team/rpc");
}
