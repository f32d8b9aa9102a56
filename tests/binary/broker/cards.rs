//! Cards and redirects lead to the broker.

use http::{Method, Response};
use prost::encoding::bytes::encode;
use serde_json::{Value, json};

use crate::support::*;

const PUBLIC: &str = "--public-base-url=https://pub.test";

fn public_card() -> Value {
    card("https://pub.test", "pub.test:443")
}

#[tokio::test]
async fn with_no_public_url_the_card_names_what_the_caller_used() {
    let (broker, _agent) = brokered(&[]).await;
    let own = card(&format!("http://{}", broker.address), &broker.address);
    assert_eq!(fetch(broker.get(CARD)).await.json(), own);
    let named = fetch(broker.get(CARD).header("host", "agent.test")).await;
    assert_eq!(named.json(), card("http://agent.test", "agent.test:80"));
}

#[tokio::test]
async fn calls_work_whether_or_not_the_gateway_strips_the_prefix() {
    let (broker, mut agent) = brokered(&["--public-base-url=https://pub.test/team/"]).await;
    for prefix in ["", "/team"] {
        let served = fetch(broker.get(&format!("{prefix}{CARD}"))).await;
        assert_eq!(served.json(), card("https://pub.test/team", "pub.test:443"));

        let call = start(broker.post(&format!("{prefix}/rpc?a=b")));
        let exchange = agent.next().await;
        assert_eq!(exchange.request.uri(), "/rpc?a=b");
        exchange.ok("{}").await;
        assert!(call.answer().await.is_ok());
    }
    assert_eq!(broker.metric(&Binding::JsonRpc.series("broker_requests_total")).await, 2.0);
}

#[tokio::test]
async fn the_extended_card_is_rewritten_and_never_cached() {
    let (broker, mut agent) = brokered(&[PUBLIC]).await;
    let late_method =
        format!(r#"{{"params":"{}","method":"GetExtendedAgentCard"}}"#, "x".repeat(500_000));
    for (index, (request, is_jsonrpc)) in [
        (broker.jsonrpc("GetExtendedAgentCard"), true),
        (broker.jsonrpc("agent/getAuthenticatedExtendedCard"), true),
        (broker.post("/rpc").body(late_method), true),
        (broker.get("/rest/extendedAgentCard"), false),
        (broker.get("/rest/extendedAgentCard"), false),
        (broker.get("/rest/v1/card"), false),
    ]
    .into_iter()
    .enumerate()
    {
        let body = |mut card: Value| {
            card["name"] = index.into();
            if is_jsonrpc { json!({"jsonrpc": "2.0", "id": 1, "result": card}) } else { card }
        };
        let call = start(request);
        let mut exchange = agent.next().await;
        exchange.body().await;
        let head = Response::builder().header("cache-control", "max-age=60");
        exchange.answer(head, body(local_card()).to_string());
        let answer = call.answer().await;
        assert_eq!(answer.json(), body(public_card()));
        assert_eq!(answer.headers["cache-control"], "no-store");
    }
}

#[tokio::test]
async fn the_extended_card_is_rewritten_in_both_protobuf_layouts() {
    let (broker, mut agent) = brokered(&[PUBLIC]).await;
    for (path, interfaces) in
        [("/lf.a2a.v1.A2AService/GetExtendedAgentCard", 3), ("/a2a.v1.A2AService/GetAgentCard", 15)]
    {
        let card = |url: &str| {
            let (mut interface, mut card) = (Vec::new(), Vec::new());
            encode(1, &Vec::from(url), &mut interface);
            encode(interfaces, &interface, &mut card);
            grpc_frame(&card)
        };
        let call = start(broker.grpc(path));
        agent.next().await.ok(card("http://localhost:9999/rpc")).await;
        let answer = call.answer().await;
        assert!(answer.is_ok());
        assert_eq!(answer.body, card("https://pub.test/rpc"));
    }
}

#[tokio::test]
async fn signatures_stay_only_when_no_url_changes() {
    let (mut broker, agent) = brokered(&[PUBLIC]).await;
    let signed = |mut card: Value| {
        card["signatures"] = json!([{"protected": "a", "signature": "b"}]);
        format!("{card:#}\n")
    };
    agent.serve(CARD, Response::builder(), signed(public_card()));
    assert_eq!(fetch(broker.get(CARD)).await.text(), signed(public_card()));

    agent.serve(CARD, Response::builder(), signed(local_card()));
    for _ in 0..2 {
        assert_eq!(fetch(broker.get(CARD)).await.json(), public_card());
    }
    broker.process.signal(rustix::process::Signal::TERM);
    broker.process.line_with("drained").await;
    let warnings = broker.process.lines_with("signatures are dropped");
    assert!(matches!(&warnings[..], [one] if one.contains("https://pub.test")), "{warnings:?}");
    assert!(broker.process.exit().await.success());
}

#[tokio::test]
async fn the_length_and_the_etag_describe_the_rewritten_bytes_on_every_replica() {
    let mut etags = Vec::new();
    for port in [1000, 2000] {
        let (broker, agent) = brokered(&[PUBLIC]).await;
        let card = card(&format!("http://localhost:{port}"), "localhost:1").to_string();
        let head = Response::builder().header("content-encoding", "gzip").header("etag", "\"old\"");
        agent.serve(CARD, head, pack("gzip", card));

        let served = fetch(broker.get(CARD).header("if-none-match", "\"old\"")).await;
        assert_eq!(served.json(), public_card());
        assert_eq!(served.headers["content-length"], served.body.len().to_string());
        assert!(!served.headers.contains_key("content-encoding"));

        let head = fetch(broker.request(Method::HEAD, CARD)).await;
        assert_eq!(head.headers["content-length"], served.headers["content-length"]);
        let again = fetch(broker.get(CARD).header("if-none-match", &head.headers["etag"])).await;
        assert_eq!((again.status.as_u16(), again.body.len()), (304, 0));
        etags.push(served.headers["etag"].clone());
    }
    assert_eq!(etags[0], etags[1]);
}

#[tokio::test]
async fn a_redirect_is_made_public_and_not_followed() {
    let (broker, mut agent) = brokered(&[PUBLIC]).await;
    let call = start(broker.get("/docs"));
    let head = Response::builder().status(307).header("location", "http://localhost:9999/docs/");
    agent.next().await.answer(head, "");
    let answer = call.answer().await;
    assert_eq!(answer.status, 307);
    assert_eq!(answer.headers["location"], "https://pub.test/docs/");
    assert!(agent.was_not_called());
}

#[tokio::test]
async fn a_changed_card_moves_the_routes() {
    let (broker, mut agent) = brokered(&[PUBLIC]).await;
    agent.serve(CARD, Response::builder(), json!({"url": "http://localhost/v2"}).to_string());
    assert_eq!(fetch(broker.get(CARD)).await.json(), json!({"url": "https://pub.test/v2"}));
    let call = start(broker.post("/v2"));
    agent.next().await.ok("{}").await;
    call.answer().await;
    assert_eq!(broker.metric(&Binding::JsonRpc.series("broker_requests_total")).await, 1.0);
}

#[tokio::test]
async fn a_card_kept_elsewhere_is_served_there_and_in_the_usual_place() {
    let (broker, agent) = brokered(&[PUBLIC, "--card-path=/cards?id=7"]).await;
    agent.serve(CARD, Response::builder().status(404), "");
    agent.serve("/cards?id=7", Response::builder(), local_card().to_string());
    for path in [CARD, "/cards?id=7"] {
        assert_eq!(fetch(broker.get(path)).await.json(), public_card());
    }
}

#[tokio::test]
async fn a_card_past_the_limit_is_refused_and_never_passed_on_unrewritten() {
    let (broker, agent) = brokered(&[PUBLIC]).await;
    let huge = json!({"url": "http://localhost/rpc", "description": "x".repeat(4 << 20)});
    agent.serve(CARD, Response::builder(), huge.to_string());
    fetch(broker.get(CARD)).await.assert_fault(Binding::Rest, 502, "CARD_TOO_LARGE");
}
