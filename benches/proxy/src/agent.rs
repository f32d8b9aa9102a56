//! An agent that costs as little as possible, on Unix sockets.

use std::{convert::Infallible, path::Path, sync::Arc, time::Duration};

use anyhow::Result;
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, header};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::Value;
use tokio::{net::UnixListener, time::sleep};

use crate::{
    agent_streams::{self, Events},
    agent_tasks::{
        BODY_BYTES, CONTEXT_ID, LONG_TEXT_BYTES, State, TASK_ID, Task, number_in, tasks,
        with_number,
    },
};

pub(crate) const HTTP_SOCKET: &str = "http.sock";
pub(crate) const GRPC_SOCKET: &str = "grpc.sock";
pub(crate) const CALL_PATH: &str = "/rpc";
pub(crate) const STREAM_PATH: &str = "/stream";
/// A stream of small events, as of a model's tokens.
pub(crate) const TOKENS_PATH: &str = "/tokens";
/// A task with [`LONG_TEXT_BYTES`] of text: in one reply, and as a stream.
pub(crate) const LONG_TASK_PATH: &str = "/long-task";
pub(crate) const CHUNKS_PATH: &str = "/chunks";
/// A request here makes it forget all its tasks.
pub(crate) const FORGET_PATH: &str = "/forget";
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
/// With this one, each list has other tasks than those before it.
pub(crate) const LISTS_APART: &str = "x-lists-apart";
pub(crate) const FILE_BYTES: usize = 20 << 20;
pub(crate) const GRPC_PATH: &str = "/lf.a2a.v1.A2AService/SendMessage";
const GRPC_GET_TASK_PATH: &str = "/lf.a2a.v1.A2AService/GetTask";
const ID: &str = "3f6c1e0a-5b1d-4c55-9d0e-7a1f0c2b9e11";

/// `template`, with its `@` grown until it is [`BODY_BYTES`] long.
fn padded(template: &str) -> Bytes {
    template.replace('@', &"x".repeat(BODY_BYTES + 1 - template.len())).into()
}

/// Such a body with more text, so that it has `bytes` in all.
pub(crate) fn grown(body: &[u8], bytes: usize) -> Option<Bytes> {
    let (before, after) = body.split_at(body.windows(4).position(|it| it == b"xxxx")?);
    Some([before, &vec![b'x'; bytes - body.len()], after].concat().into())
}

/// The method comes last, as the Python 0.3 SDK may send it, so the whole body has to be scanned.
pub(crate) fn jsonrpc_request() -> Bytes {
    padded(
        r#"{"jsonrpc":"2.0","params":{"message":{"messageId":"3f6c1e0a-5b1d-4c55-9d0e-7a1f0c2b9e11","role":"ROLE_USER","parts":[{"text":"@"}]}},"id":"8d1f4a52-0c7e-4d0b-b6a3-2e9c5f7d1a40","method":"SendMessage"}"#,
    )
}

pub(crate) fn jsonrpc_stream_request() -> Bytes {
    padded(
        r#"{"jsonrpc":"2.0","params":{"message":{"messageId":"1","role":"ROLE_USER","parts":[{"text":"@"}]}},"id":1,"method":"SendStreamingMessage"}"#,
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

/// A `SendMessageRequest` from a user.
pub(crate) fn grpc_request() -> Bytes {
    let role = vec![4 << 3, 1];
    padded_grpc(|part| field(2, &[field(1, &[ID.into()]), role.clone(), field(5, &[part])]))
}

/// A `SendMessageResponse` with a completed task.
fn grpc_reply() -> Bytes {
    padded_grpc(|part| field(1, &[grpc_task(State::Completed, part)]))
}

/// A `Task` whose ids are yet to be numbered.
fn grpc_task(state: State, part: Vec<u8>) -> Vec<u8> {
    let (id, context) = (field(1, &[TASK_ID.into()]), field(2, &[CONTEXT_ID.into()]));
    let artifact = field(4, &[field(1, &["a".into()]), field(4, &[part])]);
    [id, context, field(3, &[vec![1 << 3, state as u8]]), artifact].concat()
}

/// The reply to a `GetTaskRequest`, unless there is no such task.
fn grpc_task_for(request: &[u8]) -> Option<Bytes> {
    let prefix = TASK_ID.trim_end_matches('#').as_bytes();
    let at = request.windows(prefix.len()).position(|it| it == prefix)?;
    let number = number_in(str::from_utf8(request.get(at..at + TASK_ID.len())?).ok()?)?;
    let Task { state, text_bytes } = *tasks().get(number)?;
    let task = grpc_task(state, field(1, &[vec![b'x'; text_bytes.into()]]));
    Some(framed(&with_number(&task, number)))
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

/// A reply with a completed task.
struct Reply {
    template: Bytes,
    task: Task,
}

impl Reply {
    fn new(template: Bytes) -> Self {
        let text = template.split(|byte| *byte != b'x').map(<[u8]>::len).max().unwrap_or(0);
        Self { template, task: Task { state: State::Completed, text_bytes: text as u16 } }
    }

    fn of_new_task(&self) -> Bytes {
        with_number(&self.template, tasks().add(self.task)).into()
    }
}

struct Bodies {
    jsonrpc: Reply,
    long: Reply,
    jsonrpc_0_3: Reply,
    rest: Reply,
    grpc: Reply,
}

pub(crate) async fn serve(directory: &Path) -> Result<()> {
    let ids = format!(r#""id":"{TASK_ID}","contextId":"{CONTEXT_ID}""#);
    let in_jsonrpc = |result: &str| format!(r#"{{"jsonrpc":"2.0","id":1,"result":{result}}}"#);
    let result = format!(
        r#"{{"task":{{{ids},"status":{{"state":"TASK_STATE_COMPLETED"}},"artifacts":[{{"artifactId":"a","parts":[{{"text":"@"}}]}}]}}}}"#
    );
    let result_0_3 = format!(
        r#"{{"kind":"task",{ids},"status":{{"state":"completed"}},"artifacts":[{{"artifactId":"a","parts":[{{"kind":"text","text":"@"}}]}}]}}"#
    );
    let long = in_jsonrpc(&result).replace('@', &"x".repeat(LONG_TEXT_BYTES.into()));
    let bodies = Bodies {
        jsonrpc: Reply::new(padded(&in_jsonrpc(&result))),
        long: Reply::new(long.into()),
        jsonrpc_0_3: Reply::new(padded(&in_jsonrpc(&result_0_3))),
        rest: Reply::new(padded(&result)),
        grpc: Reply::new(grpc_reply()),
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
    // No send is shorter than `BODY_BYTES` unless it was translated, so few requests need parsing.
    let mut start = Vec::new();
    while let Some(frame) = body.frame().await.transpose()? {
        let room = BODY_BYTES - start.len();
        start.extend(frame.data_ref().map_or(&[][..], |it| &it[..room.min(it.len())]));
    }
    let read = (start.len() < BODY_BYTES).then(|| serde_json::from_slice::<Value>(&start).ok());
    let is_read = |it: &Value| it["method"] == "GetTask" || it["method"] == "ListTasks";
    let read = read.flatten().filter(is_read).unwrap_or_default();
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

    let events = |events| {
        let frames = agent_streams::of_new_task(events).map(Frame::data).map(Ok);
        ("text/event-stream", StreamBody::new(frames).boxed_unsync())
    };
    let grpc = |message: Option<Bytes>| {
        let status = HeaderValue::from_static(if message.is_some() { "0" } else { "5" });
        let trailers = HeaderMap::from_iter([(HeaderName::from_static("grpc-status"), status)]);
        let frames = message.map(Frame::data).into_iter().chain([Frame::trailers(trailers)]);
        ("application/grpc", StreamBody::new(stream::iter(frames.map(Ok))).boxed_unsync())
    };

    let (content_type, body) = match path {
        _ if !read.is_null() => {
            json(tasks().answer(&read, head.headers.contains_key(LISTS_APART)).to_string().into())
        }
        CALL_PATH | UPLOAD_PATH => json(bodies.jsonrpc.of_new_task()),
        LONG_TASK_PATH => json(bodies.long.of_new_task()),
        PATH_0_3 if wants_file => json(with_file(
            r#"{"result":{"kind":"message","role":"agent","parts":[{"file":{"bytes":"@"}}]}}"#,
        )),
        PATH_0_3 => json(bodies.jsonrpc_0_3.of_new_task()),
        REST_PATH => json(bodies.rest.of_new_task()),
        CARD_0_3 => json(format!(r#"{{"url":"{PATH_0_3}"}}"#).into()),
        CARD_JSONRPC => card(CALL_PATH, "JSONRPC"),
        CARD_REST => card("/rest", "HTTP+JSON"),
        CARD_GRPC => card("localhost", "GRPC"),
        STREAM_PATH => events(Events::Statuses),
        TOKENS_PATH => events(Events::Tokens),
        CHUNKS_PATH => events(Events::Chunks),
        GRPC_PATH if wants_file => grpc(Some(framed(&field(2, &[file_part()])))),
        GRPC_PATH => grpc(Some(bodies.grpc.of_new_task())),
        GRPC_GET_TASK_PATH => grpc(grpc_task_for(&start)),
        FORGET_PATH => {
            tasks().forget_all();
            json(Bytes::new())
        }
        _ => {
            let paths =
                [CALL_PATH, STREAM_PATH, TOKENS_PATH, UPLOAD_PATH, LONG_TASK_PATH, CHUNKS_PATH];
            let interfaces = paths.map(|path| {
                format!(r#"{{"url":"http://localhost{path}","protocolBinding":"JSONRPC","protocolVersion":"1.0"}}"#)
            });
            let card = format!(r#"{{"supportedInterfaces":[{}]}}"#, interfaces.join(","));
            json(card.into())
        }
    };
    Ok(Response::builder().header(header::CONTENT_TYPE, content_type).body(body)?)
}
