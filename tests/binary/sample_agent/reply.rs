//! Reads the results in a reply as JSON, on any binding.

use a2a_pb::protojson as pb;
use http::HeaderMap;
use http_body_util::BodyExt;
use prost::Message;
use serde::Serialize;
use serde_json::Value;

use super::errors::{self, Reason};
use crate::support::*;

/// A reply that has begun. Dropping it disconnects.
pub(super) struct Reply {
    binding: Binding,
    method: String,
    response: http::Response<reqwest::Body>,
    unread: Vec<u8>,
    trailers: HeaderMap,
}

impl Reply {
    pub(super) fn new(binding: Binding, method: &str, response: reqwest::Response) -> Self {
        let (method, response) = (method.to_owned(), response.into());
        Self { binding, method, response, unread: Vec::new(), trailers: HeaderMap::new() }
    }

    pub(super) fn content_type(&self) -> &str {
        self.response.headers()["content-type"].to_str().unwrap()
    }

    /// The next result or error. There is none once the reply has ended.
    pub(super) async fn next(&mut self) -> Option<Result<Value, Reason>> {
        if self.binding == Binding::Grpc {
            return self.next_grpc().await;
        }
        let mut body = if self.content_type() == "text/event-stream" {
            self.next_event().await?
        } else {
            while self.read().await {}
            let text = String::from_utf8(self.unread.split_off(0)).unwrap();
            serde_json::from_str(&text).unwrap_or_else(|_| panic!("not JSON: {text}"))
        };
        let status = self.response.status().as_u16();
        if self.binding == Binding::Rest {
            return Some(if status == 200 {
                Ok(body)
            } else {
                Err(errors::of_rest(status, &body))
            });
        }
        assert_eq!((status, &body["jsonrpc"], &body["id"]), (200, &"2.0".into(), &7.into()));
        Some(body.get_mut("result").map(Value::take).ok_or_else(|| errors::of_jsonrpc(&body)))
    }

    /// The next event of a stream, which has to come.
    pub(super) async fn event(&mut self) -> Value {
        self.next().await.expect("another event").unwrap()
    }

    /// The events that are left, once the stream has ended without an error.
    pub(super) async fn remaining(mut self) -> Vec<Value> {
        let mut events = Vec::new();
        while let Some(event) = self.next().await {
            events.push(event.unwrap());
        }
        events
    }

    async fn next_event(&mut self) -> Option<Value> {
        loop {
            while let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                let line: Vec<_> = self.unread.drain(..=end).collect();
                if let Some(data) = line.strip_prefix(b"data:") {
                    return Some(serde_json::from_slice(data).unwrap());
                }
            }
            if !self.read().await {
                return None;
            }
        }
    }

    async fn next_grpc(&mut self) -> Option<Result<Value, Reason>> {
        loop {
            if let Some(([_compressed, length @ ..], rest)) = self.unread.split_first_chunk::<5>()
                && let Some(message) = rest.get(..u32::from_be_bytes(*length) as usize)
            {
                let (result, end) = (from_protobuf(&self.method, message), 5 + message.len());
                self.unread.drain(..end);
                return Some(Ok(result));
            }
            if !self.read().await {
                // An error that comes before any message is in the headers.
                let places = [&self.trailers, self.response.headers()];
                let status = places.into_iter().find_map(tonic::Status::from_header_map).unwrap();
                return (status.code() != tonic::Code::Ok).then(|| Err(errors::of_grpc(&status)));
            }
        }
    }

    /// Reads more of the body. Returns false at its end.
    async fn read(&mut self) -> bool {
        let Some(frame) = soon("more of a reply", self.response.frame()).await else {
            return false;
        };
        match frame.unwrap().into_data() {
            Ok(data) => self.unread.extend_from_slice(&data),
            Err(frame) => self.trailers = frame.into_trailers().unwrap(),
        }
        true
    }
}

fn from_protobuf(method: &str, message: &[u8]) -> Value {
    fn decode<T: Default + Message + Serialize>(message: &[u8]) -> String {
        serde_json::to_string(&T::decode(message).unwrap()).unwrap()
    }
    let decode = match method {
        "SendMessage" => decode::<pb::SendMessageResponse>,
        "SendStreamingMessage" | "SubscribeToTask" => decode::<pb::StreamResponse>,
        "GetTask" | "CancelTask" => decode::<pb::Task>,
        "ListTasks" => decode::<pb::ListTasksResponse>,
        "GetExtendedAgentCard" => decode::<pb::AgentCard>,
        _ => panic!("{method} has succeeded"),
    };
    // The JSON is made here and not by the agent, so give it the form that the agent's must have.
    let mut result: Value = serde_json::from_str(&decode(message).replace("+00:00", "Z")).unwrap();
    if method == "ListTasks" {
        let page = result.as_object_mut().unwrap();
        page.entry("tasks").or_insert(Value::Array(Vec::new()));
        page.entry("nextPageToken").or_insert("".into());
        page.entry("totalSize").or_insert(0.into());
    }
    result
}
