//! The tests go through [`Exchange`], as the broker does.

mod cards;
mod errors;
mod meanings;
mod round_trips;

use bytes::Bytes;
use http::{Method, Request};
use serde_json::{Value, json};

use super::{Dialect::*, *};
use crate::{
    Binding, CallInfo, Endpoint, Operation, Routes, grpc,
    scan::{RequestScanner, describe_call},
};

fn upstream(dialect: Dialect) -> Upstream {
    let path = if dialect == Rest { "/rest" } else { "/rpc" };
    Upstream { dialect, path: path.to_owned(), tenant: String::new() }
}

fn jsonrpc(method: &str, params: impl std::fmt::Display) -> Request<Bytes> {
    let body = format!(r#"{{"jsonrpc":"2.0","id":7,"method":"{method}","params":{params}}}"#);
    Request::post("/rpc").body(body.into()).unwrap()
}

/// What the broker finds out about a request before it is translated.
fn describe(request: &Request<Bytes>) -> CallInfo {
    let (mut routes, mut scanner) = (Routes::default(), RequestScanner::default());
    routes.add(Binding::JsonRpc, "/rpc");
    routes.add(Binding::Rest, "/rest");
    scanner.feed(request.body());
    let route = routes.classify(request.method(), request.uri().path());
    describe_call(route, Some(&mut scanner), request.body(), true)
}

fn begin(
    request: &Request<Bytes>,
    agent: &Upstream,
) -> Result<(Exchange, AgentRequests), CallError> {
    let (call, (head, body)) = (describe(request), request.clone().into_parts());
    let mut exchange = Exchange::new(&call, agent.dialect);
    exchange.translate_request(&call, (&head, &body), agent).map(|requests| (exchange, requests))
}

fn send(request: &Request<Bytes>, agent: Dialect) -> Result<Request<Bytes>, CallError> {
    begin(request, &upstream(agent)).map(|(_, requests)| requests.call)
}

fn params_of(request: &Request<Bytes>) -> Value {
    assert_eq!(request.method(), Method::POST);
    parse(request.body())["params"].take()
}

fn exchange(operation: Operation, caller: Dialect, agent: Dialect) -> Exchange {
    let endpoint =
        Endpoint { binding: Some(caller.binding()), version: caller.version(), operation };
    Exchange::new(&CallInfo { endpoint, ..CallInfo::default() }, agent)
}

/// Translates one message of a reply. Both are without their framing.
fn reply(
    operation: Operation,
    message: &[u8],
    agent: Dialect,
    caller: Dialect,
) -> Result<Vec<u8>, CallError> {
    let framed = exchange(operation, caller, agent).translate_message(message)?;
    Ok(match caller {
        Grpc => framed[grpc::PREFIX_BYTES..].to_vec(),
        _ if operation.is_streaming() => framed.strip_prefix(b"data: ").unwrap().to_vec(),
        _ => framed,
    })
}

fn result(result: impl std::fmt::Display) -> Vec<u8> {
    format!(r#"{{"jsonrpc":"2.0","id":null,"result":{result}}}"#).into()
}

fn parse(json: &[u8]) -> Value {
    serde_json::from_slice(json).unwrap()
}

/// A message of 1.0 with these parts.
fn message(parts: Value) -> Value {
    json!({"messageId": "m", "role": "ROLE_USER", "parts": parts})
}
