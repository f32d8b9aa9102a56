//! What a request asks to see of tasks.
//!
//! Each function takes all of the body, uncompressed. That of gRPC has its prefix.

use std::sync::LazyLock;

use http::{Method, Uri};
use memchr::memmem::Finder;

use super::{status::state_in, view::shortens};
use crate::{
    call_info::CallInfo,
    framing::only_message,
    list::MAX_PAGE_SIZE,
    operations::{Binding, Operation, Version},
    translate::{
        model::{Object, Value},
        schema::{Kind, types_of},
        shallow::Shallow,
    },
};

/// It is in both `historyLength` and `history_length`.
static HISTORY: LazyLock<Finder> = LazyLock::new(|| Finder::new("history"));

/// Which tasks a `ListTasks` request asks for, and how much of each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ListFilter {
    /// Empty for any.
    pub context: String,
    /// The number of a `TaskState`, or 0 for any.
    pub state: i32,
    /// The earliest time of a task's status in microseconds since 1970, or 0 for any.
    pub since_micros: i64,
    /// As [`history_length`] gives it.
    pub history_length: Option<i32>,
    /// Whether the tasks are to have their artifacts.
    pub include_artifacts: bool,
}

/// The length to which a send, `GetTask` or `ListTasks` has the history shortened, if it does.
pub fn history_length(call: &CallInfo, uri: &Uri, body: &[u8]) -> Option<i32> {
    let params = match call.operation() {
        Operation::GetTask | Operation::ListTasks => read_params(call, uri, body)?,
        _ => send_configuration(call, uri, body, &HISTORY)?,
    };
    params.int("historyLength").ok()?.filter(|it| shortens(*it, call.endpoint.version))
}

/// Returns nothing for a request that an agent would refuse, or that is no `ListTasks` of 1.0.
pub fn list_filter(call: &CallInfo, uri: &Uri, body: &[u8]) -> Option<ListFilter> {
    let is_listing =
        (call.operation(), call.endpoint.version) == (Operation::ListTasks, Version::V1_0);
    let params = is_listing.then(|| read_params(call, uri, body))??;
    let (length, size) = (params.int("historyLength").ok()?, params.int("pageSize").ok()?);
    if length.is_some_and(|it| it < 0) || size.is_some_and(|it| !(1..=MAX_PAGE_SIZE).contains(&it))
    {
        return None;
    }
    let context = params.scalar("contextId", Kind::String).ok()?.unwrap_or(Value::text(""));
    let include_artifacts = params.scalar("includeArtifacts", Kind::Bool).ok()?;
    Some(ListFilter {
        context: context.as_text()?.into_owned(),
        state: state_in(&params, "status").ok()?,
        since_micros: params.micros("statusTimestampAfter").ok()?.unwrap_or_default(),
        history_length: length,
        include_artifacts: matches!(include_artifacts, Some(Value::Bool(true))),
    })
}

/// The `configuration` of a send. JSON is not parsed unless it has `word` somewhere.
pub(super) fn send_configuration<'a>(
    call: &CallInfo,
    uri: &'a Uri,
    body: &'a [u8],
    word: &Finder,
) -> Option<Shallow<'a>> {
    let is_protobuf = call.endpoint.binding == Some(Binding::Grpc);
    if !call.is_send() || !is_protobuf && word.find(body).is_none() {
        return None;
    }
    read_params(call, uri, body)?.child("configuration").ok()
}

/// The fields of a request, apart from those in a REST path.
pub(super) fn read_params<'a>(
    call: &CallInfo,
    uri: &'a Uri,
    body: &'a [u8],
) -> Option<Shallow<'a>> {
    let (operation, version) = (call.operation(), call.endpoint.version);
    let params = match call.endpoint.binding? {
        Binding::Grpc => Shallow::of_protobuf(only_message(body)?, types_of(operation, version)?.0),
        Binding::JsonRpc => match Shallow::of_json(body).ok()? {
            request if request.has("params") => request.child("params"),
            _ => Shallow::of_object(Value::Object(Object::default())),
        },
        Binding::Rest if operation.rest_route(version).0 == Method::POST => Shallow::of_json(body),
        Binding::Rest => {
            let pairs = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
            let pairs = pairs.filter(|(_, value)| !value.is_empty());
            let fields = pairs.map(|(name, value)| (name, Value::Text(value))).collect();
            Shallow::of_object(Value::Object(Object(fields)))
        }
    };
    params.ok()
}
