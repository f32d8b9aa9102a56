//! Reads a request's body for its method, its JSON-RPC id, its tenant and the ids that it names.

use std::mem;

use super::json::{Field, JsonScanner, unquote};
use crate::{
    call_info::{CallInfo, Ids},
    fields::{CONTEXT_ID, REFERENCE_TASK_IDS, TASK_ID},
    grpc::unframe,
    operations::{Binding, Operation, TaskField, Version},
    protobuf::{field, first_item},
    routes::RouteMatch,
};

/// Scans a body in JSON, of JSON-RPC or of REST.
#[derive(Default)]
pub struct RequestScanner {
    json: JsonScanner<Place>,
    method: Option<(Operation, Version)>,
    jsonrpc_id: Vec<u8>,
    /// The task's id, unless `taskId` is there too: then it is that of a push configuration.
    params_id: Vec<u8>,
    ids: Ids,
    referenced_task: Vec<u8>,
    tenant: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Place {
    Request,
    JsonRpcId,
    Method,
    Params,
    ParamsId,
    Message,
    Task,
    Context,
    References,
    Tenant,
}

impl Field for Place {
    const ROOT: Self = Self::Request;

    fn child(self, key: &[u8]) -> Option<Self> {
        match (self, key) {
            (Self::Request, b"id") => Some(Self::JsonRpcId),
            (Self::Request, b"params") => Some(Self::Params),
            (Self::Request | Self::Params, b"message" | b"request") => Some(Self::Message),
            (Self::Request | Self::Params, b"tenant") => Some(Self::Tenant),
            (Self::Params, b"id") => Some(Self::ParamsId),
            (Self::Params | Self::Message, _) if TASK_ID.is(key) => Some(Self::Task),
            (Self::Message, _) if CONTEXT_ID.is(key) => Some(Self::Context),
            (Self::Message, _) if REFERENCE_TASK_IDS.is(key) => Some(Self::References),
            // Go's decoder ignores the case of keys.
            (Self::Request, _) if key.eq_ignore_ascii_case(b"method") => Some(Self::Method),
            _ => None,
        }
    }

    fn is_list(self) -> bool {
        matches!(self, Self::References)
    }
}

impl RequestScanner {
    /// The operation and the version of the JSON-RPC method, once that has appeared.
    pub fn method(&self) -> Option<(Operation, Version)> {
        self.method
    }

    /// Takes the next bytes of the body.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.json.feed(bytes, |place, token| {
            let text = || unquote(token).unwrap_or_default();
            match place {
                Place::JsonRpcId => token.clone_into(&mut self.jsonrpc_id),
                Place::Method => {
                    let named = Operation::of_jsonrpc(&text()).unwrap_or_default();
                    self.method = Some(self.method.map_or(named, |first| safer_of(first, named)));
                }
                Place::ParamsId => self.params_id = text().into_owned(),
                Place::Task => self.ids.task = text().into_owned(),
                Place::Context => self.ids.context = text().into_owned(),
                Place::References => self.referenced_task = text().into_owned(),
                Place::Tenant => self.tenant = text().into_owned(),
                Place::Request | Place::Params | Place::Message => {}
            }
        });
    }

    /// The operation of the JSON-RPC method, if one has passed.
    pub fn operation(&self) -> Option<Operation> {
        self.method.map(|(operation, _)| operation)
    }

    /// Gives `call` the parts that have turned up since it was made.
    pub fn update(&mut self, call: &CallInfo, has_ended: bool) {
        if !self.jsonrpc_id.is_empty() {
            call.jsonrpc_id.get_or_init(|| mem::take(&mut self.jsonrpc_id));
        }
        if has_ended {
            call.late_operation.get_or_init(|| self.operation().unwrap_or_default());
        }
    }
}

/// Agents differ on which of two methods in one request wins. If either asks for the card, the
/// reply must be rewritten. Otherwise the call gets the privileges of neither.
fn safer_of(first: (Operation, Version), second: (Operation, Version)) -> (Operation, Version) {
    [first, second].into_iter().find(|(operation, _)| operation.is_card()).unwrap_or_default()
}

/// Joins what the route and the body say of a request.
///
/// `body` is what has been read of it, uncompressed, and `is_whole` says whether that is all. `scanner` has been
/// fed the same bytes, if they are JSON.
pub fn describe_call(
    route: RouteMatch,
    scanner: Option<&mut RequestScanner>,
    body: &[u8],
    is_whole: bool,
) -> CallInfo {
    let mut call = CallInfo {
        endpoint: route.endpoint,
        has_certain_route: route.is_certain,
        tenant: route.tenant.into(),
        ids: Ids { task: route.task.into(), context: Vec::new() },
        ..CallInfo::default()
    };
    match (call.endpoint.binding, scanner) {
        (Some(Binding::JsonRpc), Some(scanner)) => {
            // If no method has appeared within what was read ahead, assume a send: only sends are
            // that large.
            let assumed = if is_whole { Operation::Unknown } else { Operation::SendMessage };
            (call.endpoint.operation, call.endpoint.version) =
                scanner.method.unwrap_or((assumed, Version::default()));
            call.is_provisional = !is_whole;
            scanner.update(&call, false);
            (call.ids, call.tenant) = (mem::take(&mut scanner.ids), mem::take(&mut scanner.tenant));
            call.referenced_task = mem::take(&mut scanner.referenced_task);
            if call.ids.task.is_empty() {
                call.ids.task = mem::take(&mut scanner.params_id);
            }
        }
        (Some(Binding::Rest), Some(scanner)) if call.is_send() => {
            call.ids = mem::take(&mut scanner.ids);
            call.referenced_task = mem::take(&mut scanner.referenced_task);
            if call.tenant.is_empty() {
                call.tenant = mem::take(&mut scanner.tenant);
            }
        }
        (Some(Binding::Grpc), _) => read_grpc(&mut call, unframe(body)),
        _ => {}
    }
    call
}

fn read_grpc(call: &mut CallInfo, request: &[u8]) {
    let Some(row) = call.endpoint.operation.row() else { return };
    if call.endpoint.version == Version::V1_0 {
        call.tenant = field(request, row.tenant_field).into();
    }
    let task = match row.grpc[call.endpoint.version as usize].1 {
        TaskField::InMessage(number) => {
            let message = field(request, number);
            call.ids.context = field(message, CONTEXT_ID.number).into();
            call.referenced_task = first_item(message, REFERENCE_TASK_IDS.number).into();
            field(message, TASK_ID.number)
        }
        TaskField::Plain(number) => field(request, number),
        TaskField::Name(number) => {
            let below_tasks = field(request, number).strip_prefix(b"tasks/").unwrap_or_default();
            below_tasks.split(|byte| *byte == b'/').next().unwrap_or_default()
        }
        TaskField::NoTask => &[],
    };
    call.ids.task = task.into();
}

#[cfg(test)]
mod tests {
    use http::Method;
    use prost::encoding::bytes::encode;

    use super::*;
    use crate::{Routes, grpc::frame};

    fn ids(task: &str, context: &str) -> Ids {
        Ids { task: task.into(), context: context.into() }
    }

    fn describe(path: &str, body: &[u8]) -> CallInfo {
        let mut scanner = RequestScanner::default();
        scanner.feed(body);
        let route = Routes::guessing().classify(&Method::POST, path);
        describe_call(route, Some(&mut scanner), body, true)
    }

    fn ids_of(path: &str, body: &[u8]) -> Ids {
        describe(path, body).ids
    }

    fn message(fields: &[(u32, &[u8])]) -> Vec<u8> {
        let mut bytes = Vec::new();
        fields.iter().for_each(|(number, value)| encode(*number, &value.to_vec(), &mut bytes));
        bytes
    }

    #[test]
    fn ids_are_found_in_json_and_in_paths() {
        for (body, expected) in [
            (r#"{"id":"call","params":{"id":"t"}}"#, ids("t", "")),
            (r#"{"params":{"taskId":"t","id":"config"}}"#, ids("t", "")),
            (
                r#"{"params":{"message":{"parts":[{"taskId":"x"}],"task_id":"\u0074","contextId":"c"}}}"#,
                ids("t", "c"),
            ),
            (
                r#"{"id":"call","message":{"taskId":null,"metadata":{"taskId":"x"},"context_id":"c"}}"#,
                ids("", "c"),
            ),
        ] {
            assert_eq!(ids_of("/rpc", body.as_bytes()), expected, "{body}");
        }
        for path in [
            "/tasks/T:1",
            "/rest/v1/tasks/T%3A1%3Acancel",
            "/tasks/T:1:subscribe",
            "/x/tasks/T:1/pushNotificationConfigs/c",
        ] {
            assert_eq!(ids_of(path, b""), ids("T:1", ""), "{path}");
        }
    }

    #[test]
    fn the_first_referenced_task_is_found_and_hides_no_id_after_it() {
        for (list, first) in
            [(r#"[ "a", "b"]"#, "a"), ("[]", ""), ("null", ""), (r#"[{"taskId":"x"},"b"]"#, "")]
        {
            let body = format!(r#"{{"message":{{"referenceTaskIds":{list},"contextId":"c"}}}}"#);
            let call = describe("/message:send", body.as_bytes());
            assert_eq!((&*call.referenced_task, call.ids), (first.as_bytes(), ids("", "c")));
        }
        let send = frame(&message(&[(2, &message(&[(8, b"a"), (8, b"b")]))]));
        assert_eq!(describe("/lf.a2a.v1.A2AService/SendMessage", &send).referenced_task, b"a");
    }

    #[test]
    fn ids_are_found_in_the_protobuf_of_each_version() {
        let send = &message(&[(5, b"part"), (3, b"t"), (2, b"c")])[..];
        for (path, request, expected) in [
            (
                "/lf.a2a.v1.A2AService/SendMessage",
                message(&[(1, b"tenant"), (2, send)]),
                ids("t", "c"),
            ),
            ("/a2a.v1.A2AService/SendStreamingMessage", message(&[(1, send)]), ids("t", "c")),
            (
                "/lf.a2a.v1.A2AService/CancelTask",
                message(&[(1, b"tenant"), (2, b"t")]),
                ids("t", ""),
            ),
            (
                "/lf.a2a.v1.A2AService/CreateTaskPushNotificationConfig",
                message(&[(2, b"config"), (3, b"t")]),
                ids("t", ""),
            ),
            (
                "/a2a.v1.A2AService/GetTaskPushNotificationConfig",
                message(&[(1, b"tasks/t/pushNotificationConfigs/c")]),
                ids("t", ""),
            ),
        ] {
            assert_eq!(ids_of(path, &frame(&request)), expected, "{path}");
        }
    }
}
