//! Writes a caller's requests.
//!
//! There are three forms of JSON: that of 1.0, that of 0.3's JSON-RPC, and that of 0.3's protobuf,
//! which its REST uses too.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{HeaderValue, Request};
use serde_json::{Map, Value, json};

use super::{
    codec::CodecError,
    write::{base_url, write_request},
};
use crate::{
    headers::A2A_VERSION,
    operations::{Binding, Operation, Version},
};

/// One interface of an agent.
#[derive(Clone, Debug)]
pub struct Target {
    /// An `http` or `https` URL, also for gRPC.
    pub url: String,
    /// Its binding.
    pub binding: Binding,
    /// Its version.
    pub version: Version,
    /// The tenant that the card gives for it, or empty.
    pub tenant: String,
}

/// A message from the user. What is empty is left out.
#[derive(Debug, Default)]
pub struct UserMessage {
    /// Unique to this message.
    pub id: String,
    /// The task that it continues.
    pub task: String,
    /// The context that it belongs to.
    pub context: String,
    /// Its text.
    pub text: String,
    /// A JSON object that follows the text.
    pub data: Option<Map<String, Value>>,
    /// Files that follow those.
    pub files: Vec<File>,
}

/// A file in a message.
#[derive(Debug)]
pub struct File {
    /// Its name, without a folder.
    pub name: String,
    /// Such as `text/plain`.
    pub media_type: String,
    /// Its bytes, or where they are.
    pub content: Content,
}

/// How a file is given.
#[derive(Debug)]
pub enum Content {
    /// In the message itself.
    Bytes(Vec<u8>),
    /// By a URL, from which the agent fetches it.
    Url(String),
}

/// What to ask of an agent.
#[derive(Clone, Copy, Debug)]
pub enum Call<'a> {
    /// Send a message, and wait for the result.
    Send(&'a UserMessage),
    /// Send a message, and get its task at once.
    Start(&'a UserMessage),
    /// Send a message, and get its events as they happen.
    Stream(&'a UserMessage),
    /// Get the task with this id.
    GetTask(&'a str),
    /// Cancel the task with this id.
    Cancel(&'a str),
    /// List tasks, in A2A 1.0. It has the fields of a `ListTasksRequest`.
    List(&'a Map<String, Value>),
}

impl<'a> Call<'a> {
    /// The message of a send.
    pub fn message(self) -> Option<&'a UserMessage> {
        match self {
            Self::Send(message) | Self::Start(message) | Self::Stream(message) => Some(message),
            Self::GetTask(_) | Self::Cancel(_) | Self::List(_) => None,
        }
    }

    /// Its operation.
    pub fn operation(self) -> Operation {
        match self {
            Self::Send(_) | Self::Start(_) => Operation::SendMessage,
            Self::Stream(_) => Operation::SendStreamingMessage,
            Self::GetTask(_) => Operation::GetTask,
            Self::Cancel(_) => Operation::CancelTask,
            Self::List(_) => Operation::ListTasks,
        }
    }
}

impl Target {
    /// The HTTP request for a call.
    pub fn request(&self, call: Call) -> Result<Request<Bytes>, CodecError> {
        let (&Self { binding, version, .. }, operation) = (self, call.operation());
        let base = base_url(&self.url, binding, version, &self.tenant);
        let mut request = write_request(operation, self.params(call), (binding, version), &base)?;
        request.headers_mut().insert(A2A_VERSION, HeaderValue::from_static(version.text()));
        Ok(request)
    }

    fn params(&self, call: Call) -> Value {
        let mut params = match (call, self.version) {
            (Call::GetTask(id) | Call::Cancel(id), _) => json!({"id": id}),
            (Call::List(fields), _) => fields.clone().into(),
            (Call::Send(message) | Call::Start(message), Version::V0_3) => {
                let is_blocking = matches!(call, Call::Send(_));
                // The .NET SDK requires the list, in which none means any.
                let configuration = json!({"blocking": is_blocking, "acceptedOutputModes": []});
                json!({"message": self.message(message), "configuration": configuration})
            }
            (Call::Start(message), _) => {
                json!({"message": self.message(message), "configuration": {"returnImmediately": true}})
            }
            (Call::Send(message) | Call::Stream(message), _) => {
                json!({"message": self.message(message)})
            }
        };
        if self.version == Version::V1_0 && !self.tenant.is_empty() {
            params["tenant"] = self.tenant.as_str().into();
        }
        params
    }

    fn message(&self, UserMessage { id, task, context, text, data, files }: &UserMessage) -> Value {
        let is_jsonrpc_0_3 = (self.version, self.binding) == (Version::V0_3, Binding::JsonRpc);
        let has_text = !text.is_empty() || files.is_empty() && data.is_none();
        let text = has_text.then(|| match is_jsonrpc_0_3 {
            true => json!({"kind": "text", "text": text}),
            false => json!({"text": text}),
        });
        let data = data.as_ref().map(|data| match self.version {
            Version::V1_0 => json!({"data": data}),
            _ if is_jsonrpc_0_3 => json!({"kind": "data", "data": data}),
            _ => json!({"data": {"data": data}}),
        });
        let file = |File { name, media_type, content }: &File| {
            // The field in each of the three forms.
            let (field, value) = match content {
                Content::Bytes(it) => {
                    (["raw", "bytes", "fileWithBytes"], BASE64_STANDARD.encode(it))
                }
                Content::Url(url) => (["url", "uri", "fileWithUri"], url.clone()),
            };
            match self.version {
                Version::V1_0 => {
                    json!({field[0]: value, "filename": name, "mediaType": media_type})
                }
                _ if is_jsonrpc_0_3 => {
                    json!({"kind": "file", "file": {field[1]: value, "name": name, "mimeType": media_type}})
                }
                _ => json!({"file": {field[2]: value, "name": name, "mimeType": media_type}}),
            }
        };
        let parts: Vec<_> = text.into_iter().chain(data).chain(files.iter().map(file)).collect();
        let mut message = match self.version {
            Version::V1_0 => json!({"role": "ROLE_USER", "parts": parts}),
            _ if is_jsonrpc_0_3 => json!({"kind": "message", "role": "user", "parts": parts}),
            _ => json!({"role": "ROLE_USER", "content": parts}),
        };
        for (field, value) in [("messageId", id), ("taskId", task), ("contextId", context)] {
            if !value.is_empty() {
                message[field] = value.as_str().into();
            }
        }
        message
    }
}
