//! Checks the params of a request, and fits them to the agent's version.

use super::{
    dialect::{Dialect, Upstream},
    field_error::{FieldError, Result},
    model::{Object, Value},
    to_0_3::NOT_IN_0_3,
};
use crate::operations::{Operation, Version};

/// An agent could take a request that lacks one of these for something else, once it is translated.
pub(super) fn check_required(operation: Operation, params: &Object, caller: Dialect) -> Result<()> {
    use Operation::*;
    // Each field, with the name that 0.3 has for it.
    let required: &[[&str; 2]] = match operation {
        SendMessage | SendStreamingMessage => &[["message"; 2]],
        GetTask | CancelTask | SubscribeToTask => &[["id"; 2]],
        CreatePushConfig => &[["taskId"; 2], ["url", "pushNotificationConfig.url"]],
        GetPushConfig | DeletePushConfig => &[["taskId", "id"], ["id", "pushNotificationConfigId"]],
        ListPushConfigs => &[["taskId", "id"]],
        _ => &[],
    };
    if let Some(names) = required.iter().find(|[name, _]| params.get(name).is_none()) {
        return Err(FieldError::of(names[caller.version() as usize], "is required"));
    }
    let Some(Value::Object(message)) = params.get("message") else { return Ok(()) };
    match ["messageId", "role", "parts"].iter().find(|name| message.get(name).is_none()) {
        Some(name) => Err(FieldError::of(name, "is required").in_field("message")),
        None => Ok(()),
    }
}

/// A caller of 0.3 cannot name the tenant that the agent's card asks for, so it is added here.
pub(super) fn fit_tenant<'a>(
    params: &mut Object<'a>,
    caller: Dialect,
    agent: &'a Upstream,
) -> Result<()> {
    if agent.dialect.version() == Version::V0_3 {
        return params.refuse("tenant", NOT_IN_0_3);
    }
    if caller == Dialect::JsonRpc0_3 && !agent.tenant.is_empty() {
        params.add_default("tenant", Value::text(&agent.tenant));
    }
    Ok(())
}

/// Whether the request gives the agent a webhook to call.
pub(super) fn registers_webhook(operation: Operation, params: &Object) -> bool {
    let has_webhook = |it: &Object| it.get("taskPushNotificationConfig").is_some();
    operation == Operation::CreatePushConfig
        || matches!(params.get("configuration"), Some(Value::Object(it)) if has_webhook(it))
}

/// 0.3 cannot ask for no history, so this asks for the least. Returns whether it has done that, and
/// so whether the history has to be dropped from the reply.
pub(super) fn ask_for_least_history(params: &mut Object) -> bool {
    let length = match params.get_mut("configuration") {
        Some(Value::Object(configuration)) => configuration.get_mut("historyLength"),
        _ => params.get_mut("historyLength"),
    };
    length.filter(|it| matches!(it, Value::Int(0))).map(|it| *it = Value::Int(1)).is_some()
}

/// Takes a task, or a reply that may hold one.
pub(super) fn drop_history(reply: &mut Object) {
    match reply.get_mut("task") {
        Some(Value::Object(task)) => task.take("history"),
        _ => reply.take("history"),
    };
}

/// Whether a reply holds a task that has ended for good.
pub(super) fn has_ended_task(reply: &Object) -> bool {
    let Some(Value::Object(task)) = reply.get("task") else { return false };
    let Some(Value::Object(status)) = task.get("status") else { return false };
    let state = status.get("state").and_then(Value::as_text).unwrap_or_default();
    let state = state.trim_start_matches("TASK_STATE_");
    matches!(state, "COMPLETED" | "FAILED" | "CANCELED" | "REJECTED")
}
