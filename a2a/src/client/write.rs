//! Writes an operation and its parameters as a request, on any binding and in either version.

use bytes::Bytes;
use http::{HeaderValue, Method, Request, header};
use percent_encoding::utf8_percent_encode;
use serde_json::{Value, json};
use url::form_urlencoded;

use super::codec::{CodecError, encode_grpc};
use crate::{
    grpc,
    headers::content_type,
    operations::{Binding, Operation, Version},
    path::ESCAPED,
};

/// What comes before an operation's own part of the URL, at the interface that has this `url`.
pub(crate) fn base_url(url: &str, binding: Binding, version: Version, tenant: &str) -> String {
    let prefix = url.trim_end_matches('/');
    match (binding, version) {
        (Binding::JsonRpc, _) => url.to_owned(),
        (Binding::Grpc, _) => format!("{prefix}/{}", version.grpc_service()),
        (Binding::Rest, Version::V0_3) => format!("{prefix}/v1"),
        (Binding::Rest, _) if tenant.is_empty() => prefix.to_owned(),
        (Binding::Rest, _) => format!("{prefix}/{}", utf8_percent_encode(tenant, ESCAPED)),
    }
}

/// `params` is an object that names a task by `id`, as JSON-RPC does. `base` is a [`base_url`]. The
/// request has only the headers that its binding needs.
pub(crate) fn write_request(
    operation: Operation,
    mut params: Value,
    (binding, version): (Binding, Version),
    base: &str,
) -> Result<Request<Bytes>, CodecError> {
    let row = operation.row().ok_or_else(|| CodecError::of("it is no A2A operation"))?;
    let (method, url, body) = match binding {
        Binding::JsonRpc => {
            let name = row.jsonrpc[version as usize];
            let call = json!({"jsonrpc": "2.0", "id": 1, "method": name, "params": params});
            (Method::POST, base.to_owned(), call.to_string().into())
        }
        Binding::Grpc => {
            if let (Version::V0_3, Some(task)) = (version, params["id"].as_str()) {
                params = json!({"name": format!("tasks/{task}")});
            }
            let message = encode_grpc(operation, version, &params)?;
            (
                Method::POST,
                format!("{base}/{}", row.grpc[version as usize].0),
                grpc::frame(&message),
            )
        }
        Binding::Rest => {
            let (method, route) = operation.rest_route(version);
            let task = utf8_percent_encode(params["id"].as_str().unwrap_or_default(), ESCAPED);
            let url = format!("{base}/{}", route.replace("{task}", &task.to_string()));
            if let Some(params) = params.as_object_mut().filter(|_| !operation.is_send()) {
                params.retain(|name, _| name != "id" && name != "tenant");
            }
            match method {
                Method::POST => (method, url, params.to_string().into()),
                _ => (method, url + &query_of(&params), Bytes::new()),
            }
        }
    };
    let mut request =
        Request::builder().method(method).uri(url).body(body).map_err(CodecError::of)?;
    *request.headers_mut() = content_type(binding);
    // LangGraph's server refuses a call with no `Accept`.
    let (name, value) = match binding {
        Binding::Grpc => (header::TE, "trailers"),
        _ if operation.is_streaming() => (header::ACCEPT, "text/event-stream"),
        _ => (header::ACCEPT, "application/json"),
    };
    request.headers_mut().insert(name, HeaderValue::from_static(value));
    Ok(request)
}

/// With its `?`, unless it is empty.
fn query_of(params: &Value) -> String {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let pairs = params.as_object().into_iter().flatten().map(|(name, value)| (name, text(value)));
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    if query.is_empty() { query } else { format!("?{query}") }
}
