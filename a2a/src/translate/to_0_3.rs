//! Gives a message of the model the shape of A2A 0.3.

use std::mem;

use super::{
    field_error::{FieldError, Result},
    model::{Object, Value},
    schema::{Field, Kind, MessageType},
};

/// Each of these tables pairs a name in 1.0 with that in 0.3.
pub(super) const ROLES: [(&str, &str); 2] = [("ROLE_USER", "user"), ("ROLE_AGENT", "agent")];
pub(crate) const STATES: [(&str, &str); 9] = [
    ("TASK_STATE_UNSPECIFIED", "unknown"),
    ("TASK_STATE_SUBMITTED", "submitted"),
    ("TASK_STATE_WORKING", "working"),
    ("TASK_STATE_COMPLETED", "completed"),
    ("TASK_STATE_FAILED", "failed"),
    ("TASK_STATE_CANCELED", "canceled"),
    ("TASK_STATE_INPUT_REQUIRED", "input-required"),
    ("TASK_STATE_REJECTED", "rejected"),
    ("TASK_STATE_AUTH_REQUIRED", "auth-required"),
];
pub(super) const KINDS: [(&str, &str); 4] = [
    ("task", "task"),
    ("message", "message"),
    ("statusUpdate", "status-update"),
    ("artifactUpdate", "artifact-update"),
];
pub(super) const FILE_FIELDS: [(&str, &str); 4] =
    [("raw", "bytes"), ("url", "uri"), ("filename", "name"), ("mediaType", "mimeType")];
/// In 0.3 only a file has these fields, so a text or data part has them in its metadata.
pub(super) const PART_FIELDS_IN_METADATA: [(&str, &str); 2] =
    [("filename", "kynomesh.kyno.sh/filename"), ("mediaType", "kynomesh.kyno.sh/mediaType")];

/// The data of 0.3 is an object. Other data becomes `{"value": …}`, with this key in the part's
/// metadata, which is how the Python SDK marks it too.
pub(super) const WRAPPED_DATA: &str = "data_part_compat";
/// The states in which a stream ends. A task that waits for authorization may keep its stream.
const FINAL_STATES: [&str; 5] = ["completed", "failed", "canceled", "rejected", "input-required"];
pub(super) const NOT_IN_0_3: &str = "does not exist in A2A 0.3";

pub(super) fn convert<'a>(
    mut message: Object<'a>,
    message_type: &MessageType,
) -> Result<Value<'a>> {
    for (name, value) in &mut message.0 {
        if let Some(Field { kind: Kind::Message(inner), .. }) = message_type.field_named(name) {
            convert_in_place(value, inner).map_err(|it| it.in_field(name))?;
        }
    }
    match message_type.name {
        "SendMessageResponse" | "StreamResponse" => return unwrap_result(message),
        "ListTaskPushNotificationConfigsResponse" => {
            message.refuse("nextPageToken", NOT_IN_0_3)?;
            return only_member(message, "configs").map(|it| it.unwrap_or(Value::List(Vec::new())));
        }
        "Empty" => return Ok(Value::json(serde_json::value::RawValue::NULL)),
        "Message" => {
            let role = message.take("role").and_then(|it| old_name(&it, &ROLES));
            message.add("role", role.ok_or_else(|| FieldError::of("role", "is required"))?)?;
            message.add_default("parts", Value::List(Vec::new()));
            add_kind_and_ids(&mut message, "message", &["messageId"])?;
        }
        "Part" => part(&mut message)?,
        "Artifact" => {
            message.add_default("artifactId", Value::text(""));
            message.add_default("parts", Value::List(Vec::new()));
        }
        "TaskStatus" => {
            let state = message.take("state").and_then(|it| old_name(&it, &STATES));
            message.add("state", state.unwrap_or(Value::text("unknown")))?;
        }
        "Task" => {
            message.add_default("status", unknown_status());
            add_kind_and_ids(&mut message, "task", &["id", "contextId"])?;
        }
        "TaskStatusUpdateEvent" => {
            message.add_default("status", unknown_status());
            message.add("final", Value::Bool(is_final(&message)))?;
            add_kind_and_ids(&mut message, "status-update", &["taskId", "contextId"])?;
        }
        "TaskArtifactUpdateEvent" => {
            add_kind_and_ids(&mut message, "artifact-update", &["taskId", "contextId"])?;
        }
        // What an agent does when `blocking` is left out differs from one SDK to the next.
        "SendMessageRequest" => {
            let mut usual = Object::default();
            configuration(&mut usual)?;
            message.add_default("configuration", Value::Object(usual));
        }
        "SendMessageConfiguration" => configuration(&mut message)?,
        "TaskPushNotificationConfig" => message = push_config(message)?,
        "AuthenticationInfo" => {
            let schemes = message.take("scheme").into_iter().collect();
            message.add("schemes", Value::List(schemes))?;
        }
        "GetTaskPushNotificationConfigRequest"
        | "ListTaskPushNotificationConfigsRequest"
        | "DeleteTaskPushNotificationConfigRequest" => {
            ["pageSize", "pageToken"].iter().try_for_each(|it| message.refuse(it, NOT_IN_0_3))?;
            message.rename("id", "pushNotificationConfigId")?;
            message.rename("taskId", "id")?;
        }
        _ => {}
    }
    Ok(Value::Object(message))
}

fn convert_in_place(value: &mut Value, message_type: &MessageType) -> Result<()> {
    match value {
        Value::Object(message) => *value = convert(mem::take(message), message_type)?,
        Value::List(items) => {
            for (at, item) in items.iter_mut().enumerate() {
                convert_in_place(item, message_type).map_err(|it| it.in_item(at))?;
            }
        }
        _ => {}
    }
    Ok(())
}

fn unwrap_result(response: Object) -> Result<Value> {
    let field = KINDS.iter().map(|(field, _)| *field).find(|it| response.get(it).is_some());
    only_member(response, field.unwrap_or_default())?.ok_or_else(|| FieldError::new("is empty"))
}

/// For a message of which 0.3 has nothing but the value of one field.
fn only_member<'a>(mut message: Object<'a>, name: &str) -> Result<Option<Value<'a>>> {
    let value = message.take(name);
    message.0.first().map_or(Ok(value), |(other, _)| Err(FieldError::of(other, NOT_IN_0_3)))
}

fn old_name(value: &Value, names: &[(&str, &'static str)]) -> Option<Value<'static>> {
    let name = value.as_text()?;
    names.iter().find(|(new, _)| *new == name).map(|(_, old)| Value::text(*old))
}

/// 0.3 requires these ids, even where they are empty.
fn add_kind_and_ids(message: &mut Object, kind: &'static str, ids: &[&'static str]) -> Result<()> {
    ids.iter().for_each(|id| message.add_default(id, Value::text("")));
    message.add("kind", Value::text(kind))
}

fn unknown_status() -> Value<'static> {
    Value::Object(Object::of("state", Value::text("unknown")))
}

/// Takes an update whose state has the name that JSON-RPC of 0.3 has for it, or that of 1.0.
pub(super) fn is_final(update: &Object) -> bool {
    let Some(Value::Object(status)) = update.get("status") else { return false };
    let state = status.text("state");
    STATES.iter().any(|(new, old)| [*new, *old].contains(&&*state) && FINAL_STATES.contains(old))
}

pub(super) fn part(part: &mut Object) -> Result<()> {
    part.refuse("file", "is not a field of this version of A2A")?;
    if part.get("raw").or(part.get("url")).is_some() {
        let fields =
            FILE_FIELDS.iter().filter_map(|(new, old)| Some(((*old).into(), part.take(new)?)));
        let file = Value::Object(Object(fields.collect()));
        part.add("file", file)?;
        return part.add("kind", Value::text("file"));
    }
    let moved =
        PART_FIELDS_IN_METADATA.iter().filter_map(|(field, key)| Some((*key, part.take(field)?)));
    let mut moved: Vec<_> = moved.collect();
    let data = part.0.iter_mut().find(|(name, _)| name == "data").map(|(_, data)| data);
    let kind = if data.is_some() { "data" } else { "text" };
    if let Some(data) = data.filter(|data| !data.is_json_object()) {
        *data = Value::Object(Object::of("value", mem::replace(data, Value::Bool(false))));
        moved.push((WRAPPED_DATA, Value::Bool(true)));
    }
    if !moved.is_empty() {
        let own = part.take("metadata");
        let metadata = with_members(own.as_ref(), moved).map_err(|it| it.in_field("metadata"))?;
        part.add("metadata", metadata)?;
    }
    part.add("kind", Value::text(kind))
}

fn with_members(
    metadata: Option<&Value>,
    members: Vec<(&'static str, Value)>,
) -> Result<Value<'static>> {
    let mut all = match metadata {
        Some(Value::Json(json)) => Value::json(json).into_object()?,
        _ => Object::default(),
    };
    for (key, value) in members {
        all.refuse(key, "is needed to write this part in A2A 0.3")?;
        all.add(key, value)?;
    }
    all.into_json()
}

fn configuration(configuration: &mut Object) -> Result<()> {
    const PUSH: &str = "taskPushNotificationConfig";
    if let Some(Value::Object(mut push)) = configuration.take(PUSH) {
        if push.get("taskId").and_then(Value::as_text).is_some_and(|id| !id.is_empty()) {
            return Err(FieldError::of("taskId", NOT_IN_0_3).in_field(PUSH));
        }
        let config = push.take("pushNotificationConfig");
        config.map_or(Ok(()), |it| configuration.add("pushNotificationConfig", it))?;
    }
    // The .NET SDK requires the list, in which none means any.
    configuration.add_default("acceptedOutputModes", Value::List(Vec::new()));
    let is_blocking = configuration.take("returnImmediately").is_none();
    configuration.add("blocking", Value::Bool(is_blocking))
}

fn push_config(mut config: Object) -> Result<Object> {
    // This repeats the tenant of the call, which `params.rs` sees to.
    config.take("tenant");
    config.add_default("url", Value::text(""));
    let mut outer = Object::of("taskId", config.take("taskId").unwrap_or(Value::text("")));
    outer.add("pushNotificationConfig", Value::Object(config))?;
    Ok(outer)
}
