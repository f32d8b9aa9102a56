//! Asks the agent how a task is doing, by the binding and the version on which it was sent.
//!
//! It has none of the caller's credentials, so an agent may well refuse.

use http::{HeaderValue, Method, Request, StatusCode, Uri, header};
use http_body_util::BodyExt;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use serde_json::json;

use crate::{
    AgentAddress,
    agent::{Agent, USER_AGENT},
    call::Call,
    classify::Transport,
    fault::Fault,
    grpc,
    request_body::RequestBody,
    scan::{Outcome, ReplyScanner, Shape, frame_message, is_legacy_grpc},
};

const VERSION: &str = "a2a-version";

pub(crate) struct Inquiry {
    transport: Transport,
    /// Without the query, which may hold a key.
    path: Box<str>,
    version: Option<HeaderValue>,
}

impl Inquiry {
    pub(crate) fn like(call: &Call) -> Self {
        // A copy, since the original would keep the whole head in memory.
        let version = call
            .head
            .headers
            .get(VERSION)
            .and_then(|it| HeaderValue::from_bytes(it.as_bytes()).ok());
        Self { transport: call.class.transport, path: call.head.uri.path().into(), version }
    }

    /// [`Outcome::Error`] if the agent will not say, and nothing if it is not there.
    pub(super) async fn ask(
        &self,
        task: &[u8],
        agent: &Agent,
        grpc: &AgentAddress,
    ) -> Option<Outcome> {
        let Some(request) = self.request(task) else {
            return Some(Outcome::Error);
        };
        let reply = match self.transport {
            Transport::Grpc => agent.grpc(grpc, request).await,
            _ => agent.http(request).await,
        };
        let (head, mut body) = match reply {
            Ok(reply) => reply.into_parts(),
            Err(error) => {
                return (error.fault != Fault::AgentUnreachable).then_some(Outcome::Error);
            }
        };
        let mut scanner = ReplyScanner::new(&head.headers, Shape::Task);
        while let Some(Ok(frame)) = body.frame().await {
            scanner.feed(frame.data_ref().map_or(&[], |data| data));
        }
        Some(match scanner.sighting().outcome {
            outcome if head.status == StatusCode::OK && outcome != Outcome::Unknown => outcome,
            _ => Outcome::Error,
        })
    }

    fn request(&self, task: &[u8]) -> Option<Request<RequestBody>> {
        let path = &*self.path;
        let (method, path, body) = match self.transport {
            Transport::Grpc => {
                let (number, name) = if is_legacy_grpc(path) {
                    (1, [b"tasks/", task].concat())
                } else {
                    (2, task.into())
                };
                let mut message = Vec::new();
                prost::encoding::bytes::encode(number, &name, &mut message);
                (
                    Method::POST,
                    format!("{}/GetTask", path.rsplit_once('/')?.0),
                    frame_message(&message),
                )
            }
            Transport::Rest => {
                // Only what would end the segment is escaped: not every server decodes the rest.
                const SEGMENT: &percent_encoding::AsciiSet =
                    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
                let path = format!(
                    "{}/tasks/{}",
                    path.rsplit_once("/message")?.0,
                    percent_encode(task, SEGMENT)
                );
                (Method::GET, path, Default::default())
            }
            _ => {
                let is_legacy = self
                    .version
                    .as_ref()
                    .is_none_or(|it| it.as_bytes().first().is_none_or(|it| *it == b'0'));
                let params = json!({"id": str::from_utf8(task).ok()?, "historyLength": 0});
                let method = if is_legacy { "tasks/get" } else { "GetTask" };
                let call = json!({"jsonrpc": "2.0", "id": 0, "method": method, "params": params});
                (Method::POST, path.to_owned(), call.to_string().into())
            }
        };
        let mut request = Request::builder().method(method).uri(Uri::try_from(path).ok()?);
        let headers = request.headers_mut()?;
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(header::USER_AGENT, USER_AGENT.clone());
        if self.transport == Transport::Grpc {
            grpc::mark(headers);
        }
        if let Some(version) = &self.version {
            headers.insert(VERSION, version.clone());
        }
        request.body(RequestBody::of(body)).ok()
    }
}
