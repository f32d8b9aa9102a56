//! Gives a message of A2A 0.3 the shape of 1.0, one level at a time, before `json.rs` reads it.

use super::{
    field_error::{FieldError, Result},
    model::{Object, Value},
    schema::MessageType,
    to_0_3::{FILE_FIELDS, KINDS, PART_FIELDS_IN_METADATA, ROLES, STATES, WRAPPED_DATA},
};

const NOT_IN_1_0: &str = "has no place in this call in A2A 1.0";

pub(super) fn reshape<'a>(written: Value<'a>, message_type: &MessageType) -> Result<Object<'a>> {
    match message_type.name {
        "ListTaskPushNotificationConfigsResponse" => return Ok(Object::of("configs", written)),
        "SendMessageResponse" | "StreamResponse" => return wrap_result(written.into_object()?),
        _ => {}
    }
    let mut message = written.into_object()?;
    match message_type.name {
        "Message" => rename_variant(&mut message, "role", &ROLES),
        "TaskStatus" => rename_variant(&mut message, "state", &STATES),
        "Part" => part(&mut message)?,
        "SendMessageConfiguration" => configuration(&mut message)?,
        "TaskPushNotificationConfig" => push_config(&mut message)?,
        "AuthenticationInfo" => authentication(&mut message)?,
        "GetTaskRequest" | "SubscribeToTaskRequest" => {
            refuse_metadata(&mut message)?;
            history_length(&mut message);
        }
        "GetTaskPushNotificationConfigRequest"
        | "ListTaskPushNotificationConfigsRequest"
        | "DeleteTaskPushNotificationConfigRequest" => {
            refuse_metadata(&mut message)?;
            message.rename("id", "taskId")?;
            message.rename("pushNotificationConfigId", "id")?;
        }
        _ => {}
    }
    Ok(message)
}

/// 0.3 says what a result is by its `kind`, which some agents leave out. 1.0 wraps it in a field.
fn wrap_result(result: Object) -> Result<Object> {
    Ok(Object::of(field_for_result(&result)?, Value::Object(result)))
}

/// The field of a `StreamResponse` in which 1.0 would have this result.
pub(crate) fn field_for_result(result: &Object) -> Result<&'static str> {
    let has = |name| result.get(name).is_some();
    let by_members = match () {
        _ if has("artifact") => "artifact-update",
        _ if has("status") && has("taskId") => "status-update",
        _ if has("status") => "task",
        _ if has("parts") => "message",
        _ => "",
    };
    let kind = result.get("kind").and_then(Value::as_text).unwrap_or(by_members.into());
    let field = KINDS.iter().find(|(_, old)| *old == kind).map(|(field, _)| *field);
    field.ok_or_else(|| FieldError::of("kind", "must be one that A2A defines"))
}

fn rename_variant(message: &mut Object, field: &str, names: &[(&'static str, &str)]) {
    if let Some(value) = message.get_mut(field)
        && let Some(written) = value.as_text()
        && let Some((new, _)) = names.iter().find(|(_, old)| *old == written)
    {
        *value = Value::text(*new);
    }
}

fn part(part: &mut Object) -> Result<()> {
    if let Some(file) = part.take("file") {
        let mut file = file.into_object().map_err(|it| it.in_field("file"))?;
        if file.get("bytes").is_some() == file.get("uri").is_some() {
            return Err(FieldError::of("file", "must have exactly one of bytes, uri"));
        }
        FILE_FIELDS.iter().try_for_each(|(new, old)| file.rename(old, new))?;
        part.0.extend(file.0);
    }
    restore_from_metadata(part).map_err(|it| it.in_field("metadata"))
}

/// Takes out of a part's metadata what `to_0_3.rs` has put there.
pub(super) fn restore_from_metadata(part: &mut Object) -> Result<()> {
    let mut keys = PART_FIELDS_IN_METADATA.iter().map(|(_, key)| *key).chain([WRAPPED_DATA]);
    let Some(Value::Json(json)) = part.get("metadata") else { return Ok(()) };
    if !keys.any(|key| json.get().contains(key)) {
        return Ok(());
    }
    let mut metadata = Value::Json(json.clone()).into_object()?;
    let members = metadata.0.len();
    for (field, key) in PART_FIELDS_IN_METADATA {
        metadata.take(key).map_or(Ok(()), |value| part.add(field, value))?;
    }
    if metadata.get(WRAPPED_DATA).is_some_and(|it| it.is_json("true"))
        && let Some(data) = part.get_mut("data")
        && let Ok([(name, value)]) = <[_; 1]>::try_from(data.clone().into_object()?.0)
        && name == "value"
    {
        *data = value;
        metadata.take(WRAPPED_DATA);
    }
    if metadata.0.len() == members {
        return Ok(());
    }
    part.take("metadata");
    if metadata.0.is_empty() { Ok(()) } else { part.add("metadata", metadata.into_json()?) }
}

fn configuration(configuration: &mut Object) -> Result<()> {
    history_length(configuration);
    if let Some(config) = configuration.take("pushNotificationConfig") {
        let wrapped = Value::Object(Object::of("pushNotificationConfig", config));
        configuration.add("taskPushNotificationConfig", wrapped)?;
    }
    // The SDKs of 0.3 block unless they are told not to, as 1.0 does.
    match configuration.take("blocking") {
        Some(it) if it.is_json("false") => {
            configuration.add("returnImmediately", Value::text("true"))
        }
        Some(it) if !it.is_json("true") => Err(FieldError::of("blocking", "must be true or false")),
        _ => Ok(()),
    }
}

/// In 0.3 a length of 0 asks for all of the history, and in 1.0 for none.
fn history_length(message: &mut Object) {
    if message.get("historyLength").is_some_and(|it| it.is_json("0")) {
        message.take("historyLength");
    }
}

fn push_config(message: &mut Object) -> Result<()> {
    const FIELD: &str = "pushNotificationConfig";
    let config = message.take(FIELD).ok_or_else(|| FieldError::of(FIELD, "is required"))?;
    let config = config.into_object().map_err(|it| it.in_field(FIELD))?;
    // Nothing has checked whose task that would be.
    config
        .refuse("taskId", "is not a field of this version of A2A")
        .map_err(|it| it.in_field(FIELD))?;
    message.0.extend(config.0);
    Ok(())
}

fn authentication(message: &mut Object) -> Result<()> {
    let Some(schemes) = message.take("schemes") else { return Ok(()) };
    let mut schemes = schemes.into_list().map_err(|it| it.in_field("schemes"))?;
    if schemes.len() > 1 {
        return Err(FieldError::of("schemes", "can have only one item in A2A 1.0"));
    }
    schemes.pop().map_or(Ok(()), |scheme| message.add("scheme", scheme))
}

fn refuse_metadata(message: &mut Object) -> Result<()> {
    match message.take("metadata").map(Value::into_object) {
        Some(Ok(metadata)) if metadata.0.is_empty() => Ok(()),
        Some(_) => Err(FieldError::of("metadata", NOT_IN_1_0)),
        None => Ok(()),
    }
}
