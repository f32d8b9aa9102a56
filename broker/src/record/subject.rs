//! What a call is about: its A2A method, its task and its context.

use crate::{
    call::Call,
    classify::{Operation, Transport},
    progress::Progress,
    scan::{Envelope, Ids, Shape},
};

/// Of a path or an id, as it is recorded.
pub(super) const TEXT_CHARACTERS: usize = 256;

/// Each method's name in A2A 1.0, on the JSON-RPC of 0.3, and on the gRPC of 0.3.
#[rustfmt::skip]
const METHODS: [[&str; 3]; 11] = [
    ["SendMessage", "message/send", "SendMessage"],
    ["SendStreamingMessage", "message/stream", "SendStreamingMessage"],
    ["GetTask", "tasks/get", "GetTask"],
    ["ListTasks", "tasks/list", "ListTasks"],
    ["CancelTask", "tasks/cancel", "CancelTask"],
    ["SubscribeToTask", "tasks/resubscribe", "TaskSubscription"],
    ["GetExtendedAgentCard", "agent/getAuthenticatedExtendedCard", "GetAgentCard"],
    ["CreateTaskPushNotificationConfig", "tasks/pushNotificationConfig/set", "CreateTaskPushNotificationConfig"],
    ["GetTaskPushNotificationConfig", "tasks/pushNotificationConfig/get", "GetTaskPushNotificationConfig"],
    ["ListTaskPushNotificationConfigs", "tasks/pushNotificationConfig/list", "ListTaskPushNotificationConfig"],
    ["DeleteTaskPushNotificationConfig", "tasks/pushNotificationConfig/delete", "DeleteTaskPushNotificationConfig"],
];

pub(super) struct Subject {
    pub(super) transport: Transport,
    /// One of a fixed few names, whatever the caller wrote. Passthrough has none, cards aside.
    pub(super) method: Option<&'static str>,
    pub(super) concerns_a_task: bool,
    pub(super) shape: Shape,
    /// Those in as much of the request as has been read.
    asked: Ids,
}

impl Subject {
    pub(super) fn of(call: &Call) -> Self {
        let (transport, path) = (call.class.transport, call.head.uri.path());
        let known = |name: &[u8]| {
            let names = METHODS.iter().find(|names| names.iter().any(|it| it.as_bytes() == name));
            names.map_or("other", |names| names[0])
        };
        let method = match transport {
            Transport::JsonRpc => Some(known(&Envelope::method_of(call.body.held()))),
            Transport::Grpc => path.rsplit('/').next().map(|name| known(name.as_bytes())),
            Transport::Rest => Some(of_rest(call)),
            Transport::Passthrough => call.operation().is_card().then_some("AgentCard"),
        };
        let shape = call.reply_shape();
        let asked = if call.is_a2a() { call.ids() } else { Ids::default() };
        Self { transport, method, concerns_a_task: shape != Shape::Nameless, shape, asked }
    }

    /// The task and the context, from the reply or else from the request.
    pub(super) fn ids(&self, progress: Option<&Progress>) -> [Option<String>; 2] {
        let told = progress.map_or(&self.asked, |progress| &progress.sighting().ids);
        [[&told.task, &self.asked.task], [&told.context, &self.asked.context]].map(|ids| {
            let id = ids.into_iter().find(|id| !id.is_empty())?;
            Some(String::from_utf8_lossy(id).chars().take(TEXT_CHARACTERS).collect())
        })
    }
}

fn of_rest(call: &Call) -> &'static str {
    const CONFIGS: &str = "/pushNotificationConfigs";
    let path = call.head.uri.path().trim_end_matches('/');
    match (call.operation(), call.head.method.as_str()) {
        (Operation::Send, _) if path.ends_with("stream") => "SendStreamingMessage",
        (Operation::Send, _) => "SendMessage",
        (Operation::Get, _) => "GetTask",
        (Operation::List, _) => "ListTasks",
        (Operation::Cancel, _) => "CancelTask",
        (Operation::Subscribe, _) => "SubscribeToTask",
        (Operation::ExtendedCard, _) => "GetExtendedAgentCard",
        _ if !path.contains(CONFIGS) => "other",
        (_, "POST") => "CreateTaskPushNotificationConfig",
        (_, "GET") if path.ends_with(CONFIGS) => "ListTaskPushNotificationConfigs",
        (_, "GET") => "GetTaskPushNotificationConfig",
        (_, "DELETE") => "DeleteTaskPushNotificationConfig",
        _ => "other",
    }
}
