//! Joins the ids in a request's path, its query and its body.

use std::mem;

use http::{HeaderMap, Uri, header};
use url::form_urlencoded;

use super::{
    ambiguity::Ambiguity,
    grpc,
    json::{self, Envelope},
    named_ids::{Meaning, NamedIds},
};
use crate::{
    call_info::{CallInfo, Ids},
    operations::{Binding, Operation, Version},
    path::has_dot_segment,
    routes::RouteMatch,
};

/// Describes a call on an A2A route, from all of its body, uncompressed.
pub fn read_call(
    route: &RouteMatch,
    uri: &Uri,
    headers: &HeaderMap,
    body: &[u8],
) -> Result<CallInfo, Ambiguity> {
    let (mut endpoint, mut ids) = (route.endpoint, NamedIds::default());
    let (binding, mut envelope) =
        (endpoint.binding.ok_or(Ambiguity::Operation)?, Envelope::default());
    if !body.is_empty() && !has_content_type_of(binding, headers) {
        return Err(Ambiguity::ContentType);
    }
    read_target(route, uri, &mut ids)?;
    match binding {
        Binding::JsonRpc => {
            json::read(body, &mut ids, Some(&mut envelope))?;
            (endpoint.operation, endpoint.version) = envelope.method.unwrap_or_default();
        }
        Binding::Rest if body.is_empty() => {}
        Binding::Rest => json::read(body, &mut ids, None)?,
        Binding::Grpc => grpc::read(body, endpoint, &mut ids)?,
    }
    if endpoint.operation == Operation::Unknown {
        return Err(Ambiguity::Operation);
    }
    // Only JSON-RPC of 0.3 names the task of a push configuration by `id`.
    let is_old_jsonrpc = (binding, endpoint.version) == (Binding::JsonRpc, Version::V0_3);
    if is_old_jsonrpc || !endpoint.operation.is_about_push_config() {
        let id = mem::take(&mut ids.plain_id);
        ids.add(Meaning::Task, &id)?;
    }
    let mut references = ids.references.into_iter();
    Ok(CallInfo {
        endpoint,
        has_certain_route: route.is_certain,
        is_unambiguous: true,
        tenant: if route.tenant.is_empty() { ids.tenant } else { route.tenant.clone().into() },
        ids: Ids { task: ids.task, context: ids.context },
        referenced_task: references.next().unwrap_or_default(),
        other_referenced_tasks: references.collect(),
        jsonrpc_id: envelope.id.map(Into::into).unwrap_or_default(),
        ..CallInfo::default()
    })
}

fn read_target(route: &RouteMatch, uri: &Uri, ids: &mut NamedIds) -> Result<(), Ambiguity> {
    let (path, query) = (uri.path(), uri.query().unwrap_or_default());
    // The release candidate of 1.0 has other fields under the service name of 0.3.
    let service = || path.split('/').nth(1);
    let is_other_service = route.endpoint.binding == Some(Binding::Grpc)
        && service() != Some(route.endpoint.version.grpc_service());
    if is_other_service || !splits_in_one_way(path) || query.contains(';') {
        return Err(Ambiguity::Target);
    }
    ids.add(Meaning::Task, route.task.as_bytes())?;
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        // Some servers take `message.taskId` for a field of the body.
        let meaning = Meaning::of(name.rsplit('.').next().unwrap_or_default());
        ids.add(meaning.or(Err(Ambiguity::Target))?, value.as_bytes())?;
    }
    Ok(())
}

/// Whether every server cuts it into the same segments.
fn splits_in_one_way(path: &str) -> bool {
    let is_escaped_separator = |escape: &str| {
        let digits = escape.get(..2).unwrap_or_default();
        ["2f", "5c", "3b", "25"].iter().any(|it| digits.eq_ignore_ascii_case(it))
    };
    let is_doubtful = |at: usize, byte| match byte {
        b';' | b'\\' => true,
        b'/' => path[at + 1..].starts_with('/'),
        b'%' => is_escaped_separator(&path[at + 1..]),
        _ => false,
    };
    !path.bytes().enumerate().any(|(at, byte)| is_doubtful(at, byte)) && !has_dot_segment(path)
}

/// An agent may read the same bytes otherwise if they are called a form, or UTF-7.
fn has_content_type_of(binding: Binding, headers: &HeaderMap) -> bool {
    let mut values = headers.get_all(header::CONTENT_TYPE).iter();
    let (first, None) = (values.next(), values.next()) else { return false };
    let Some(value) = first else { return binding != Binding::Grpc };
    let mut parts = value.as_bytes().split(|byte| *byte == b';').map(<[u8]>::trim_ascii);
    let is_any =
        |text: &[u8], all: &[&str]| all.iter().any(|it| text.eq_ignore_ascii_case(it.as_bytes()));
    let media_types = match binding {
        Binding::Grpc => ["application/grpc", "application/grpc+proto"],
        _ => ["application/json", "application/a2a+json"],
    };
    value == media_types[0]
        || parts.next().is_some_and(|it| is_any(it, &media_types))
            && parts.all(|it| is_any(it, &["", "charset=utf-8", "charset=\"utf-8\""]))
}
