//! `call` and `mcp` send a credential only to the origin that the user has named.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Command, Stdio},
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    extract::Request,
    response::{IntoResponse, Response},
};
use http::{Method, StatusCode};
use serde_json::{Value, json};

use crate::support::*;

/// A server on loopback that notes the method and the credentials of each request.
struct Site {
    origin: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Site {
    async fn start(answer: impl Fn(&Request) -> Response + Clone + Send + Sync + 'static) -> Self {
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let noted = requests.clone();
        let routes = Router::new().fallback(async move |request: Request| {
            let values = ["x-api-key", "authorization", "x-own"]
                .map(|name| request.headers().get(name).map(|it| it.to_str().unwrap()));
            let words = [request.method().as_str()].into_iter().chain(values.into_iter().flatten());
            noted.lock().unwrap().push(words.collect::<Vec<_>>().join(" "));
            answer(&request)
        });
        Self { origin: format!("http://{}", serve_routes(|_| routes).await), requests }
    }

    /// An agent whose card lists these URLs and bindings.
    async fn listing(interfaces: &[(&str, &str)]) -> Self {
        let card = card(interfaces);
        Self::start(move |request| agent(&card, request)).await
    }

    /// The requests since the last look.
    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

fn card(interfaces: &[(&str, &str)]) -> Value {
    let entries = interfaces.iter().map(|(url, it)| json!({"url": url, "protocolBinding": it}));
    json!({"supportedInterfaces": Value::from_iter(entries)})
}

fn task(state: &str) -> Response {
    Json(json!({"id": "t", "status": {"state": state}})).into_response()
}

fn agent(card: &Value, request: &Request) -> Response {
    if request.uri().path() == CARD { Json(card).into_response() } else { task("completed") }
}

fn redirect(status: u16, to: &str) -> Response {
    (StatusCode::from_u16(status).unwrap(), [("location", to)]).into_response()
}

fn call(url: &str, flags: &[&str]) -> Command {
    kynomesh(&[&["call", url, "hello"], flags].concat())
}

#[track_caller]
fn assert_succeeds(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

#[track_caller]
fn assert_names_the_flag(said: &str, origin: &str) {
    assert!(said.contains(&format!("--trust-origin {origin}")), "{said}");
    assert!(!said.contains("secret"), "{said}");
}

/// The reply of `mcp` to one request.
fn ask_mcp(command: &mut Command, method: &str, params: Value) -> Value {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let host = json!({"name": "test", "version": "1"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": host});
    for request in [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": method, "params": params}),
    ] {
        writeln!(child.stdin.as_ref().unwrap(), "{request}").unwrap();
    }
    let reply = BufReader::new(child.stdout.take().unwrap()).lines().nth(1);
    child.kill().unwrap();
    child.wait().unwrap();
    serde_json::from_str(&reply.unwrap().unwrap()).unwrap()
}

fn call_tool(command: &mut Command, name: &str, arguments: Value) -> Value {
    ask_mcp(command, "tools/call", json!({"name": name, "arguments": arguments}))["result"].take()
}

#[tokio::test]
async fn a_broker_takes_a_key_on_each_binding_by_any_of_its_names() {
    let ((_agent, [url, _]), keys) = (start_sample_agent(&[]).await, Keys::new());
    let broker = Broker::start(&["--agent", &url, &keys.flag()]).await;
    assert_eq!(broker.probe("/readyz").await, 200);
    for address in [&broker.address, &broker.address.replace("127.0.0.1", "localhost")] {
        for binding in ["--binding=jsonrpc", "--binding=rest", "--binding=grpc"] {
            assert_succeeds(&mut call(address, &["--api-key", ALICE, binding]));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_kind_of_credential_follows_a_card_to_another_origin() {
    let other = Site::listing(&[]).await;
    let address = other.origin.trim_start_matches("http://");
    for interface in [(&*other.origin, "JSONRPC"), (&other.origin, "HTTP+JSON"), (address, "GRPC")]
    {
        let named = Site::listing(&[interface]).await.origin;
        for command in [
            &mut call(&named, &["--api-key=secret"]),
            &mut call(&named, &["--token=secret"]),
            &mut call(&named, &["-H", "X-Own: secret"]),
            call(&named, &[]).env("KYNOMESH_API_KEY", "secret"),
            call(&named, &[]).env("KYNOMESH_TOKEN", "secret"),
            &mut call(&named.replace("//", "//me:secret@"), &[]),
        ] {
            assert_names_the_flag(&one_line_failure(command), &other.origin);
        }
        let mut mcp = kynomesh(&["mcp", &named, "--api-key=secret"]);
        let result = call_tool(&mut mcp, "agent", json!({"message": "hello"}));
        assert_names_the_flag(&result.to_string(), &other.origin);
    }
    assert_eq!(other.take(), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn another_origin_is_called_with_no_credential_or_if_it_is_trusted() {
    let other = Site::listing(&[]).await;
    let named = Site::listing(&[(&other.origin, "JSONRPC"), ("/rpc", "JSONRPC")]).await;
    assert_succeeds(&mut call(&named.origin, &[]));
    assert_eq!([named.take(), other.take()], [["GET"], ["POST"]]);

    assert_succeeds(&mut call(&named.origin, &["--api-key=k"]));
    assert_eq!([named.take(), other.take()], [&["GET k", "POST k"][..], &[]]);

    assert_succeeds(&mut call(&named.origin, &["--api-key=k", "--trust-origin", &other.origin]));
    assert_eq!([named.take(), other.take()], [["GET k"], ["POST k"]]);

    assert_succeeds(&mut call(&named.origin.replace("//", "//me:p%40ss@"), &[]));
    assert_eq!(named.take(), ["GET Basic bWU6cEBzcw==", "POST Basic bWU6cEBzcw=="]);
}

#[tokio::test(flavor = "multi_thread")]
async fn no_credential_follows_a_redirect_to_an_origin_that_is_not_trusted() {
    let card = card(&[("/rest", "HTTP+JSON")]);
    let other = Site::listing(&[("/rest", "HTTP+JSON")]).await;
    for status in [301, 302, 303, 307, 308] {
        for moved in [CARD, "/rest/message:send", "/rest/tasks/t"] {
            let (card, away) = (card.clone(), format!("{}{moved}", other.origin));
            let named = Site::start(move |request| match request.uri().path() {
                path if path == moved => redirect(status, "/first-hop"),
                "/first-hop" => redirect(status, &away),
                "/rest/message:send" if moved.ends_with("/t") => task("working"),
                _ => agent(&card, request),
            })
            .await;
            let (code, _, said) = output_of(&["call", &named.origin, "hi", "--api-key=secret"], "");
            assert_eq!(code, 1);
            assert_names_the_flag(&said, &other.origin);
            assert_eq!(other.take(), [""; 0]);

            let method = if moved.ends_with("send") && status > 303 { "POST" } else { "GET" };
            let trusting = ["--token=t", "--trust-origin", &other.origin];
            assert_succeeds(&mut call(&named.origin, &trusting));
            assert_succeeds(&mut call(&named.origin, &[]));
            assert_eq!(other.take(), [&format!("{method} Bearer t"), method]);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_circle_of_redirects_is_an_error() {
    let named = Site::start(|_| redirect(307, CARD)).await;
    assert!(one_line_failure(&mut call(&named.origin, &[])).contains("too many redirects"));
}

#[tokio::test(flavor = "multi_thread")]
async fn no_credential_follows_the_redirect_of_a_grpc_call_or_of_a_handles_task() {
    let other = Site::listing(&[]).await;
    let away = other.origin.clone();
    let named = Site::start(move |request| {
        let host = request.headers().get("host").map_or("", |it| it.to_str().unwrap());
        match (request.method(), request.uri().path()) {
            (&Method::GET, CARD) => agent(&card(&[("/", "HTTP+JSON"), (host, "GRPC")]), request),
            (_, "/message:send") => task("input-required"),
            _ => redirect(307, &away),
        }
    })
    .await;
    let said = one_line_failure(&mut call(&named.origin, &["--api-key=secret", "--binding=grpc"]));
    assert_names_the_flag(&said, &other.origin);

    let mcp = || kynomesh(&["mcp", &named.origin, "--api-key=secret"]);
    let asked = call_tool(&mut mcp(), "agent", json!({"message": "hello"}));
    for tool in ["wait_for_task", "cancel_task"] {
        let handle = json!({"handle": asked["structuredContent"]["handle"]});
        assert_names_the_flag(&call_tool(&mut mcp(), tool, handle).to_string(), &other.origin);
    }
    assert_eq!(other.take(), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn mcp_shares_no_credential_between_origins_unless_they_are_trusted() {
    let (a, b) = (Site::listing(&[("/", "")]).await, Site::listing(&[("/", "")]).await);
    let mcp = |flags: &[&str]| kynomesh(&[&["mcp", &a.origin, &b.origin], flags].concat());
    for flag in ["--api-key=secret", "--token=secret", "--header=X-Own: secret"] {
        let said = one_line_failure(&mut mcp(&[flag]));
        assert_names_the_flag(&said, &b.origin);
        assert!(said.contains("NAME=URL"), "{said}");
    }
    ask_mcp(&mut mcp(&[]), "tools/list", json!({}));
    ask_mcp(&mut mcp(&["--api-key=k", "--trust-origin", &b.origin]), "tools/list", json!({}));
    assert_eq!([a.take(), b.take()], [["GET", "GET k"]; 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn mcp_gives_a_named_url_its_own_credential_and_no_other() {
    let (a, b) = (Site::listing(&[("/", "")]).await, Site::listing(&[("/", "")]).await);
    let [first, second] = ["one", "two"].map(|name| format!("{name}={}", b.origin));
    let mcp = || {
        let mut command = kynomesh(&["mcp", &a.origin, &first, &second, "--api-key=shared"]);
        command.env("KYNOMESH_API_KEY_ONE", "k").env("KYNOMESH_TOKEN_TWO", "t");
        command.env("KYNOMESH_HEADER_TWO", "X-Own: h");
        command
    };
    let done = call_tool(&mut mcp(), "agent_3", json!({"message": "hello"}));
    let mut at_b = b.take();
    at_b.sort();
    assert_eq!(a.take(), ["GET shared"]);
    assert_eq!(at_b, ["GET Bearer t h", "GET k", "POST Bearer t h"], "{done}");
}

#[test]
fn a_bridge_that_passes_credentials_on_has_none_of_its_own() {
    for url in ["http://key@127.0.0.1:1", "own=http://127.0.0.1:1"] {
        let mut mcp = kynomesh(&["mcp", url, "--listen=127.0.0.1:0", "--pass-credentials"]);
        assert!(one_line_failure(&mut mcp).contains("with --pass-credentials"));
    }
}
