//! The task and the context that a request names, on each binding and in each version.

use percent_encoding::percent_decode_str;

use super::{
    json::{Field, JsonScanner, unquote},
    protobuf::{field, unframe},
};
use crate::limits::READ_AHEAD_BYTES;

/// An empty id is none.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Ids {
    pub(crate) task: Vec<u8>,
    pub(crate) context: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Place {
    Request,
    Params,
    Message,
    /// The task's, unless `taskId` is there too: then it is that of a push configuration.
    Id,
    Task,
    Context,
}

impl Field for Place {
    const ROOT: Self = Self::Request;

    fn child(self, key: &[u8]) -> Option<Self> {
        match (self, key) {
            (Self::Request, b"params") => Some(Self::Params),
            (Self::Request | Self::Params, b"message" | b"request") => Some(Self::Message),
            (Self::Params, b"id") => Some(Self::Id),
            (Self::Params | Self::Message, b"taskId" | b"task_id") => Some(Self::Task),
            (Self::Message, b"contextId" | b"context_id") => Some(Self::Context),
            _ => None,
        }
    }
}

impl Ids {
    pub(crate) fn of_json(body: &[u8]) -> Self {
        let (mut ids, mut id) = (Self::default(), Vec::new());
        JsonScanner::default().feed(body, |place, token| {
            let text = || unquote(token).unwrap_or_default().into_owned();
            match place {
                Place::Id => id = text(),
                Place::Task => ids.task = text(),
                Place::Context => ids.context = text(),
                _ => {}
            }
        });
        if ids.task.is_empty() { Self { task: id, ..ids } } else { ids }
    }

    /// A REST path other than a send's, or the name of a task in the gRPC of A2A 0.3.
    pub(crate) fn of_path(path: &str) -> Self {
        let rest = path.strip_prefix("tasks/").or_else(|| Some(path.rsplit_once("/tasks/")?.1));
        let segment = rest.and_then(|rest| rest.split('/').next()).unwrap_or_default();
        let segment: Vec<_> = percent_decode_str(segment).collect();
        let task =
            [&b":cancel"[..], b":subscribe"].iter().find_map(|verb| segment.strip_suffix(*verb));
        Self { task: task.unwrap_or(&segment).into(), context: Vec::new() }
    }

    pub(crate) fn of_grpc(path: &str, body: &[u8]) -> Self {
        // The call has no slot yet, and a few compressed bytes can stand for very many.
        let request = &*unframe(body, READ_AHEAD_BYTES);
        let (is_legacy, method) =
            (is_legacy_grpc(path), path.rsplit('/').next().unwrap_or_default());
        let task = match method {
            "SendMessage" | "SendStreamingMessage" => {
                let message = field(request, if is_legacy { 1 } else { 2 });
                return Self { task: field(message, 3).into(), context: field(message, 2).into() };
            }
            _ if is_legacy => return Self::of_path(&String::from_utf8_lossy(field(request, 1))),
            "CreateTaskPushNotificationConfig" => 3,
            "ListTaskPushNotificationConfigs" => 1,
            _ => 2,
        };
        Self { task: field(request, task).into(), context: Vec::new() }
    }
}

/// Whether a gRPC path is that of A2A 0.3, whose fields have other numbers.
pub(crate) fn is_legacy_grpc(path: &str) -> bool {
    path.starts_with("/a2a.v1.")
}

#[cfg(test)]
mod tests {
    use prost::encoding::bytes::encode;

    use super::*;
    use crate::scan::frame_message;

    fn ids(task: &str, context: &str) -> Ids {
        Ids { task: task.into(), context: context.into() }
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
            assert_eq!(Ids::of_json(body.as_bytes()), expected, "{body}");
        }
        for path in [
            "/tasks/T:1",
            "/rest/v1/tasks/T%3A1%3Acancel",
            "/tasks/T:1:subscribe",
            "/x/tasks/T:1/pushNotificationConfigs/c",
        ] {
            assert_eq!(Ids::of_path(path), ids("T:1", ""), "{path}");
        }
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
            assert_eq!(Ids::of_grpc(path, &frame_message(&request)), expected, "{path}");
        }
    }
}
