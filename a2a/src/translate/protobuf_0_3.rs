//! Between the model and the protobuf schema of A2A 0.3, in which its gRPC and its REST are written.
//!
//! Each function changes one level of a message that has been read, after the levels within it.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{
    field_error::{FieldError, Result},
    from_0_3::restore_from_metadata,
    model::{Object, Value},
    schema::MessageType,
    to_0_3::{self, PART_FIELDS_IN_METADATA},
};

/// The one state that 1.0 and this schema spell differently.
pub(crate) const CANCELED: (&str, &str) = ("TASK_STATE_CANCELED", "TASK_STATE_CANCELLED");

/// `old_type` is of the schema of 0.3.
pub(super) fn to_model(message: &mut Object, old_type: &MessageType) -> Result<()> {
    match old_type.name {
        "Message" => message.rename("content", "parts")?,
        "TaskStatus" => replace_state(message, CANCELED.1, CANCELED.0),
        "TaskStatusUpdateEvent" => drop(message.take("final")),
        "Part" => part_to_model(message)?,
        _ => {}
    }
    Ok(())
}

pub(super) fn from_model(message: &mut Object, model_type: &MessageType) -> Result<()> {
    match model_type.name {
        "Message" => {
            message.take("referenceTaskIds");
            message.rename("parts", "content")?;
        }
        "TaskStatus" => replace_state(message, CANCELED.0, CANCELED.1),
        "TaskStatusUpdateEvent" if is_final(message) => message.add("final", Value::Bool(true))?,
        "Part" => part_from_model(message)?,
        _ => {}
    }
    Ok(())
}

fn is_final(update: &Object) -> bool {
    matches!(update.get("status"), Some(Value::Object(it)) if it.text("state") == CANCELED.1)
        || to_0_3::is_final(update)
}

fn replace_state(status: &mut Object, from: &str, to: &'static str) {
    if let Some(state) = status.get_mut("state").filter(|it| it.as_text().as_deref() == Some(from))
    {
        *state = Value::text(to);
    }
}

fn part_to_model(part: &mut Object) -> Result<()> {
    if let Some(mut file) = part.take_object("file") {
        if let Some(content) = file.take("fileWithBytes") {
            file.add("raw", file_content(content)?)?;
        }
        for (old, new) in [("fileWithUri", "url"), ("name", "filename"), ("mimeType", "mediaType")]
        {
            file.rename(old, new)?;
        }
        part.0.extend(file.0);
    } else if let Some(mut data) = part.take_object("data") {
        let data = data.take("data").map_or_else(|| Object::default().into_json(), Ok)?;
        part.add("data", data)?;
    }
    restore_from_metadata(part).map_err(|it| it.in_field("metadata"))?;
    // What has come out of the metadata is still JSON.
    for (field, _) in PART_FIELDS_IN_METADATA {
        if let Some(value @ Value::Json(_)) = part.get_mut(field) {
            *value = Value::text(value.as_text().unwrap_or_default().into_owned());
        }
    }
    Ok(())
}

/// The Python SDK puts a file's base64 where the schema means its bytes. Other writers may follow
/// the schema, so what is not base64 is taken for the file itself.
fn file_content(written: Value) -> Result<Value> {
    let bytes = match written {
        Value::Bytes(bytes) => bytes,
        text => {
            let bytes = BASE64_STANDARD.decode(&*text.as_text().unwrap_or_default());
            Cow::Owned(bytes.map_err(|_| FieldError::of("fileWithBytes", "must be base64"))?)
        }
    };
    Ok(Value::Bytes(BASE64_STANDARD.decode(&bytes).map_or(bytes, Cow::Owned)))
}

fn part_from_model(part: &mut Object) -> Result<()> {
    to_0_3::part(part)?;
    part.take("kind");
    if let Some(Value::Object(file)) = part.get_mut("file") {
        file.rename("uri", "fileWithUri")?;
        if let Some(content) = file.take("bytes") {
            let base64 = match content {
                Value::Bytes(bytes) => BASE64_STANDARD.encode(bytes),
                text => text.as_text().unwrap_or_default().into_owned(),
            };
            file.add("fileWithBytes", Value::Bytes(base64.into_bytes().into()))?;
        }
    }
    if let Some(data) = part.take("data") {
        let data = if let Value::Object(wrapped) = data { wrapped.into_json()? } else { data };
        part.add("data", Value::Object(Object::of("data", data)))?;
    }
    Ok(())
}
