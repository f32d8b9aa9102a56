//! Headers, protocols and large bodies.

use std::time::Duration;

use bytes::Bytes;
use http::{Response, Version};
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::timeout,
};

use crate::support::*;

#[tokio::test]
async fn end_to_end_headers_arrive_unchanged_and_hop_by_hop_ones_go() {
    let (broker, mut agent) = brokered(&[]).await;
    let mut socket = broker
        .connect(
            "POST /rpc HTTP/1.1\r\nHost: agent.test\r\nAuthorization: Bearer a\r\n\
             A2A-Extensions: b\r\nA2A-Extensions: a, c\r\nConnection: x-hop\r\nX-Hop: 1\r\n\
             Keep-Alive: timeout=5\r\nProxy-Authorization: b\r\nX-Forwarded-For: 192.0.2.1\r\n\
             X-Forwarded-Proto: https\r\nContent-Length: 2\r\n\r\n{}",
        )
        .await;
    let exchange = agent.next().await;
    let mut arrived: Vec<_> = (exchange.request.headers().iter())
        .map(|(name, value)| (name.as_str(), value.to_str().unwrap()))
        .collect();
    arrived.sort_by_key(|(name, _)| *name);
    let expected = [
        ("a2a-extensions", "b"),
        ("a2a-extensions", "a, c"),
        ("authorization", "Bearer a"),
        ("content-length", "2"),
        ("host", "agent.test"),
        ("x-forwarded-for", "192.0.2.1, 127.0.0.1"),
        ("x-forwarded-host", "agent.test"),
        ("x-forwarded-proto", "http"),
    ];
    assert_eq!(arrived, expected);

    let head = Response::builder().header("set-cookie", "a").header("set-cookie", "b");
    exchange.answer(head.header("keep-alive", "timeout=5"), "");
    let head = read_head(&mut socket).await;
    assert!(head.contains("set-cookie: a\r\nset-cookie: b\r\n") && !head.contains("keep-alive"));
}

#[tokio::test]
async fn one_port_takes_both_versions_of_http_with_and_without_tls() {
    let (broker, mut agent) = brokered(&["--workers=2"]).await;
    for scheme in ["http", "https"] {
        for (client, version) in [
            (client().http1_only(), Version::HTTP_11),
            (client().http2_prior_knowledge(), Version::HTTP_2),
        ] {
            let client = client.tls_danger_accept_invalid_certs(true).build().unwrap();
            let request = client.post(format!("{scheme}://{}/rpc", broker.address));
            let call = tokio::spawn(request.header("a2a-version", "1.0").body("{}").send());
            let mut exchange = agent.next().await;
            assert_eq!(exchange.body().await, "{}");
            assert_eq!(exchange.request.headers()["a2a-version"], "1.0");
            assert_eq!(exchange.request.headers()["x-forwarded-proto"], scheme);
            exchange.answer(Response::builder(), "done");
            let reply = call.await.unwrap().unwrap();
            assert_eq!(reply.version(), version);
            assert_eq!(reply.text().await.unwrap(), "done");
        }
    }
}

#[tokio::test]
async fn a_given_certificate_is_presented_and_plaintext_can_be_refused() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    // As an editor on Windows saves it.
    let pem = format!("\u{feff}{}{}", made.cert.pem(), made.signing_key.serialize_pem());
    std::fs::write(&file, pem.replace('\n', "\r\n")).unwrap();
    let [cert, key] = ["cert", "key"].map(|part| format!("--tls-{part}={}", file.path().display()));
    let (broker, _agent) = brokered(&[&cert, &key, "--require-tls"]).await;

    let root = reqwest::Certificate::from_der(made.cert.der()).unwrap();
    let verifying = client().tls_certs_only([root]).build().unwrap();
    assert!(fetch(verifying.get(format!("https://{}{CARD}", broker.address))).await.is_ok());
    fetch(broker.get(CARD)).await.assert_fault(Binding::Rest, 400, "TLS_REQUIRED");
}

#[tokio::test]
async fn a_websocket_is_tunnelled_and_counts_until_it_closes() {
    let (broker, mut agent) = brokered(&[]).await;
    let mut caller = broker
        .connect(
            "GET /live HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
        )
        .await;
    let mut exchange = agent.next().await;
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
    assert_eq!(broker.metric("broker_inflight_requests").await, 1.0);
    drop((caller, agent_side));
    broker.until_idle().await;
}

#[tokio::test]
async fn a_20_mib_part_arrives_whole_and_is_not_held_back() {
    let (broker, mut agent) = brokered(&[]).await;
    let body = format!(r#"{{"params":"{}","method":"SendMessage"}}"#, "x".repeat(20 << 20));
    let (begun, rest) = body.split_at(100_000);
    let head = format!("POST /rpc HTTP/1.1\r\nHost: a\r\nContent-Length: {}\r\n\r\n", body.len());
    let mut socket = broker.connect(&(head + begun)).await;
    let mut exchange = agent.next().await;
    let (sent, arrived) = tokio::join!(socket.write_all(rest.as_bytes()), exchange.body());
    sent.unwrap();
    assert!(arrived == body);
}

#[tokio::test]
async fn a_caller_that_does_not_read_holds_the_agent_back() {
    // 12 MiB. The kernel's buffers for one TCP connection take up to about 10 of them.
    const MOST_PIECES: usize = 192;
    let (broker, mut agent) = brokered(&[]).await;
    let piece = Bytes::from(vec![0xff; 64 << 10]);
    for binding in Binding::ALL {
        let (reply, stream) = broker.open(&mut agent, binding).await;
        let mut sent = 0;
        while timeout(Duration::from_millis(300), stream.send(piece.clone())).await.is_ok() {
            sent += 1;
            assert!(sent < MOST_PIECES, "the broker buffers without bound");
        }
        let (answer, ()) = tokio::join!(reply.rest(), stream.end());
        assert_eq!(answer.body.len(), sent * piece.len());
    }
}

const CHUNKED: &str = "POST /files HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\
                       Trailer: sum, host\r\n\r\n1\r\na\r\n";

#[tokio::test]
async fn an_upload_goes_on_after_an_early_answer() {
    let (broker, mut agent) = brokered(&[]).await;
    let mut caller = broker.connect(CHUNKED).await;
    let request = agent.next().await.answer(Response::builder().status(202), "");
    assert!(read_head(&mut caller).await.starts_with("HTTP/1.1 202 "));
    caller.write_all(b"1\r\nb\r\n0\r\n\r\n").await.unwrap();
    assert_eq!(soon("the rest", request.into_body().collect()).await.unwrap().to_bytes(), "ab");
}

#[tokio::test]
async fn an_upload_that_stalls_after_an_early_answer_is_ended() {
    let (broker, mut agent) = brokered(&[]).await;
    let mut caller = broker.connect(CHUNKED).await;
    let request = agent.next().await.answer(Response::builder().status(202), "");
    assert!(read_head(&mut caller).await.starts_with("HTTP/1.1 202 "));
    assert!(soon("the break", request.into_body().collect()).await.is_err());
}

#[tokio::test]
async fn the_brokers_own_reply_to_head_has_no_body_on_http2() {
    let (broker, _agent) = brokered(&["--no-passthrough"]).await;
    let http2 = client().http2_prior_knowledge().build().unwrap();
    for (path, status) in [(CARD, 200), ("/docs", 404)] {
        let head = fetch(http2.head(broker.get(path).build().unwrap().url().clone())).await;
        assert_eq!((head.status.as_u16(), head.body.len()), (status, 0));
    }
}

#[tokio::test]
async fn an_upload_keeps_the_trailers_that_it_announced_and_that_are_no_headers() {
    let (broker, mut agent) = brokered(&[]).await;
    let mut caller = broker.connect(CHUNKED).await;
    let mut exchange = agent.next().await;
    caller.write_all(b"0\r\nsum: 2\r\nhost: b\r\nother: c\r\n\r\n").await.unwrap();
    let body = soon("the rest", exchange.request.body_mut().collect()).await.unwrap();
    assert_eq!(format!("{:?}", body.trailers().unwrap()), r#"{"sum": "2"}"#);
}

#[tokio::test]
async fn an_upload_that_breaks_off_does_not_look_whole_to_the_agent() {
    let (broker, mut agent) = brokered(&[]).await;
    let mut caller = broker.connect(CHUNKED).await;
    let mut exchange = agent.next().await;
    caller.write_all(b"no size\r\n").await.unwrap();
    assert!(soon("the break", exchange.request.body_mut().collect()).await.is_err());
    assert!(read_head(&mut caller).await.starts_with("HTTP/1.1 400 "));
    broker.until_idle().await;
}
