//! Where REST puts the fields of a request: in its path, in its query and in its body.

use std::borrow::Cow;

use http::{Method, request::Parts};
use percent_encoding::{percent_decode_str, utf8_percent_encode};

use super::{
    call_error::CallError,
    field_error::{FieldError, Result},
    jsonrpc::parse_request,
    model::{Object, Value},
    schema::MessageType,
};
use crate::{
    call_info::CallInfo,
    error_codes::METHOD_NOT_FOUND,
    operations::{Operation, Version},
    path::ESCAPED,
};

/// The names of the fields that `{task}` and `{config}` stand for in an operation's route.
fn fields_in_route(operation: Operation) -> [(&'static str, &'static str); 2] {
    let task = if operation.is_about_push_config() { "taskId" } else { "id" };
    [("{task}", task), ("{config}", "id")]
}

/// Gathers the fields of a request. Those in `query` are taken out of it.
pub(super) fn read_request<'a>(
    call: &'a CallInfo,
    (head, body): (&'a Parts, &'a [u8]),
    request_type: &MessageType,
    query: &mut Vec<&'a str>,
) -> std::result::Result<Value<'a>, CallError> {
    let operation = call.operation();
    let (method, route) = operation.rest_route(Version::V1_0);
    // The specification has both for a subscription.
    if head.method != method
        && (operation, &head.method) != (Operation::SubscribeToTask, &Method::GET)
    {
        return Err(CallError::new(METHOD_NOT_FOUND, format!("this route takes {method}")));
    }
    let mut fields = match body.trim_ascii() {
        [] => Object::default(),
        body => Value::json(parse_request(body)?).into_object().map_err(CallError::of_request)?,
    };
    query.retain(|pair| {
        let Some((name, value)) = url::form_urlencoded::parse(pair.as_bytes()).next() else {
            return false;
        };
        let field = request_type.field_named(&name);
        fields.0.extend(field.map(|field| (field.name.into(), Value::Text(value))));
        field.is_none()
    });
    let last_segment = head.uri.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    let values = [
        String::from_utf8_lossy(&call.ids.task),
        percent_decode_str(last_segment).decode_utf8_lossy(),
    ];
    let in_route = fields_in_route(operation).into_iter().zip(values);
    let in_route =
        in_route.filter(|((mark, _), _)| route.contains(mark)).map(|((_, name), it)| (name, it));
    let tenant =
        Some(("tenant", String::from_utf8_lossy(&call.tenant))).filter(|it| !it.1.is_empty());
    for (name, value) in in_route.chain(tenant) {
        set_from_path(&mut fields, name, value).map_err(CallError::of_request)?;
    }
    Ok(Value::Object(fields))
}

/// Clients repeat in the body what the path says.
fn set_from_path<'a>(
    fields: &mut Object<'a>,
    name: &'static str,
    value: Cow<'a, str>,
) -> Result<()> {
    let is_same = |it: Value| it.as_text().is_some_and(|text| text.is_empty() || text == value);
    if !fields.take(name).is_none_or(is_same) {
        return Err(FieldError::of(name, "differs from the one in the path"));
    }
    fields.0.push((name.into(), Value::Text(value)));
    Ok(())
}

/// Returns the method, the path below the interface's, and the body if there is to be one. With no
/// body, the other fields are added to `query`.
pub(super) fn write_request<'a>(
    operation: Operation,
    mut fields: Object<'a>,
    request_type: &MessageType,
    query: &mut Vec<Cow<str>>,
) -> Result<(Method, String, Option<Value<'a>>)> {
    let (method, mut path) = fill_route(operation, Version::V1_0, &mut fields)?;
    if let tenant @ Some(_) = fields.take("tenant") {
        path = format!("/{}{path}", segment("tenant", tenant)?);
    }
    if method == Method::POST {
        return Ok((method, path, Some(Value::Object(fields))));
    }
    add_to_query(fields, request_type, query)?;
    Ok((method, path, None))
}

/// The method, and the route with the ids that it takes out of `fields`.
pub(super) fn fill_route(
    operation: Operation,
    version: Version,
    fields: &mut Object,
) -> Result<(Method, String)> {
    let (method, route) = operation.rest_route(version);
    let mut path = format!("/{route}");
    for (mark, name) in fields_in_route(operation).iter().filter(|it| route.contains(it.0)) {
        path = path.replace(mark, &segment(name, fields.take(name))?);
    }
    Ok((method, path))
}

pub(super) fn add_to_query(
    fields: Object,
    request_type: &MessageType,
    query: &mut Vec<Cow<str>>,
) -> Result<()> {
    for (name, value) in fields.0 {
        let text = match value {
            _ if request_type.field_named(&name).is_none() => None,
            Value::Bool(value) => Some(value.to_string()),
            Value::Int(value) => Some(value.to_string()),
            value => value.as_text().map(|it| utf8_percent_encode(&it, ESCAPED).to_string()),
        };
        let text =
            text.ok_or_else(|| FieldError::of(&name, "has no place in this call on REST"))?;
        query.push(format!("{name}={text}").into());
    }
    Ok(())
}

/// Servers decode a path before they route it, so even an escaped id could lead to another route.
fn segment(name: &str, value: Option<Value>) -> Result<String> {
    let text = value.as_ref().and_then(Value::as_text).unwrap_or_default();
    let lower = text.to_ascii_lowercase();
    let is_route = matches!(&*text, "" | "." | "..")
        || text.trim() != text
        || text.contains(|it: char| matches!(it, '/' | '\\' | ';') || it.is_control())
        || [":cancel", ":subscribe"].iter().any(|verb| lower.ends_with(verb));
    match is_route {
        true => {
            Err(FieldError::of(name, "would change the route if it were written in a REST path"))
        }
        false => Ok(utf8_percent_encode(&text, ESCAPED).to_string()),
    }
}
