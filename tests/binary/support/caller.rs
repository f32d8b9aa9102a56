//! Calls on each binding, and what comes back.

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use reqwest::{Client, ClientBuilder, RequestBuilder, redirect::Policy};
use serde_json::Value;
use tokio::task::JoinHandle;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Binding {
    JsonRpc,
    Rest,
    Grpc,
}

impl Binding {
    pub(crate) const ALL: [Self; 3] = [Self::JsonRpc, Self::Rest, Self::Grpc];

    /// The series of metric `name` for this binding.
    pub(crate) fn series(self, name: &str) -> String {
        format!("{name}{{transport=\"{}\"}}", format!("{self:?}").to_lowercase())
    }

    /// One message of a stream.
    pub(crate) fn event(self, json: &str) -> Bytes {
        match self {
            Self::Grpc => grpc_frame(json.as_bytes()),
            _ => format!("data: {json}\n\n").into(),
        }
    }
}

pub(crate) fn client() -> ClientBuilder {
    Client::builder().no_proxy().redirect(Policy::none()).tls_certs_only([])
}

pub(crate) fn plain_client() -> Client {
    client().build().unwrap()
}

pub(crate) fn grpc_frame(message: &[u8]) -> Bytes {
    [&[0], &(message.len() as u32).to_be_bytes()[..], message].concat().into()
}

/// A call on its own connection. Dropping it disconnects.
pub(crate) struct Pending(JoinHandle<reqwest::Result<reqwest::Response>>);

pub(crate) fn start(request: RequestBuilder) -> Pending {
    Pending(tokio::spawn(request.send()))
}

/// Makes a call that needs no help from the test, and reads all of its reply.
pub(crate) async fn fetch(request: RequestBuilder) -> Answer {
    start(request).answer().await
}

impl Pending {
    pub(crate) async fn head(mut self) -> Reply {
        Reply(soon("a reply", &mut self.0).await.unwrap().unwrap().into())
    }

    /// Unlike the others it can be cancelled, and the call then goes on.
    pub(crate) async fn until_answered(&mut self) {
        let _ = (&mut self.0).await;
    }

    pub(crate) async fn answer(self) -> Answer {
        self.head().await.rest().await
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// A reply that has begun.
pub(crate) struct Reply(http::Response<reqwest::Body>);

impl Reply {
    /// Waits for exactly these bytes.
    pub(crate) async fn expect(&mut self, expected: &[u8]) {
        let mut got = Vec::new();
        while got.len() < expected.len() {
            let frame = soon("more of a reply", self.0.frame()).await;
            got.extend(frame.unwrap().unwrap().into_data().unwrap());
        }
        assert_eq!(got, expected);
    }

    pub(crate) async fn rest(self) -> Answer {
        let (head, mut body) = self.0.into_parts();
        let (status, headers) = (head.status, head.headers);
        let mut answer = Answer { status, headers, body: Vec::new(), was_aborted: false };
        while let Some(frame) = soon("the end of a reply", body.frame()).await {
            let Ok(frame) = frame else {
                return Answer { was_aborted: true, ..answer };
            };
            match frame.into_data() {
                Ok(data) => answer.body.extend_from_slice(&data),
                Err(frame) => answer.headers.extend(frame.into_trailers().unwrap()),
            }
        }
        answer
    }
}

#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    /// With the trailers.
    pub(crate) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
    pub(crate) was_aborted: bool,
}

impl Answer {
    pub(crate) fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    /// Whether it is complete and no error, on any binding.
    pub(crate) fn is_ok(&self) -> bool {
        let is_grpc = self.headers.get("content-type").is_some_and(|it| it == "application/grpc");
        self.status == 200 && !self.was_aborted && (!is_grpc || self.headers["grpc-status"] == "0")
    }

    /// Checks that it is the broker's own error, in the shape of `binding`.
    #[track_caller]
    pub(crate) fn assert_fault(&self, binding: Binding, status: u16, reason: &str) {
        if binding == Binding::Grpc {
            assert_eq!(self.status, 200);
            let code = match status {
                403 => Code::PermissionDenied,
                429 => Code::ResourceExhausted,
                _ => Code::Unavailable,
            };
            return self.assert_grpc_error(code, reason);
        }
        assert_eq!(self.status, status, "{}", self.text());
        assert_eq!(self.headers["content-type"], "application/json");
        assert_error(binding, &self.json(), reason);
    }

    #[track_caller]
    pub(crate) fn assert_grpc_error(&self, code: Code, reason: &str) {
        let status = Status::from_header_map(&self.headers).unwrap();
        let info = status.get_details_error_info().expect("an ErrorInfo");
        assert_eq!((status.code(), &*info.reason), (code, reason));
        assert_eq!(info.domain, "kynomesh.kyno.sh");
    }

    /// Checks that a stream ended in a way that no client can take for a clean end.
    #[track_caller]
    pub(crate) fn assert_broken(&self, binding: Binding, reason: &str) {
        if binding == Binding::Grpc {
            return self.assert_grpc_error(Code::Unavailable, reason);
        }
        assert!(self.was_aborted);
        let (_, error) = self.text().split_once("event: error\ndata: ").expect("an error event");
        assert_error(binding, &serde_json::from_str(error).unwrap(), reason);
    }
}

#[track_caller]
fn assert_error(binding: Binding, body: &Value, reason: &str) {
    let details = if binding == Binding::JsonRpc {
        assert_eq!((&body["jsonrpc"], &body["id"]), (&"2.0".into(), &"call-7".into()));
        &body["error"]["data"]
    } else {
        &body["error"]["details"]
    };
    assert_eq!(details[0]["reason"], reason, "{body}");
}
