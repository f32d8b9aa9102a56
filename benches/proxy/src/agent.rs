//! An agent that costs as little as possible, on Unix sockets.

use std::{
    convert::Infallible,
    path::Path,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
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
pub(crate) const UPLOAD_PATH: &str = "/upload";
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
    let message = with(2 * length - with(length).len());
    [&[0], &(length as u32).to_be_bytes()[..], &message].concat().into()
}

/// A length-delimited protobuf field.
fn field(number: u32, pieces: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost::encoding::bytes::encode(number, &pieces.concat(), &mut bytes);
    bytes
}

#[derive(Clone)]
struct Bodies {
    reply: Bytes,
    event: Bytes,
    message: Bytes,
}

pub(crate) async fn serve(directory: &Path) -> Result<()> {
    let bodies = Bodies {
        reply: padded(
            r##"{"jsonrpc":"2.0","id":1,"result":{"task":{"id":"3f6c1e0a-5b1d-4c55-9d0e-############","contextId":"8d1f4a52-0c7e-4d0b-b6a3-############","status":{"state":"TASK_STATE_COMPLETED"},"artifacts":[{"parts":[{"text":"@"}]}]}}}"##,
        ),
        event: padded(
            "data: {\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"statusUpdate\":{\"taskId\":\"t\",\"status\":{\"state\":\"TASK_STATE_WORKING\",\"message\":{\"parts\":[{\"text\":\"@\"}]}}}}}\n\n",
        ),
        message: grpc_reply(),
    };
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
    bodies: Bodies,
) -> Result<Response<UnsyncBoxBody<Bytes, Infallible>>> {
    let (head, mut body) = request.into_parts();
    let path = head.uri.path();
    if path == UPLOAD_PATH {
        // The agent is slow to read, so that every buffer between it and the caller fills up.
        sleep(Duration::from_secs(2)).await;
    }
    while body.frame().await.transpose()?.is_some() {}

    let (content_type, body) = match path {
        CALL_PATH | UPLOAD_PATH => {
            ("application/json", Full::new(with_new_ids(&bodies.reply)).boxed_unsync())
        }
        STREAM_PATH => {
            let first = stream::iter([bodies.event.clone()]);
            let later = stream::repeat(bodies.event).then(async |event| {
                sleep(EVENT_PERIOD).await;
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
            let frames = [Ok(Frame::data(bodies.message)), Ok(Frame::trailers(status))];
            ("application/grpc", StreamBody::new(stream::iter(frames)).boxed_unsync())
        }
        _ => {
            let interfaces = [CALL_PATH, STREAM_PATH, UPLOAD_PATH].map(|path| {
                format!(r#"{{"url":"http://localhost{path}","protocolBinding":"JSONRPC"}}"#)
            });
            let card = format!(r#"{{"supportedInterfaces":[{}]}}"#, interfaces.join(","));
            ("application/json", Full::from(card).boxed_unsync())
        }
    };
    Ok(Response::builder().header(header::CONTENT_TYPE, content_type).body(body)?)
}
