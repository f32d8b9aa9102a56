//! Builds a `GetTask` or `CancelTask` request in the binding and version of an earlier call.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Request};
use percent_encoding::percent_encode;
use prost::Message;
use serde_json::json;

use crate::{
    call_info::{CallInfo, Endpoint},
    caller::CALLER_HEADER,
    client::write_request,
    headers::{A2A_EXTENSIONS, A2A_EXTENSIONS_0_3, A2A_VERSION},
    operations::{Binding, Operation, Version},
    path::ESCAPED,
    translate::{Dialect, Offer, request_headers},
};

/// The headers without which an agent may refuse a call, apart from credentials.
static KEPT_HEADERS: [HeaderName; 4] =
    [A2A_VERSION, A2A_EXTENSIONS, CALLER_HEADER, A2A_EXTENSIONS_0_3];

/// What is kept of a call, in order to ask about a task where that call went. It holds none of the
/// caller's credentials, so an agent may refuse to answer.
#[derive(Clone)]
pub struct GetTask {
    binding: Binding,
    version: Version,
    tenant: Vec<u8>,
    path: Box<str>,
    /// The query's `A2A-Version=…`. The rest of it may hold a key.
    version_parameter: Option<Box<str>>,
    headers: Vec<(HeaderName, HeaderValue)>,
}

/// The stored form of a [`GetTask`]. Fields may be added, and a number is never used again.
#[derive(Message)]
struct Stored {
    /// [`STORED_FORMAT`].
    #[prost(uint32, tag = "1")]
    format: u32,
    /// The index in [`Dialect::EACH`].
    #[prost(uint32, tag = "2")]
    dialect: u32,
    #[prost(bytes, tag = "3")]
    tenant: Vec<u8>,
    #[prost(string, tag = "4")]
    path: String,
    #[prost(string, optional, tag = "5")]
    version_parameter: Option<String>,
    #[prost(message, repeated, tag = "6")]
    headers: Vec<StoredHeader>,
}

#[derive(Message)]
struct StoredHeader {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(bytes, tag = "2")]
    value: Vec<u8>,
}

/// Raised only by a change that earlier readers would get wrong.
const STORED_FORMAT: u32 = 1;

impl GetTask {
    /// Follows the example of `request`, which is a send, a call about a task, or any JSON-RPC call.
    pub fn like<B>(call: &CallInfo, request: &Request<B>) -> Option<Self> {
        // A copy, because the original value would keep the whole head in memory.
        let copy = |value: &HeaderValue| HeaderValue::from_bytes(value.as_bytes()).ok();
        let values_of = |name: &'static HeaderName| {
            let values = request.headers().get_all(name).into_iter();
            values.filter_map(move |value| Some((name.clone(), copy(value)?)))
        };
        let is_version = |pair: &&str| {
            pair.split_once('=').is_some_and(|it| it.0.eq_ignore_ascii_case(A2A_VERSION.as_str()))
        };
        let version_parameter = request.uri().query().and_then(|it| it.split('&').find(is_version));
        Some(Self {
            binding: call.endpoint.binding?,
            version: call.endpoint.version,
            tenant: call.tenant.clone(),
            path: request.uri().path().into(),
            version_parameter: version_parameter.map(Box::from),
            headers: KEPT_HEADERS.iter().flat_map(values_of).collect(),
        })
    }

    /// Makes it ask in the agent's own dialect, if `offer` says that its example was translated.
    pub fn follow_translation(&mut self, offer: &Offer) {
        let (binding, version, operation) = (Some(self.binding), self.version, Operation::GetTask);
        let endpoint = Endpoint { binding, version, operation };
        let Some(agent) = offer.upstream_for(endpoint, &self.path, &HeaderMap::new()) else {
            return;
        };
        (self.binding, self.version) = (agent.dialect.binding(), agent.dialect.version());
        if version == Version::V0_3 {
            self.tenant = agent.tenant.clone().into();
        }
        let prefix = agent.path.split('?').next().unwrap_or_default().trim_end_matches('/');
        self.path = match (self.binding, percent_encode(&self.tenant, ESCAPED)) {
            (Binding::JsonRpc, _) => agent.path.clone(),
            (Binding::Rest, _) if self.version == Version::V0_3 => format!("{prefix}/v1/tasks/"),
            (Binding::Rest, _) if self.tenant.is_empty() => format!("{prefix}/tasks/"),
            (Binding::Rest, tenant) => format!("{prefix}/{tenant}/tasks/"),
            (Binding::Grpc, _) => format!("/{}/", self.version.grpc_service()),
        }
        .into();
        let headers = request_headers(&self.headers.drain(..).collect(), agent.dialect, false);
        let kept = headers.iter().filter(|(name, _)| KEPT_HEADERS.contains(name));
        self.headers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        self.version_parameter = None;
    }

    /// The dialect in which it asks, and so that of the reply.
    pub fn dialect(&self) -> Dialect {
        Dialect::new(self.binding, self.version)
    }

    /// The tenant that it names, or empty.
    pub fn tenant(&self) -> &[u8] {
        &self.tenant
    }

    /// The form in which it is stored.
    pub fn to_bytes(&self) -> Vec<u8> {
        let header = |(name, value): &(HeaderName, HeaderValue)| StoredHeader {
            name: name.to_string(),
            value: value.as_bytes().into(),
        };
        let stored = Stored {
            format: STORED_FORMAT,
            dialect: self.dialect() as u32,
            tenant: self.tenant.clone(),
            path: self.path.to_string(),
            version_parameter: self.version_parameter.as_deref().map(String::from),
            headers: self.headers.iter().map(header).collect(),
        };
        stored.encode_to_vec()
    }

    /// Reads what [`Self::to_bytes`] has written.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let stored = Stored::decode(bytes).ok().filter(|it| it.format == STORED_FORMAT)?;
        let dialect = Dialect::EACH.get(stored.dialect as usize)?;
        let header = |it: StoredHeader| Some((it.name.try_into().ok()?, it.value.try_into().ok()?));
        Some(Self {
            binding: dialect.binding(),
            version: dialect.version(),
            tenant: stored.tenant,
            path: stored.path.into(),
            version_parameter: stored.version_parameter.map(Box::from),
            headers: stored.headers.into_iter().map(header).collect::<Option<_>>()?,
        })
    }

    /// The request for the state of the task with this id, unless the binding cannot express that id.
    pub fn request(&self, task: &[u8]) -> Option<Request<Bytes>> {
        self.write(Operation::GetTask, task, (self.binding == Binding::JsonRpc).then_some(0))
    }

    /// The same for the task with all of its history.
    pub fn whole_request(&self, task: &[u8]) -> Option<Request<Bytes>> {
        self.write(Operation::GetTask, task, None)
    }

    /// The request to cancel it.
    pub fn cancel_request(&self, task: &[u8]) -> Option<Request<Bytes>> {
        self.write(Operation::CancelTask, task, None)
    }

    fn write(
        &self,
        operation: Operation,
        task: &[u8],
        history_length: Option<i32>,
    ) -> Option<Request<Bytes>> {
        let mut params = json!({"id": str::from_utf8(task).ok()?});
        if let Some(length) = history_length {
            params["historyLength"] = length.into();
        }
        let base = match self.binding {
            Binding::JsonRpc => &self.path,
            Binding::Rest => {
                // The prefix, the tenant and the version all come before the example's route.
                let lower = self.path.to_ascii_lowercase();
                self.path.get(..lower.rfind("/tasks/").max(lower.rfind("/message"))?)?
            }
            Binding::Grpc => self.path.rsplit_once('/')?.0,
        };
        if !self.tenant.is_empty() && self.binding != Binding::Rest {
            params["tenant"] = str::from_utf8(&self.tenant).ok()?.into();
        }
        let mut request =
            write_request(operation, params, (self.binding, self.version), base).ok()?;
        if let Some(version) = &self.version_parameter {
            *request.uri_mut() = format!("{}?{version}", request.uri()).try_into().ok()?;
        }
        request.headers_mut().extend(self.headers.iter().cloned());
        Some(request)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Routes, grpc,
        scan::{RequestScanner, describe_call},
    };

    fn read(routes: &Routes, request: &Request<Bytes>) -> CallInfo {
        let route = routes.classify(request.method(), request.uri().path());
        let mut scanner = RequestScanner::default();
        scanner.feed(request.body());
        describe_call(route, Some(&mut scanner), request.body(), true)
    }

    #[test]
    fn it_has_the_version_and_the_extensions_of_the_send_and_no_credentials() {
        let send = Request::post("/message:send?key=secret&A2A-Version=1.0")
            .header("authorization", "secret")
            .header("a2a-extensions", "one")
            .header("a2a-extensions", "two");
        let send = send.body(Bytes::new()).unwrap();
        let asked = GetTask::like(&read(&Routes::guessing(), &send), &send).unwrap();
        let asked = GetTask::from_bytes(&asked.to_bytes()).unwrap().request(b"t").unwrap();
        assert_eq!(asked.uri(), "/tasks/t?A2A-Version=1.0");
        assert!(asked.headers().get_all("a2a-extensions").iter().eq(["one", "two"]));
        assert!(!asked.headers().contains_key("authorization"));
    }

    #[test]
    fn its_stored_form_may_have_later_fields_and_no_later_format() {
        let stored =
            |format: u8| [&[0x08, format][..], b"\x10\x04\x22\x0a/v1/tasks/\x78\x01"].concat();
        let read = GetTask::from_bytes(&stored(1)).unwrap();
        assert_eq!(
            (read.dialect(), read.request(b"t").unwrap().uri().path()),
            (Dialect::Rest0_3, "/v1/tasks/t")
        );
        assert!(GetTask::from_bytes(&stored(2)).is_none() && GetTask::from_bytes(b"").is_none());
    }

    #[test]
    fn it_has_the_binding_version_and_tenant_of_the_send() {
        let mut routes = Routes::default();
        routes.add(Binding::JsonRpc, "/rpc");
        routes.add(Binding::Rest, "/rest");
        for (path, body, tenant) in [
            ("/rpc", r#"{"method":"SendMessage","params":{"tenant":"a"}}"#.into(), "a"),
            ("/rpc", r#"{"method":"message/send"}"#.into(), ""),
            ("/rest/a/message:send", Bytes::new(), "a"),
            ("/rest/v1/message:stream", Bytes::new(), ""),
            ("/rest/a/tasks/other:cancel", Bytes::new(), "a"),
            ("/lf.a2a.v1.A2AService/SendMessage", grpc::frame(b"\x0a\x01a"), "a"),
            ("/a2a.v1.A2AService/SendMessage", grpc::frame(b""), ""),
        ] {
            let send = Request::post(path).body(body).unwrap();
            let sent = read(&routes, &send);
            let stored = GetTask::like(&sent, &send).unwrap().to_bytes();
            let get_task = GetTask::from_bytes(&stored).unwrap();
            assert_eq!(
                (Some(get_task.dialect()), get_task.tenant()),
                (Dialect::of_call(&sent), tenant.as_bytes())
            );
            let whole = get_task.whole_request(b"t 1").unwrap();
            assert_eq!(
                crate::record::history_length(&read(&routes, &whole), whole.uri(), whole.body()),
                None
            );
            let asked = read(&routes, &get_task.request(b"t 1").unwrap());
            let expected = crate::Endpoint { operation: Operation::GetTask, ..sent.endpoint };
            assert_eq!(asked.endpoint, expected, "{path}");
            assert_eq!(
                (&*asked.ids.task, &*asked.tenant),
                (&b"t 1"[..], tenant.as_bytes()),
                "{path}"
            );
        }
    }
}
