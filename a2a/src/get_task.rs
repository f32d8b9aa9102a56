//! Builds a `GetTask` request in the binding and version of an earlier call.

use bytes::Bytes;
use http::{HeaderValue, Method, Request, header};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use prost::encoding::bytes::encode;
use serde_json::json;

use crate::{
    call_info::CallInfo,
    grpc,
    headers::A2A_VERSION,
    operations::{Binding, Operation, TaskField, Version},
};

/// Ids are escaped no more than needed, because not every server decodes a path.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// What is kept of a call, in order to ask about a task where that call went. It holds none of the
/// caller's credentials, so an agent may refuse to answer.
pub struct GetTask {
    binding: Binding,
    version: Version,
    tenant: Vec<u8>,
    /// Without the query, which may hold a key.
    path: Box<str>,
    version_header: Option<HeaderValue>,
}

impl GetTask {
    /// Follows the example of `request`, which is a send or any JSON-RPC call.
    pub fn like<B>(call: &CallInfo, request: &Request<B>) -> Option<Self> {
        // A copy, because the original value would keep the whole head in memory.
        let copy = |value: &HeaderValue| HeaderValue::from_bytes(value.as_bytes()).ok();
        Some(Self {
            binding: call.endpoint.binding?,
            version: call.endpoint.version,
            tenant: call.tenant.clone(),
            path: request.uri().path().into(),
            version_header: request.headers().get(A2A_VERSION).and_then(copy),
        })
    }

    /// The request for the task with this id, unless the binding cannot express that id.
    pub fn request(&self, task: &[u8]) -> Option<Request<Bytes>> {
        let (row, column) = (Operation::GetTask.row()?, self.version as usize);
        let (method, path, body) = match self.binding {
            Binding::JsonRpc => {
                let mut params = json!({"id": str::from_utf8(task).ok()?, "historyLength": 0});
                if !self.tenant.is_empty() {
                    params["tenant"] = str::from_utf8(&self.tenant).ok()?.into();
                }
                let method = row.jsonrpc[column];
                let call = json!({"jsonrpc": "2.0", "id": 0, "method": method, "params": params});
                (Method::POST, self.path.to_string(), call.to_string().into())
            }
            Binding::Rest => {
                // The prefix, the tenant and the version all come before the route of the send.
                let prefix = self.path.get(..self.path.to_ascii_lowercase().rfind("/message")?)?;
                let task = percent_encode(task, ESCAPED).to_string();
                let route = row.rest.1[column].replace("{task}", &task);
                (Method::GET, format!("{prefix}/{route}"), Bytes::new())
            }
            Binding::Grpc => {
                let ((method, task_field), mut message) = (row.grpc[column], Vec::new());
                match task_field {
                    TaskField::Plain(number) => encode(number, &task.to_vec(), &mut message),
                    TaskField::Name(number) => {
                        encode(number, &[b"tasks/", task].concat(), &mut message)
                    }
                    TaskField::InMessage(_) | TaskField::NoTask => return None,
                }
                if !self.tenant.is_empty() {
                    encode(row.tenant_field, &self.tenant, &mut message);
                }
                let service = self.path.rsplit_once('/')?.0;
                (Method::POST, format!("{service}/{method}"), grpc::frame(&message))
            }
        };
        let mut request = Request::builder().method(method).uri(path);
        let headers = request.headers_mut()?;
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if self.binding == Binding::Grpc {
            grpc::set_content_type(headers);
        }
        headers.extend(self.version_header.clone().map(|version| (A2A_VERSION, version)));
        request.body(body).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Routes,
        scan::{RequestScanner, describe_call},
    };

    fn read(routes: &Routes, request: &Request<Bytes>) -> CallInfo {
        let route = routes.classify(request.method(), request.uri().path());
        let mut scanner = RequestScanner::default();
        scanner.feed(request.body());
        describe_call(route, Some(&mut scanner), request.body(), true)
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
            ("/lf.a2a.v1.A2AService/SendMessage", grpc::frame(b"\x0a\x01a"), "a"),
            ("/a2a.v1.A2AService/SendMessage", grpc::frame(b""), ""),
        ] {
            let send = Request::post(path).body(body).unwrap();
            let sent = read(&routes, &send);
            let asked =
                read(&routes, &GetTask::like(&sent, &send).unwrap().request(b"t 1").unwrap());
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
