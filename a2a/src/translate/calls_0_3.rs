//! The requests and replies of an agent that has only REST or gRPC of A2A 0.3. Those name a task
//! as `tasks/ID`, and nest a push configuration. `protobuf_0_3.rs` has the messages within them.

use std::borrow::Cow;

use http::Method;

use super::{
    field_error::{FieldError, Result},
    model::{Object, Value},
    protobuf_0_3, rest,
    schema::{MessageType, types_of},
    to_0_3::NOT_IN_0_3,
};
use crate::operations::{Operation, Version};

const CONFIGS: &str = "/pushNotificationConfigs/";

/// Turns the model's `params` into a request of 0.3, and gives its type too.
pub(super) fn request<'a>(
    operation: Operation,
    mut params: Object<'a>,
    model_type: &MessageType,
) -> Result<(Object<'a>, &'static MessageType)> {
    use Operation::*;
    let (old_type, _) =
        types_of(operation, Version::V0_3).ok_or_else(|| FieldError::new(NOT_IN_0_3))?;
    match operation {
        SendMessage | SendStreamingMessage => send(&mut params, model_type)?,
        GetTask | CancelTask | SubscribeToTask => {
            let name = task_name(&mut params, "id")?;
            params.add("name", Value::text(name))?;
        }
        GetPushConfig | DeletePushConfig => {
            let name = task_name(&mut params, "taskId")? + CONFIGS + &take_id(&mut params, "id")?;
            params.add("name", Value::text(name))?;
        }
        ListPushConfigs => {
            let parent = task_name(&mut params, "taskId")?;
            params.add("parent", Value::text(parent))?;
        }
        CreatePushConfig => {
            let (parent, id) = (task_name(&mut params, "taskId")?, params.text("id").into_owned());
            let mut config = Object::of("pushNotificationConfig", push_config(params)?);
            config.add("name", Value::text(format!("{parent}{CONFIGS}{id}")))?;
            params = Object::of("config", Value::Object(config));
            params.add("parent", Value::text(parent))?;
            params.add("configId", Value::text(id))?;
        }
        _ => {}
    }
    // Its agents parse strictly, and would not say which field they lack.
    params.visit(old_type, &|message, message_type| {
        let unknown = message.0.iter().find(|(name, _)| message_type.field_named(name).is_none());
        unknown.map_or(Ok(()), |(name, _)| Err(FieldError::of(name, NOT_IN_0_3)))
    })?;
    Ok((params, old_type))
}

/// As [`rest::write_request`]. The body repeats the ids in the path, as the Python SDK requires.
pub(super) fn rest_request<'a>(
    operation: Operation,
    params: Object<'a>,
    model_type: &MessageType,
    query: &mut Vec<Cow<str>>,
) -> Result<(Method, String, Option<Value<'a>>)> {
    let ids = params.0.iter().filter(|(name, _)| ["id", "taskId"].contains(&&**name));
    let (method, route) =
        rest::fill_route(operation, Version::V0_3, &mut Object(ids.cloned().collect()))?;
    let method = if operation == Operation::SubscribeToTask { Method::GET } else { method };
    let ((mut fields, old_type), path) =
        (request(operation, params, model_type)?, format!("/v1{route}"));
    if method == Method::POST {
        return Ok((method, path, Some(Value::Object(fields))));
    }
    fields.0.retain(|(name, _)| !["name", "parent"].contains(&&**name));
    rest::add_to_query(fields, old_type, query)?;
    Ok((method, path, None))
}

fn send(params: &mut Object, model_type: &MessageType) -> Result<()> {
    if let Some(Value::Object(message)) = params.get("message") {
        message.refuse("referenceTaskIds", NOT_IN_0_3).map_err(|it| it.in_field("message"))?;
    }
    params.visit(model_type, &protobuf_0_3::from_model)?;
    let mut configuration = params.take_object("configuration").unwrap_or_default();
    let is_blocking = !matches!(configuration.take("returnImmediately"), Some(Value::Bool(true)));
    configuration.add("blocking", Value::Bool(is_blocking))?;
    if let Some(config) = configuration.take_object("taskPushNotificationConfig") {
        configuration.add("pushNotification", push_config(config)?)?;
    }
    params.add("configuration", Value::Object(configuration))
}

fn push_config(mut config: Object) -> Result<Value> {
    if let Some(Value::Object(authentication)) = config.get_mut("authentication") {
        let schemes = authentication.take("scheme").into_iter().collect();
        authentication.add("schemes", Value::List(schemes))?;
    }
    Ok(Value::Object(config))
}

fn task_name(params: &mut Object, field: &str) -> Result<String> {
    Ok(format!("tasks/{}", take_id(params, field)?))
}

fn take_id(params: &mut Object, field: &str) -> Result<String> {
    let id = params.text(field).into_owned();
    params.take(field);
    match id.contains('/') {
        true => Err(FieldError::of(field, "has a /, and so would name something else in A2A 0.3")),
        false => Ok(id),
    }
}

/// Completes a reply that the codec has read, if it holds push configurations.
pub(super) fn reply_to_model(operation: Operation, reply: &mut Object) -> Result<()> {
    match (operation, reply.get_mut("configs")) {
        (Operation::ListPushConfigs, Some(Value::List(configs))) => {
            configs.iter_mut().try_for_each(|config| match config {
                Value::Object(config) => push_config_to_model(config),
                _ => Ok(()),
            })
        }
        (Operation::CreatePushConfig | Operation::GetPushConfig, _) => push_config_to_model(reply),
        _ => Ok(()),
    }
}

fn push_config_to_model(config: &mut Object) -> Result<()> {
    let task = config.text("name").split('/').nth(1).unwrap_or_default().to_owned();
    *config = config.take_object("pushNotificationConfig").unwrap_or_default();
    if let Some(Value::Object(authentication)) = config.get_mut("authentication")
        && let Some(Value::List(mut schemes)) = authentication.take("schemes")
        && let Some(scheme) = schemes.pop()
    {
        if !schemes.is_empty() {
            return Err(FieldError::of("authentication.schemes", "has more than one"));
        }
        authentication.add("scheme", scheme)?;
    }
    config.add("taskId", Value::text(task))
}
