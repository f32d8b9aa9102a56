//! The envelope of a JSON-RPC request, and that of a response.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    call_error::CallError,
    field_error::Result as FieldResult,
    json,
    model::{Object, Value},
};
use crate::{
    call_info::Endpoint,
    card::json::without_byte_order_mark,
    error_codes::{INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR},
};

#[derive(Deserialize)]
struct Request<'a> {
    jsonrpc: String,
    method: String,
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
}

/// A response of JSON-RPC. A REST reply has its `error` in the same place.
#[derive(Deserialize)]
pub(super) struct Response<'a> {
    #[serde(borrow)]
    pub(super) result: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(super) error: Option<&'a RawValue>,
}

/// All of a body as JSON. A byte-order mark is allowed.
pub(super) fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> serde_json::Result<T> {
    serde_json::from_slice(without_byte_order_mark(body))
}

pub(super) fn parse_request(body: &[u8]) -> Result<&RawValue, CallError> {
    parse(body)
        .map_err(|cause| CallError::new(PARSE_ERROR, format!("the body is not JSON: {cause}")))
}

/// Returns the params of a request whose method has been found to be that of `endpoint`.
pub(super) fn read_request(body: &[u8], endpoint: Endpoint) -> Result<Value<'_>, CallError> {
    let invalid = |cause: &str| {
        CallError::new(INVALID_REQUEST, format!("this is no JSON-RPC 2.0 request: {cause:.200}"))
    };
    let json = parse_request(body)?.get();
    if !json.starts_with('{') {
        return Err(invalid("it must be one object"));
    }
    let request: Request = serde_json::from_str(json).map_err(|it| invalid(&it.to_string()))?;
    if request.jsonrpc != "2.0" {
        return Err(invalid(r#"jsonrpc must be "2.0""#));
    }
    if request.id.is_some_and(|id| id.get().starts_with(['{', '[', 't', 'f'])) {
        return Err(invalid("id must be a string or a number"));
    }
    let name = endpoint.operation.row().map(|row| row.jsonrpc[endpoint.version as usize]);
    if name != Some(&request.method) {
        let message = format!("{:.64} is not a method of A2A 1.0 or 0.3", request.method);
        return Err(CallError::new(METHOD_NOT_FOUND, message));
    }
    Ok(request.params.map_or(Value::Object(Object::default()), Value::json))
}

/// Appends a request for `method` whose params are `content`, or else a response with that result.
pub(super) fn append(
    id: &str,
    method: Option<&str>,
    content: &Value,
    out: &mut Vec<u8>,
) -> FieldResult<()> {
    let member: &[&str] = match method {
        Some(method) => &[r#","method":""#, method, r#"","params":"#],
        None => &[r#","result":"#],
    };
    for text in [r#"{"jsonrpc":"2.0","id":"#, id].iter().chain(member) {
        out.extend_from_slice(text.as_bytes());
    }
    json::append(content, out)?;
    out.push(b'}');
    Ok(())
}
