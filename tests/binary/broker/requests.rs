//! Requests and replies at the edges of RFC 9110, 9112 and 9113.

use http::Response;
use rustix::process::Signal;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::*;

#[tokio::test]
async fn a_request_must_name_one_host_and_have_no_coding_but_chunked() {
    let (broker, agent) = brokered(&[]).await;
    agent.serve("/page", Response::builder(), "");
    for (request, status) in [
        ("GET /page HTTP/1.1||", "400"),
        ("GET /page HTTP/1.1|host: a|host: a||", "400"),
        ("GET /page HTTP/1.1|host: a b||", "400"),
        ("GET /page HTTP/1.1|host: user@a||", "400"),
        ("GET http://a/page HTTP/1.1||", "400"),
        ("POST /page HTTP/1.1|host: a|transfer-encoding: gzip, chunked||0||", "501"),
        (
            "POST /page HTTP/1.1|host: a|transfer-encoding: gzip|transfer-encoding: chunked||0||",
            "501",
        ),
        ("POST /page HTTP/1.1|host: a|transfer-encoding: chunked||0||", "200"),
        ("GET http://a/page HTTP/1.1|host: b||", "200"),
        ("GET /page HTTP/1.0||", "200"),
    ] {
        let head = read_head(&mut broker.connect(&request.replace('|', "\r\n")).await).await;
        assert_eq!(head.split(' ').nth(1), Some(status), "{request}");
    }
}

#[tokio::test]
async fn a_request_on_http2_reaches_the_agent_as_valid_http_1() {
    let (broker, mut agent) = brokered(&[]).await;
    let http2 = client().http2_prior_knowledge().build().unwrap();
    let request = || http2.post(format!("http://{}/page", broker.address));
    let _call = start(request().header("cookie", "a=1").header("cookie", "b=2"));
    let exchange = agent.next().await;
    let arrived = ["host", "cookie", "content-length"].map(|it| &exchange.request.headers()[it]);
    assert_eq!(arrived, [&broker.address, "a=1; b=2", "0"]);

    assert_eq!(fetch(request().header("host", "other.test")).await.status, 400);
}

#[tokio::test]
async fn a_426_keeps_its_upgrade_header_where_the_version_of_http_allows_one() {
    let (broker, agent) = brokered(&[]).await;
    agent.serve("/live", Response::builder().status(426).header("upgrade", "websocket"), "");
    let answer = fetch(broker.get("/live")).await;
    assert_eq!(answer.headers["upgrade"], "websocket");
    assert_eq!(answer.headers["connection"], "upgrade");

    let http2 = client().http2_prior_knowledge().build().unwrap();
    let answer = fetch(http2.get(format!("http://{}/live", broker.address))).await;
    assert_eq!((answer.status.as_u16(), answer.headers.get("upgrade")), (426, None));
}

const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const GOAWAY: u8 = 7;

/// Frames are written by hand, since a library would not send a call that is cancelled already.
fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&[0, 0, payload.len() as u8, kind, flags], &stream.to_be_bytes()[..], payload].concat()
}

/// `GET http://a/` in HPACK, with the flags for the end of the headers and of the stream.
fn get(stream: u32) -> Vec<u8> {
    frame(HEADERS, 5, stream, &[0x82, 0x86, 0x84, 0x01, 1, b'a'])
}

/// A connection with a call on stream 1.
async fn open_http2(broker: &Broker) -> TcpStream {
    let mut socket = broker.connect("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").await;
    socket.write_all(&[frame(SETTINGS, 0, 0, &[]), get(1)].concat()).await.unwrap();
    socket
}

/// Begins and cancels so many calls in one write, and then sends a ping.
async fn cancel_at_once(socket: &mut TcpStream, calls: u32) {
    const CANCEL: [u8; 4] = [0, 0, 0, 8];
    let streams = (1..=calls).map(|call| 2 * call + 1);
    let frames = streams.flat_map(|it| [get(it), frame(RST_STREAM, 0, it, &CANCEL)]);
    let bytes: Vec<_> = frames.chain([frame(PING, 0, 0, &[0; 8])]).flatten().collect();
    socket.write_all(&bytes).await.unwrap();
}

/// Whether a frame of this kind comes before the connection is ended.
async fn survives_until(socket: &mut TcpStream, kind: u8) -> bool {
    let mut head = [0; 9];
    while soon("a frame", socket.read_exact(&mut head)).await.is_ok() && head[3] != GOAWAY {
        let length = u32::from_be_bytes([0, head[0], head[1], head[2]]);
        socket.read_exact(&mut vec![0; length as usize]).await.unwrap();
        if head[3] == kind {
            return true;
        }
    }
    false
}

#[tokio::test]
async fn many_cancels_at_once_leave_the_other_calls_alone_and_a_flood_ends_the_connection() {
    let (broker, mut agent) = brokered(&[]).await;
    let mut socket = open_http2(&broker).await;
    let first = agent.next().await;
    cancel_at_once(&mut socket, 100).await;
    assert!(survives_until(&mut socket, PING).await);
    first.answer(Response::builder(), "");
    assert!(survives_until(&mut socket, HEADERS).await);

    let mut socket = open_http2(&broker).await;
    assert!(survives_until(&mut socket, SETTINGS).await);
    cancel_at_once(&mut socket, 2000).await;
    assert!(!survives_until(&mut socket, PING).await);
}

#[tokio::test]
async fn a_drain_tells_a_connection_to_close_while_its_call_still_runs() {
    let (broker, mut agent) = brokered(&["--grace-seconds=1000"]).await;
    let mut socket = open_http2(&broker).await;
    let call = agent.next().await;
    broker.process.signal(Signal::TERM);
    assert!(!survives_until(&mut socket, HEADERS).await);
    assert_eq!(broker.metric("broker_inflight_requests").await, 1.0);
    drop(call);
}
