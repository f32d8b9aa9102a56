//! A call through the activator fares as one through a broker.

use http::{Method, Response};
use hyper_util::rt::TokioIo;
use kynomesh_api::VerdictState;
use reqwest::RequestBuilder;
use rustix::process::Signal;
use serde_json::json;
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::unserved::until_unserved;
use crate::support::*;

const PAGE: &str = "https://page.test";
const WEBSOCKET: &str =
    "GET /live HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n";

struct Activator {
    process: Process,
    address: String,
}

impl Activator {
    async fn start(group: &Group, flags: &[&str], wake_seconds: u32) -> Self {
        let own = group.membership.iter().map(String::as_str).chain(["--listen=127.0.0.1:0"]);
        let flags: Vec<_> = own.chain(flags.iter().copied()).collect();
        let agent = format!("--agent={}", json!({"flags": flags, "wakeSeconds": wake_seconds}));
        let process =
            Process::start(&mut kynomesh(&["activator", "--admin-listen=127.0.0.1:0", &agent]));
        let address = process.logged("standing in").await["listen"].as_str().unwrap().to_owned();
        Self { process, address }
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        plain_client().request(method, format!("http://{}{path}", self.address))
    }
}

#[tokio::test]
async fn a_stream_may_end_while_its_task_runs_on() {
    let mut group = Group::of(1).await;
    let activator = Activator::start(&group, &[], 100).await;
    let call = start(activator.request(Method::POST, "/rest/message:stream").body("{}"));
    let stream = group.next().await.1.stream();
    stream.send(Binding::Rest.event(WORKING)).await;
    stream.end().await;
    let answer = call.answer().await;
    assert!(answer.is_ok(), "{}", answer.text());
}

#[tokio::test]
async fn a_websocket_is_held_until_the_agent_is_up_and_is_then_tunnelled() {
    let mut group = Group::of(1).await;
    group.brokers[0].process.signal(Signal::KILL);
    let activator = Activator::start(&group, &[], 100).await;
    let mut caller = TcpStream::connect(&activator.address).await.unwrap();
    caller.write_all(WEBSOCKET.as_bytes()).await.unwrap();
    activator.process.line_with("holding calls").await;
    group.restart(0).await;

    let mut exchange = group.agents[0].next().await;
    assert_eq!(exchange.request.headers()["upgrade"], "websocket");
    let upgraded = hyper::upgrade::on(&mut exchange.request);
    let head = Response::builder().status(101).header("connection", "upgrade");
    exchange.answer(head.header("upgrade", "websocket"), "");
    assert!(read_head(&mut caller).await.starts_with("HTTP/1.1 101 "));
    let mut agent_side = TokioIo::new(upgraded.await.unwrap());
    caller.write_u32(1).await.unwrap();
    assert_eq!(agent_side.read_u32().await.unwrap(), 1);
    agent_side.write_u32(2).await.unwrap();
    assert_eq!(caller.read_u32().await.unwrap(), 2);
}

#[tokio::test]
async fn a_send_that_is_held_again_counts_once_against_its_callers_rate() {
    let mut group = Group::with(1, json!({"perCaller": {"callsPerMinute": 2}}), &[]).await;
    let activator = Activator::start(&group, &[], 100).await;
    let send = || activator.request(Method::POST, "/rest/message:send").body("{}");
    let reply = json!({"message": {}});
    group.serve(send(), &reply).await;
    group.agents.clear();
    let call = start(send());
    activator.process.line_with("holding calls").await;
    group.agents.push(Agent::start(&group.brokers[0].agent_socket()));
    tokio::select! {
        (_, exchange) = group.next() => answer(exchange, &reply).await,
        refusal = call.answer() => panic!("{}", refusal.text()),
    }
    assert_eq!(fetch(send().header("kynomesh-sibling-counted", "1")).await.status, 429);
}

#[tokio::test]
async fn behind_a_gateway_the_card_of_an_agent_that_is_awake_is_its_own_and_names_the_gateway() {
    let group = Group::with(1, json!({}), &[("KYNOMESH_SERVICE_NAME", "a.test")]).await;
    let activator = Activator::start(&group, &["--trusted-proxies=127.0.0.1"], 100).await;
    let head = Response::builder().header("content-type", "application/json");
    group.agents[0].serve(CARD, head.header("x-from", "agent"), local_card().to_string());
    let request = activator.request(Method::GET, CARD).header("x-forwarded-host", "gateway.test");
    let card = fetch(request).await;
    assert_eq!(card.headers["x-from"], "agent");
    assert!(card.text().contains("//gateway.test"), "{}", card.text());
}

#[tokio::test]
async fn what_a_client_needs_before_its_call_wakes_the_agent_and_a_page_can_read_the_refusal() {
    let group = Group::of(0).await;
    let activator = Activator::start(&group, &[], 1).await;
    let http2 = client().http2_prior_knowledge().build().unwrap();
    let reflection = "grpc.reflection.v1.ServerReflection/ServerReflectionInfo";
    let reflection = http2.post(format!("http://{}/{reflection}", activator.address));
    let (reflection, events, call) = tokio::join!(
        fetch(reflection.header("content-type", "application/grpc").body(grpc_frame(b""))),
        fetch(activator.request(Method::GET, "/events").header("accept", "text/event-stream")),
        fetch(activator.request(Method::POST, "/rpc").header("origin", PAGE).body("{}")),
    );
    reflection.assert_grpc_error(tonic::Code::Unavailable, "AGENT_NOT_STARTED");
    events.assert_fault(Binding::Rest, 503, "AGENT_NOT_STARTED");
    assert_eq!(call.status, 503);
    assert_eq!(call.headers["access-control-allow-origin"], PAGE);
}

#[tokio::test]
async fn a_page_gets_past_its_preflight_to_an_agent_that_needs_a_key_and_only_the_key_wakes_it() {
    let (group, keys) = (Group::of(0).await, TempDir::new().unwrap());
    std::fs::write(keys.path().join("alice"), ALICE).unwrap();
    let flags = [&format!("--api-keys-dir={}", keys.path().display()), "--passthrough"];
    let activator = Activator::start(&group, &flags, 1).await;
    let from_page = |method, path| activator.request(method, path).header("origin", PAGE);
    let preflight =
        from_page(Method::OPTIONS, "/rpc").header("access-control-request-method", "POST");
    let allowed = fetch(preflight.header("access-control-request-headers", "x-api-key")).await;
    assert_eq!(allowed.status, 204);
    assert_eq!(allowed.headers["access-control-allow-headers"], "x-api-key");
    assert!(!allowed.headers.contains_key("access-control-allow-credentials"));
    let refused = fetch(from_page(Method::POST, "/rpc").body("{}")).await;
    assert_eq!(refused.status, 401);
    assert_eq!(refused.headers["access-control-allow-origin"], PAGE);
    assert!(activator.process.lines_with("holding calls").is_empty());
    let with_key = fetch(from_page(Method::GET, "/files/1").header("x-api-key", ALICE)).await;
    with_key.assert_fault(Binding::Rest, 503, "AGENT_NOT_STARTED");
}

#[tokio::test]
async fn the_daemon_hears_of_denials_and_of_calls_for_which_the_agent_has_not_woken() {
    let (group, keys) = (Group::of(0).await, TempDir::new().unwrap());
    std::fs::write(keys.path().join("alice"), ALICE).unwrap();
    let flags = [&*format!("--api-keys-dir={}", keys.path().display())];
    until_summary(&group.daemon_url, "a", "the daemon", |_| true).await;
    let activator = Activator::start(&group, &flags, 1).await;
    let send = || activator.request(Method::POST, "/a2a/rest/message:send").body("{}");
    for _ in 0..20 {
        assert_eq!(fetch(send()).await.status, 401);
    }
    for call in [(); 3].map(|()| start(send().header("x-api-key", ALICE))) {
        call.answer().await.assert_fault(Binding::Rest, 503, "AGENT_NOT_STARTED");
    }
    let expected = [("UNAUTHENTICATED", 20), ("AGENT_NOT_STARTED", 3)];
    let agent = until_unserved(&group, &expected, VerdictState::Failing).await;
    let callers: Vec<_> = agent.callers.iter().map(|it| (&*it.name, it.denied)).collect();
    assert_eq!(callers, [("anonymous", 20), ("key:alice", 0)]);
}
