//! An agent that costs as little as possible, on Unix sockets.

use std::{
    convert::Infallible,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::Result;
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{HeaderMap, HeaderValue, Request, Response, header};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{net::UnixListener, time::sleep};

pub(crate) const HTTP_SOCKET: &str = "http.sock";
pub(crate) const GRPC_SOCKET: &str = "grpc.sock";
pub(crate) const CALL_PATH: &str = "/rpc";
pub(crate) const STREAM_PATH: &str = "/stream";
/// A stream of small events, as of a model's tokens.
pub(crate) const TOKENS_PATH: &str = "/tokens";
pub(crate) const TOKEN_PERIOD: Duration = Duration::from_millis(50);
const TOKEN_EVENT: &str = "data: {\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"artifactUpdate\":{\"taskId\":\"3f6c1e0a-5b1d-4c55-9d0e-7a1f0c2b9e11\",\"contextId\":\"8d1f4a52-0c7e-4d0b-b6a3-2e9c5f7d1a40\",\"artifact\":{\"artifactId\":\"a\",\"parts\":[{\"text\":\" word\"}]},\"append\":true}}}\n\n";
pub(crate) const UPLOAD_PATH: &str = "/upload";
/// Where it serves the other dialects.
const PATH_0_3: &str = "/rpc-0.3";
const REST_PATH: &str = "/rest/message:send";
/// At each of these it has a card that lists only one dialect.
pub(crate) const CARD_0_3: &str = "/card/0.3";
pub(crate) const CARD_JSONRPC: &str = "/card/jsonrpc";
pub(crate) const CARD_REST: &str = "/card/rest";
pub(crate) const CARD_GRPC: &str = "/card/grpc";
/// With this header, a request on JSON-RPC of 0.3 or on gRPC gets a reply with a file.
pub(crate) const WANTS_FILE: &str = "x-wants-file";
pub(crate) const FILE_BYTES: usize = 20 << 20;
pub(crate) const GRPC_PATH: &str = "/lf.a2a.v1.A2AService/SendMessage";
/// The size of each request, reply and event.
pub(crate) const BODY_BYTES: usize = 500;
pub(crate) const EVENT_PERIOD: Duration = Duration::from_secs(1);
const ID: &str = "3f6c1e0a-5b1d-4c55-9d0e-7a1f0c2b9e11";

/// `template`, with its `@` grown until it is [`BODY_BYTES`] long.
fn padded(template: &str) -> Bytes {
    template.replace('@', &"x".repeat(BODY_BYTES + 1 - template.len())).into()
}

/// The method comes last, as the Python 0.3 SDK may send it, so the whole body has to be scanned.
pub(crate) fn jsonrpc_request() -> Bytes {
    padded(
        r#"{"jsonrpc":"2.0","params":{"message":{"messageId":"3f6c1e0a-5b1d-4c55-9d0e-7a1f0c2b9e11","role":"ROLE_USER","parts":[{"text":"@"}]}},"id":"8d1f4a52-0c7e-4d0b-b6a3-2e9c5f7d1a40","method":"SendMessage"}"#,
    )
}

pub(crate) fn jsonrpc_0_3_request() -> Bytes {
    padded(
        r#"{"jsonrpc":"2.0","params":{"message":{"kind":"message","messageId":"3f6c1e0a-5b1d-4c55-9d0e-7a1f0c2b9e11","role":"user","parts":[{"kind":"text","text":"@"}]}},"id":"8d1f4a52-0c7e-4d0b-b6a3-2e9c5f7d1a40","method":"message/send"}"#,
    )
}

pub(crate) fn rest_request() -> Bytes {
    padded(
        r#"{"message":{"messageId":"3f6c1e0a-5b1d-4c55-9d0e-7a1f0c2b9e11","role":"ROLE_USER","parts":[{"text":"@"}]}}"#,
    )
}

/// `template`, with a file of [`FILE_BYTES`] in base64 in the place of its `@`.
fn with_file(template: &str) -> Bytes {
    template.replace('@', &"AAAA".repeat(FILE_BYTES.div_ceil(3))).into()
}

pub(crate) fn jsonrpc_request_with_file() -> Bytes {
    with_file(
        r#"{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":{"messageId":"1","role":"ROLE_USER","parts":[{"raw":"@"}]}}}"#,
    )
}

pub(crate) fn grpc_request_with_file() -> Bytes {
    framed(&field(2, &[field(1, &[ID.into()]), vec![4 << 3, 1], file_part()]))
}

/// The `parts` of a `Message`.
fn file_part() -> Vec<u8> {
    field(5, &[field(2, &[vec![0; FILE_BYTES]])])
}

fn framed(message: &[u8]) -> Bytes {
    [&[0], &(message.len() as u32).to_be_bytes()[..], message].concat().into()
}

/// A request that names a task or a context, so that a broker in a set has to find its owner.
pub(crate) fn jsonrpc_request_naming(field: &str, id: &str) -> Bytes {
    let message = format!(
        r#"{{"messageId":"1","role":"ROLE_USER","parts":[{{"text":"@"}}],"{field}":"{id}"}}"#
    );
    padded(&format!(
        r#"{{"jsonrpc":"2.0","params":{{"message":{message}}},"id":1,"method":"SendMessage"}}"#
    ))
}

/// Writes a new number over each run of `#`, so that every task and context has its own id.
fn with_new_ids(template: &[u8]) -> Bytes {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let (mut reply, number) = (template.to_vec(), NEXT.fetch_add(1, Relaxed));
    for id in reply.split_mut(|byte| *byte != b'#').filter(|run| !run.is_empty()) {
        id.iter_mut()
            .zip((0..64).step_by(4))
            .for_each(|(byte, shift)| *byte = b"0123456789abcdef"[(number >> shift & 15) as usize]);
    }
    reply.into()
}

/// A `SendMessageRequest` from a user.
pub(crate) fn grpc_request() -> Bytes {
    let role = vec![4 << 3, 1];
    padded_grpc(|part| field(2, &[field(1, &[ID.into()]), role.clone(), field(5, &[part])]))
}

/// A `SendMessageResponse` with a completed task.
fn grpc_reply() -> Bytes {
    padded_grpc(|part| {
        let [id, context] = [1, 2].map(|number| field(number, &[ID.into()]));
        let (status, artifact) = (field(3, &[vec![1 << 3, 3]]), field(4, &[field(4, &[part])]));
        field(1, &[id, context, status, artifact])
    })
}

/// A message around a text part, which is grown until the frame is [`BODY_BYTES`] long.
fn padded_grpc(around: impl Fn(Vec<u8>) -> Vec<u8>) -> Bytes {
    let (with, length) = (|text| around(field(1, &[vec![b'x'; text]])), BODY_BYTES - 5);
    framed(&with(2 * length - with(length).len()))
}

/// A length-delimited protobuf field.
fn field(number: u32, pieces: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost::encoding::bytes::encode(number, &pieces.concat(), &mut bytes);
    bytes
}

struct Bodies {
    reply: Bytes,
    reply_0_3: Bytes,
    rest_reply: Bytes,
    event: Bytes,
    message: Bytes,
}

pub(crate) async fn serve(directory: &Path) -> Result<()> {
    let bodies = Bodies {
        reply: padded(
            r##"{"jsonrpc":"2.0","id":1,"result":{"task":{"id":"3f6c1e0a-5b1d-4c55-9d0e-############","contextId":"8d1f4a52-0c7e-4d0b-b6a3-############","status":{"state":"TASK_STATE_COMPLETED"},"artifacts":[{"parts":[{"text":"@"}]}]}}}"##,
        ),
        reply_0_3: padded(
            r##"{"jsonrpc":"2.0","id":1,"result":{"kind":"task","id":"3f6c1e0a-5b1d-4c55-9d0e-############","contextId":"8d1f4a52-0c7e-4d0b-b6a3-############","status":{"state":"completed"},"artifacts":[{"parts":[{"kind":"text","text":"@"}]}]}}"##,
        ),
        rest_reply: padded(
            r##"{"task":{"id":"3f6c1e0a-5b1d-4c55-9d0e-############","contextId":"8d1f4a52-0c7e-4d0b-b6a3-############","status":{"state":"TASK_STATE_COMPLETED"},"artifacts":[{"parts":[{"text":"@"}]}]}}"##,
        ),
        event: padded(
            "data: {\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"statusUpdate\":{\"taskId\":\"t\",\"status\":{\"state\":\"TASK_STATE_WORKING\",\"message\":{\"parts\":[{\"text\":\"@\"}]}}}}}\n\n",
        ),
        message: grpc_reply(),
    };
    let bodies = Arc::new(bodies);
    let service = service_fn(move |request| answer(request, bodies.clone()));
    let grpc = UnixListener::bind(directory.join(GRPC_SOCKET))?;
    let http = UnixListener::bind(directory.join(HTTP_SOCKET))?;
    loop {
        tokio::select! {
            stream = http.accept() => {
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream?.0), service.clone()));
            }
            stream = grpc.accept() => {
                let builder = http2::Builder::new(TokioExecutor::new());
                tokio::spawn(builder.serve_connection(TokioIo::new(stream?.0), service.clone()));
            }
        }
    }
}

async fn answer(
    request: Request<Incoming>,
    bodies: Arc<Bodies>,
) -> Result<Response<UnsyncBoxBody<Bytes, Infallible>>> {
    let (head, mut body) = request.into_parts();
    let path = head.uri.path();
    if path == UPLOAD_PATH {
        // The agent is slow to read, so that every buffer between it and the caller fills up.
        sleep(Duration::from_secs(2)).await;
    }
    while body.frame().await.transpose()?.is_some() {}
    let wants_file = head.headers.contains_key(WANTS_FILE);
    let json = |body: Bytes| ("application/json", Full::new(body).boxed_unsync());
    let card = |url: &str, binding: &str| {
        json(
            format!(
                r#"{{"supportedInterfaces":[{{"url":"{url}","protocolBinding":"{binding}"}}]}}"#
            )
            .into(),
        )
    };

    let (content_type, body) = match path {
        CALL_PATH | UPLOAD_PATH => json(with_new_ids(&bodies.reply)),
        PATH_0_3 if wants_file => json(with_file(
            r#"{"result":{"kind":"message","role":"agent","parts":[{"file":{"bytes":"@"}}]}}"#,
        )),
        PATH_0_3 => json(with_new_ids(&bodies.reply_0_3)),
        REST_PATH => json(with_new_ids(&bodies.rest_reply)),
        CARD_0_3 => json(format!(r#"{{"url":"{PATH_0_3}"}}"#).into()),
        CARD_JSONRPC => card(CALL_PATH, "JSONRPC"),
        CARD_REST => card("/rest", "HTTP+JSON"),
        CARD_GRPC => card("localhost", "GRPC"),
        STREAM_PATH | TOKENS_PATH => {
            let (event, period) = match path {
                TOKENS_PATH => (Bytes::from(TOKEN_EVENT), TOKEN_PERIOD),
                _ => (bodies.event.clone(), EVENT_PERIOD),
            };
            let first = stream::iter([event.clone()]);
            let later = stream::repeat(event).then(move |event| async move {
                sleep(period).await;
                event
            });
            (
                "text/event-stream",
                StreamBody::new(first.chain(later).map(Frame::data).map(Ok)).boxed_unsync(),
            )
        }
        GRPC_PATH => {
            let status =
                HeaderMap::from_iter([("grpc-status".try_into()?, HeaderValue::from_static("0"))]);
            let message =
                if wants_file { framed(&field(2, &[file_part()])) } else { bodies.message.clone() };
            let frames = [Ok(Frame::data(message)), Ok(Frame::trailers(status))];
            ("application/grpc", StreamBody::new(stream::iter(frames)).boxed_unsync())
        }
        _ => {
            let interfaces = [CALL_PATH, STREAM_PATH, TOKENS_PATH, UPLOAD_PATH].map(|path| {
                format!(r#"{{"url":"http://localhost{path}","protocolBinding":"JSONRPC"}}"#)
            });
            let card = format!(r#"{{"supportedInterfaces":[{}]}}"#, interfaces.join(","));
            json(card.into())
        }
    };
    Ok(Response::builder().header(header::CONTENT_TYPE, content_type).body(body)?)
}
