//! The table of A2A's operations: how each is written on each binding, in each version.

use Operation::*;
use TaskField::{InMessage, Name, NoTask, Plain};
use http::Method;

/// One of the three ways in which A2A is carried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    /// JSON-RPC 2.0 over HTTP.
    JsonRpc,
    /// What cards call `HTTP+JSON`.
    Rest,
    /// gRPC.
    Grpc,
}

impl Binding {
    /// As a card writes it.
    pub fn name(self) -> &'static str {
        ["JSONRPC", "HTTP+JSON", "GRPC"][self as usize]
    }
}

/// A version of A2A. The order is that of the columns in the table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    /// 1.0.
    #[default]
    V1_0,
    /// 0.3, and the versions before it.
    V0_3,
}

impl Version {
    /// Both versions, the newer first.
    pub const ALL: [Self; 2] = [Self::V1_0, Self::V0_3];

    /// The version that a card writes as `text`, unless that is empty.
    pub fn of_text(text: &str) -> Option<Self> {
        (!text.is_empty()).then(|| if text.starts_with('0') { Self::V0_3 } else { Self::V1_0 })
    }

    /// As a header and a card write it.
    pub fn text(self) -> &'static str {
        ["1.0", "0.3"][self as usize]
    }

    /// The full name of its gRPC service.
    pub fn grpc_service(self) -> &'static str {
        ["lf.a2a.v1.A2AService", "a2a.v1.A2AService"][self as usize]
    }
}

/// What a request asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "A2A's own operations are named as in its specification")]
pub enum Operation {
    SendMessage,
    SendStreamingMessage,
    GetTask,
    ListTasks,
    CancelTask,
    SubscribeToTask,
    CreatePushConfig,
    GetPushConfig,
    ListPushConfigs,
    DeletePushConfig,
    GetExtendedCard,
    /// A fetch of the public card. This and the rest are not in the table.
    GetPublicCard,
    /// A browser's `OPTIONS` request, before it calls an A2A route or fetches a card.
    Preflight,
    /// gRPC server reflection.
    Reflection,
    /// Any other request.
    #[default]
    Unknown,
}

/// Where a reply names its task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IdsInReply {
    /// It concerns no single task, or nobody wants the ids.
    #[default]
    NoIds,
    /// A task, a message or an update is a member of the reply.
    Wrapped,
    /// The reply is the task itself.
    Task,
}

/// Where a gRPC request names its task, by field number.
#[derive(Clone, Copy)]
pub(crate) enum TaskField {
    /// In the `Message` that this field holds.
    InMessage(u32),
    /// This field is the id.
    Plain(u32),
    /// This field is a resource name that begins `tasks/{id}`.
    Name(u32),
    NoTask,
}

/// One operation. Each array has the form of 1.0 and then that of 0.3.
pub(crate) struct Row {
    pub(crate) operation: Operation,
    pub(crate) jsonrpc: [&'static str; 2],
    pub(crate) grpc: [(&'static str, TaskField); 2],
    /// The number of the `tenant` field in the gRPC request of 1.0. 0.3 has no tenants.
    pub(crate) tenant_field: u32,
    /// The HTTP method, or `*` for any, and the route. 0.3 puts `/v1` before the route.
    pub(crate) rest: (&'static str, [&'static str; 2]),
}

/// In the order of [`Operation`].
#[rustfmt::skip]
pub(crate) const TABLE: [Row; 11] = [
    Row {
        operation: SendMessage,
        jsonrpc: ["SendMessage", "message/send"],
        grpc: [("SendMessage", InMessage(2)), ("SendMessage", InMessage(1))],
        tenant_field: 1,
        rest: ("*", ["message:send"; 2]),
    },
    Row {
        operation: SendStreamingMessage,
        jsonrpc: ["SendStreamingMessage", "message/stream"],
        grpc: [("SendStreamingMessage", InMessage(2)), ("SendStreamingMessage", InMessage(1))],
        tenant_field: 1,
        rest: ("*", ["message:stream"; 2]),
    },
    Row {
        operation: GetTask,
        jsonrpc: ["GetTask", "tasks/get"],
        grpc: [("GetTask", Plain(2)), ("GetTask", Name(1))],
        tenant_field: 1,
        rest: ("GET", ["tasks/{task}"; 2]),
    },
    Row {
        operation: ListTasks,
        jsonrpc: ["ListTasks", "tasks/list"],
        grpc: [("ListTasks", NoTask), ("ListTasks", NoTask)],
        tenant_field: 1,
        rest: ("GET", ["tasks"; 2]),
    },
    Row {
        operation: CancelTask,
        jsonrpc: ["CancelTask", "tasks/cancel"],
        grpc: [("CancelTask", Plain(2)), ("CancelTask", Name(1))],
        tenant_field: 1,
        rest: ("POST", ["tasks/{task}:cancel"; 2]),
    },
    Row {
        operation: SubscribeToTask,
        jsonrpc: ["SubscribeToTask", "tasks/resubscribe"],
        grpc: [("SubscribeToTask", Plain(2)), ("TaskSubscription", Name(1))],
        tenant_field: 1,
        rest: ("*", ["tasks/{task}:subscribe"; 2]),
    },
    Row {
        operation: CreatePushConfig,
        jsonrpc: ["CreateTaskPushNotificationConfig", "tasks/pushNotificationConfig/set"],
        grpc: [("CreateTaskPushNotificationConfig", Plain(3)), ("CreateTaskPushNotificationConfig", Name(1))],
        tenant_field: 1,
        rest: ("POST", ["tasks/{task}/pushNotificationConfigs"; 2]),
    },
    Row {
        operation: GetPushConfig,
        jsonrpc: ["GetTaskPushNotificationConfig", "tasks/pushNotificationConfig/get"],
        grpc: [("GetTaskPushNotificationConfig", Plain(2)), ("GetTaskPushNotificationConfig", Name(1))],
        tenant_field: 1,
        rest: ("GET", ["tasks/{task}/pushNotificationConfigs/{config}"; 2]),
    },
    Row {
        operation: ListPushConfigs,
        jsonrpc: ["ListTaskPushNotificationConfigs", "tasks/pushNotificationConfig/list"],
        grpc: [("ListTaskPushNotificationConfigs", Plain(1)), ("ListTaskPushNotificationConfig", Name(1))],
        tenant_field: 4,
        rest: ("GET", ["tasks/{task}/pushNotificationConfigs"; 2]),
    },
    Row {
        operation: DeletePushConfig,
        jsonrpc: ["DeleteTaskPushNotificationConfig", "tasks/pushNotificationConfig/delete"],
        grpc: [("DeleteTaskPushNotificationConfig", Plain(2)), ("DeleteTaskPushNotificationConfig", Name(1))],
        tenant_field: 1,
        rest: ("DELETE", ["tasks/{task}/pushNotificationConfigs/{config}"; 2]),
    },
    Row {
        operation: GetExtendedCard,
        jsonrpc: ["GetExtendedAgentCard", "agent/getAuthenticatedExtendedCard"],
        grpc: [("GetExtendedAgentCard", NoTask), ("GetAgentCard", NoTask)],
        tenant_field: 1,
        rest: ("*", ["extendedAgentCard", "card"]),
    },
];

/// The sends of A2A 0.1, which some agents still take.
const JSONRPC_ALIASES: [(&str, Operation); 2] =
    [("tasks/send", SendMessage), ("tasks/sendSubscribe", SendStreamingMessage)];

/// Routes that the Rust SDK serves beside those of the specification.
pub(crate) const REST_ALIASES: [(&str, &str, Operation); 5] = [
    ("*", "message/send", SendMessage),
    ("*", "message/stream", SendStreamingMessage),
    ("POST", "tasks/{task}/cancel", CancelTask),
    ("*", "tasks/{task}/subscribe", SubscribeToTask),
    ("*", "agent-card/extended", GetExtendedCard),
];

impl Operation {
    pub(crate) fn row(self) -> Option<&'static Row> {
        TABLE.get(self as usize)
    }

    /// The operation of a JSON-RPC method, and the version that has this name for it.
    pub(crate) fn of_jsonrpc(method: &[u8]) -> Option<(Self, Version)> {
        let in_version = |version: Version| {
            let row =
                TABLE.iter().find(|row| row.jsonrpc[version as usize].as_bytes() == method)?;
            Some((row.operation, version))
        };
        let alias = || JSONRPC_ALIASES.iter().find(|(name, _)| name.as_bytes() == method);
        Version::ALL.into_iter().find_map(in_version).or_else(|| Some((alias()?.1, Version::V0_3)))
    }

    /// The operation of a gRPC method. A name that only one version has overrules the `version` of
    /// the service, because the release candidate of 1.0 kept the service name of 0.3.
    pub(crate) fn of_grpc(method: &str, version: Version) -> Option<(Self, Version)> {
        [version].into_iter().chain(Version::ALL).find_map(|version| {
            let has_name = |row: &&Row| row.grpc[version as usize].0.eq_ignore_ascii_case(method);
            Some((TABLE.iter().find(has_name)?.operation, version))
        })
    }

    /// The method and the route with which it is called on REST.
    pub(crate) fn rest_route(self, version: Version) -> (Method, &'static str) {
        let (method, routes) = self.row().map_or(("", [""; 2]), |row| row.rest);
        let method = match method {
            "DELETE" => Method::DELETE,
            _ if method == "GET" || self == GetExtendedCard => Method::GET,
            _ => Method::POST,
        };
        (method, routes[version as usize])
    }

    /// Its name in A2A 1.0, if it is one of A2A's own operations.
    pub fn name(self) -> Option<&'static str> {
        Some(self.row()?.jsonrpc[Version::V1_0 as usize])
    }

    /// Whether it gives the agent a message to work on.
    pub fn is_send(self) -> bool {
        matches!(self, SendMessage | SendStreamingMessage)
    }

    /// Whether it is about one task that exists already.
    pub fn needs_task(self) -> bool {
        matches!(self, GetTask | CancelTask | SubscribeToTask) || self.is_about_push_config()
    }

    pub(crate) fn is_about_push_config(self) -> bool {
        matches!(self, CreatePushConfig | GetPushConfig | ListPushConfigs | DeletePushConfig)
    }

    /// Whether its reply is a stream, unless it fails.
    pub fn is_streaming(self) -> bool {
        matches!(self, SendStreamingMessage | SubscribeToTask)
    }

    /// Whether its reply is a card.
    pub fn is_card(self) -> bool {
        matches!(self, GetPublicCard | GetExtendedCard)
    }

    pub(crate) fn ids_in_reply(self, binding: Binding) -> IdsInReply {
        match self {
            GetTask | CancelTask if binding != Binding::JsonRpc => IdsInReply::Task,
            GetTask | CancelTask | SubscribeToTask | SendMessage | SendStreamingMessage => {
                IdsInReply::Wrapped
            }
            _ => IdsInReply::NoIds,
        }
    }
}

#[cfg(test)]
mod tests {
    use prost_reflect::DescriptorPool;

    use super::*;

    #[test]
    fn each_name_leads_back_to_its_row() {
        for (row, version) in TABLE.iter().flat_map(|row| Version::ALL.map(|it| (row, it))) {
            let (column, expected) = (version as usize, Some((row.operation, version)));
            assert_eq!(row.operation.row().unwrap().operation, row.operation);
            assert_eq!(Operation::of_jsonrpc(row.jsonrpc[column].as_bytes()), expected);
            assert_eq!(Operation::of_grpc(row.grpc[column].0, version), expected);
        }
    }

    #[test]
    fn the_grpc_columns_agree_with_the_schemas() {
        let schemas = DescriptorPool::decode(crate::grpc::DESCRIPTORS).unwrap();
        for version in Version::ALL {
            for method in schemas.get_service_by_name(version.grpc_service()).unwrap().methods() {
                let (operation, found) = Operation::of_grpc(method.name(), version).unwrap();
                assert_eq!(
                    (found, operation.is_streaming()),
                    (version, method.is_server_streaming())
                );
                let (row, request) = (operation.row().unwrap(), method.input());
                let is = |number, names: &[&str]| {
                    names.contains(&request.get_field(number).unwrap().name())
                };
                let has_task_field = match row.grpc[version as usize].1 {
                    InMessage(number) => is(number, &["message", "request"]),
                    Plain(number) if request.get_field_by_name("task_id").is_some() => {
                        is(number, &["task_id"])
                    }
                    Plain(number) => is(number, &["id"]),
                    Name(number) => is(number, &["name", "parent"]),
                    NoTask => matches!(operation, ListTasks | GetExtendedCard),
                };
                assert!(has_task_field, "{}", method.full_name());
                assert!(version == Version::V0_3 || is(row.tenant_field, &["tenant"]));
            }
        }
    }
}
