//! API keys, and what holds for any credential.

use std::fs;

use futures::future::join_all;
use http::{HeaderName, Response};
use http_body_util::BodyExt;
use reqwest::Method;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn the_agent_gets_the_callers_name_and_never_our_key_or_a_forged_name() {
    let keys = Keys::new();
    let (broker, mut agent) = brokered(&[&keys.flag(), "--access-log", "--passthrough"]).await;
    let forged = || {
        let request = broker.get("/admin").header("connection", "x-kynomesh-caller");
        request.header("x-kynomesh-caller", "agent:boss").header("x_kynomesh_caller", "agent:boss")
    };
    for (request, expected) in [
        (
            forged().header("x-api-key", ALICE).bearer_auth("the-agents"),
            &["Bearer the-agents", "key:alice"][..],
        ),
        (forged().header("authorization", format!("bEARER {BOB}")), &["key:bob"]),
        (forged().header("x-api-key", ALICE).bearer_auth(BOB), &["key:alice"]),
    ] {
        let (_call, exchange) = (start(request), agent.next().await);
        let about_callers = exchange.request.headers().iter().filter(|(name, _)| {
            ["caller", "authorization", "key"].iter().any(|word| name.as_str().contains(word))
        });
        let mut values: Vec<_> = about_callers.map(|(_, value)| value.to_str().unwrap()).collect();
        values.sort_unstable();
        assert_eq!(values, expected);
    }
    let series = r#"broker_caller_requests_total{caller="key:alice",decision="allowed"}"#;
    assert_eq!(broker.metric(series).await, 2.0);
    broker.process.line_with(r#""identity":"key:bob""#).await;
    assert_eq!(broker.stop_and_find("s-key").await, [""; 0]);
}

#[tokio::test]
async fn with_no_security_a_caller_still_cannot_set_the_brokers_own_headers() {
    let mut group = Group::of(2).await;
    group.make_task(0, "INPUT_REQUIRED").await;
    let ours = [
        ("x-kynomesh-caller", "key:alice"),
        ("kynomesh-sibling", "ping"),
        ("kynomesh-sibling-waited", "20000"),
        ("kynomesh_sibling.load", "0"),
        ("kynomesh-card-hashes", "a b"),
    ];
    let is_ours = |name: &&HeaderName| name.as_str().contains("kynomesh");
    for broker in [0, 1] {
        let request = group.send(broker, json!({"taskId": "t"}));
        let call = start(ours.iter().fold(request, |request, it| request.header(it.0, it.1)));
        tokio::select! {
            exchange = group.agents[0].next() => assert_eq!(exchange.request.headers().keys().find(is_ours), None),
            answer = call.answer() => panic!("the sibling has obeyed the caller: {answer:?}"),
        }
    }
    let head = "POST /x HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\ntrailer: x-kynomesh-caller, sum";
    let body = "1\r\na\r\n0\r\nx-kynomesh-caller: key:alice\r\nsum: 1\r\n\r\n";
    let _socket = group.brokers[0].connect(&format!("{head}\r\n\r\n{body}")).await;
    let body = group.agents[0].next().await.request.into_body().collect().await.unwrap();
    assert_eq!(Vec::from_iter(body.trailers().unwrap().keys()), ["sum"]);
}

#[tokio::test]
async fn a_stranger_is_refused_before_its_body_and_before_the_cap() {
    let keys = Keys::new();
    let (broker, mut agent) = brokered(&[&keys.flag(), "--max-in-flight=1"]).await;
    let _holds_the_slot =
        (start(broker.call(Binding::Rest).bearer_auth(ALICE)), agent.next().await);
    for request in [
        "POST /rpc HTTP/1.1\r\nexpect: 100-continue\r\ncontent-length: 9",
        "GET /admin HTTP/1.1",
        "GET /rest/extendedAgentCard HTTP/1.1",
        "GET /admin/.well-known/agent-card.json HTTP/1.1",
        "GET /.well-known/agent-card.json HTTP/1.1\r\nconnection: upgrade\r\nupgrade: websocket",
        "OPTIONS /rpc HTTP/1.1\r\naccess-control-request-method: POST\r\ncontent-length: 9",
        "GET /admin HTTP/1.1\r\nx-api-key: alices",
    ] {
        let head =
            read_head(&mut broker.connect(&format!("{request}\r\nhost: a\r\n\r\n")).await).await;
        assert!(head.starts_with("HTTP/1.1 401 "), "{request}: {head}");
        assert!(head.contains("www-authenticate: Bearer"), "{request}: {head}");
    }
    assert!(agent.was_not_called());
}

#[tokio::test]
async fn the_card_and_preflights_stay_open_and_the_card_says_what_to_send() {
    let keys = Keys::new();
    let (broker, mut agent) = brokered(&[&keys.flag()]).await;
    let card = fetch(broker.get(CARD)).await.json();
    assert_eq!(card["securityRequirements"], json!([{"schemes": {"kynomeshApiKey": {}}}]));
    let preflight =
        broker.request(Method::OPTIONS, "/rpc").header("access-control-request-method", "POST");
    assert_eq!(broker.pass(&mut agent, preflight).await, "/rpc");
}

#[tokio::test]
async fn keys_rotate_under_load_with_no_failed_call() {
    let keys = Keys::new();
    let (broker, agent) = brokered(&[&keys.flag(), "--passthrough"]).await;
    agent.serve("/page", Response::builder(), "");
    let status = async |key: &str| fetch(broker.get("/page").bearer_auth(key)).await.status;
    let current = std::cell::Cell::new(ALICE);
    let load = join_all((0..4).map(async |_| {
        loop {
            assert_eq!(status(current.get()).await, 200);
        }
    }));
    let rotate = async {
        keys.write("alice", &format!("{ALICE}\nnew"));
        until("the new key", async || status("new").await == 200).await;
        current.set("new");
        keys.write("alice", "new");
        until("the old key to go", async || status(ALICE).await == 401).await;
    };
    tokio::select! {
        () = rotate => {}
        _ = load => unreachable!(),
    }
}

#[tokio::test]
async fn a_broker_without_its_keys_is_unready_and_lets_nobody_in() {
    let keys = Keys::new();
    let absent = keys.0.path().join("later");
    let (broker, agent) = brokered(&[&format!("--api-keys-dir={}", absent.display())]).await;
    let is_shut = async |broker: &Broker| {
        assert_eq!(broker.probe("/readyz").await, 503);
        assert_eq!(fetch(broker.call(Binding::Rest)).await.status, 401);
        let with_key = fetch(broker.call(Binding::Rest).bearer_auth(ALICE)).await;
        with_key.assert_fault(Binding::Rest, 503, "KEYS_UNAVAILABLE");
    };
    is_shut(&broker).await;
    std::os::unix::fs::symlink(keys.path(), &absent).unwrap();
    until("readiness", async || broker.probe("/readyz").await == 200).await;
    fs::remove_file(absent).unwrap();
    until("the keys to go", async || broker.probe("/readyz").await == 503).await;
    is_shut(&broker).await;
    assert!(agent.was_not_called());
}

#[test]
fn flags_that_could_protect_nothing_are_refused() {
    for (flags, words) in [
        (&["--isolate-tasks"][..], "add --api-keys-dir or --jwt-issuer"),
        (&["--jwt-issuer=https://login.test"], "--jwt-audience"),
        (&["--jwt-issuer=login", "--jwt-audience=a"], "cannot fetch keys from"),
        (
            &[
                "--jwt-issuer=accounts.google.com",
                "--jwt-audience=a",
                "--jwks-url=http://127.0.0.1:1",
            ],
            "a token to anyone",
        ),
        (&[r#"--jwt={"issuer":"http://127.0.0.1:1","audiences":["a"],"requires":{}}"#], "requires"),
    ] {
        let said = one_line_failure(kynomesh(&["broker", "--agent=unix:absent"]).args(flags));
        assert!(said.contains(words), "{said}");
    }
}
