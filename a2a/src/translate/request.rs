//! Translates a caller's request.

use std::borrow::Cow;

use bytes::Bytes;
use http::{HeaderMap, Method, Request, request::Parts};

use super::{
    call_error::CallError,
    calls_0_3,
    dialect::{Dialect, Upstream},
    exchange::{Exchange, append_grpc, buffer_for},
    field_error::{FieldError, Result as FieldResult},
    headers, json, jsonrpc,
    model::Object,
    params, protobuf, rest,
    schema::types_of,
};
use crate::{
    call_info::CallInfo,
    error_codes::{
        INVALID_REQUEST, PUSH_NOT_SUPPORTED, UNSUPPORTED_OPERATION, VERSION_NOT_SUPPORTED,
    },
    framing::only_message,
    headers::A2A_VERSION,
    operations::{Binding, Operation, Version},
};

/// What to send to the agent. Each has only a path and a query for its URI.
pub struct AgentRequests {
    /// The call itself.
    pub call: Request<Bytes>,
    /// A subscription of 1.0 begins with the task as it is, and one of 0.3 need not. This asks for
    /// that task, and its reply is for [`Exchange::translate_snapshot`].
    pub snapshot: Option<Request<Bytes>>,
}

impl Exchange {
    /// Takes all of the request's body, uncompressed.
    pub fn translate_request(
        &mut self,
        call: &CallInfo,
        (head, body): (&Parts, &[u8]),
        agent: &Upstream,
    ) -> Result<AgentRequests, CallError> {
        let pairs = head.uri.query().unwrap_or_default().split('&');
        let mut query: Vec<_> = pairs.filter(|it| !it.is_empty() && !names_version(it)).collect();
        let mut params = self.read_request(call, (head, body), &mut query)?;
        let [own, agents] = [self.caller, self.agent].map(Dialect::version);
        if own != agents && params::registers_webhook(self.operation, &params) {
            let (own, agents) = (own.text(), agents.text());
            let message = format!(
                "this agent would call the webhook in A2A {agents}, and not in {own}; \
                 register it in {agents}, or follow the task with a stream"
            );
            return Err(CallError::new(PUSH_NOT_SUPPORTED, message));
        }
        params::fit_tenant(&mut params, self.caller, agent).map_err(CallError::of_request)?;
        let write = |operation, params| {
            let request = self.write_request(operation, params, agent, &query, body.len());
            let mut request = request.map_err(CallError::of_request)?;
            *request.headers_mut() =
                headers::of_request(&head.headers, self.agent, operation.is_streaming());
            Ok(request)
        };
        if agents == Version::V1_0 {
            return Ok(AgentRequests { call: write(self.operation, params)?, snapshot: None });
        }
        if self.operation == Operation::ListTasks {
            let message =
                "ListTasks does not exist in A2A 0.3, which is all that this agent speaks";
            return Err(CallError::new(UNSUPPORTED_OPERATION, message));
        }
        let drops_history = params::ask_for_least_history(&mut params);
        let needs_snapshot =
            self.operation == Operation::SubscribeToTask && self.caller != self.agent;
        let snapshot = needs_snapshot.then(|| write(Operation::GetTask, params.clone()));
        let requests =
            AgentRequests { snapshot: snapshot.transpose()?, call: write(self.operation, params)? };
        self.drops_history = drops_history;
        Ok(requests)
    }

    /// `query` is left with the pairs that are no fields of the request, such as an API key.
    fn read_request<'a>(
        &self,
        call: &'a CallInfo,
        (head, body): (&'a Parts, &'a [u8]),
        query: &mut Vec<&'a str>,
    ) -> Result<Object<'a>, CallError> {
        check_version(call, &head.headers)?;
        // JSON-RPC has its own errors for a request in which no method was found.
        let is_jsonrpc = self.caller.binding() == Binding::JsonRpc;
        let in_envelope =
            is_jsonrpc.then(|| jsonrpc::read_request(body, call.endpoint)).transpose()?;
        let (request_type, _) = self.types()?;
        let params = match in_envelope {
            Some(params) => json::read(params, request_type, self.caller.version()),
            None if self.caller == Dialect::Grpc => {
                let invalid =
                    || CallError::new(INVALID_REQUEST, "the body must be exactly one gRPC message");
                protobuf::read(only_message(body).ok_or_else(invalid)?, request_type)
            }
            None => {
                let fields = rest::read_request(call, (head, body), request_type, query)?;
                json::read(fields, request_type, Version::V1_0)
            }
        };
        let checked = params
            .and_then(|it| params::check_required(self.operation, &it, self.caller).map(|()| it));
        checked.map_err(CallError::of_request)
    }

    fn write_request(
        &self,
        operation: Operation,
        params: Object,
        agent: &Upstream,
        callers_query: &[&str],
        source_bytes: usize,
    ) -> FieldResult<Request<Bytes>> {
        let ((request_type, _), row) = types_of(operation, Version::V1_0)
            .zip(operation.row())
            .ok_or_else(|| FieldError::new("is no call"))?;
        let (path, own_query) = agent.path.split_once('?').unwrap_or((&agent.path, ""));
        let query = [own_query].into_iter().chain(callers_query.iter().copied());
        let mut query: Vec<Cow<str>> = query.filter(|it| !it.is_empty()).map(Cow::from).collect();
        let (version, mut body) = (self.agent.version(), buffer_for(source_bytes));
        let (method, mut target) = match self.agent {
            Dialect::Grpc | Dialect::Grpc0_3 => {
                if let Some(name) = callers_query.first().and_then(|it| it.split('=').next()) {
                    return Err(FieldError::of(name, "is in the query, which gRPC does not have"));
                }
                query.clear();
                let (params, request_type) = match version {
                    Version::V1_0 => (params, request_type),
                    Version::V0_3 => calls_0_3::request(operation, params, request_type)?,
                };
                append_grpc(&mut body, |out| protobuf::append(&params, request_type, out))?;
                let name = row.grpc[version as usize].0;
                (Method::POST, format!("/{}/{name}", version.grpc_service()))
            }
            Dialect::Rest | Dialect::Rest0_3 => {
                let write = match version {
                    Version::V1_0 => rest::write_request,
                    Version::V0_3 => calls_0_3::rest_request,
                };
                let (method, route, content) = write(operation, params, request_type, &mut query)?;
                content.map_or(Ok(()), |it| json::append(&it, &mut body))?;
                (method, format!("{}{route}", path.trim_end_matches('/')))
            }
            Dialect::JsonRpc | Dialect::JsonRpc0_3 => {
                // With no id the request would be a notification, which gets no reply.
                let id = if &*self.jsonrpc_id == "null" { "1" } else { &self.jsonrpc_id };
                let params = json::in_version(params, request_type, version)?;
                jsonrpc::append(id, Some(row.jsonrpc[version as usize]), &params, &mut body)?;
                (Method::POST, if path.is_empty() { "/" } else { path }.to_owned())
            }
        };
        if !query.is_empty() {
            target = format!("{target}?{}", query.join("&"));
        }
        let request = Request::builder().method(method).uri(target).body(body.into());
        request.map_err(|cause| FieldError::new(format!("does not fit in a URL: {cause}")))
    }
}

fn names_version(pair: &str) -> bool {
    pair.split_once('=').is_some_and(|(name, _)| name.eq_ignore_ascii_case(A2A_VERSION.as_str()))
}

/// A method's name says which version it is of, so only a version that is neither is refused.
fn check_version(call: &CallInfo, headers: &HeaderMap) -> Result<(), CallError> {
    let named = headers.get(A2A_VERSION).map_or(&[][..], |it| it.as_bytes());
    let is_known = matches!(named, [] | [b'0' | b'1'] | [b'0' | b'1', b'.', ..]);
    match call.endpoint.binding.and_then(|it| Dialect::of(it, call.endpoint.version)) {
        Some(_) if is_known => Ok(()),
        _ => Err(CallError::new(VERSION_NOT_SUPPORTED, "this takes A2A 1.0, and 0.3 on JSON-RPC")),
    }
}
