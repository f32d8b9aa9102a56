//! The rules for a request's fields, which are the same on every binding (§3.3.2, §5.7).

use a2a::{A2AError, FieldViolation, Role, SendMessageRequest, Task, TypedDetail, error_code};

use crate::card::MEDIA_TYPE;

const DEFAULT_PAGE_SIZE: u8 = 50;
const MAX_PAGE_SIZE: u8 = 100;

/// An `InvalidParams` error that names the field in its message and in a `BadRequest` detail.
pub(crate) fn invalid_field(field: &str, problem: &str) -> A2AError {
    let violation = FieldViolation { field: field.to_owned(), description: problem.to_owned() };
    A2AError::invalid_params(format!("{field} {problem}"))
        .with_details(vec![TypedDetail::bad_request(vec![violation])])
}

pub(crate) fn send_request(request: &SendMessageRequest) -> Result<(), A2AError> {
    let SendMessageRequest { message, configuration, .. } = request;
    if message.parts.is_empty() {
        return Err(invalid_field("message.parts", "must have at least one part"));
    }
    if message.message_id.is_empty() {
        return Err(invalid_field("message.messageId", "is required"));
    }
    if message.role == Role::Unspecified {
        return Err(invalid_field("message.role", "is required; use ROLE_USER"));
    }
    let mut media_types = message.parts.iter().filter_map(|part| part.media_type.as_deref());
    if let Some(other) = media_types.find(|media_type| !is_supported(media_type)) {
        let text = format!("a part is {other}, and the agent takes only {MEDIA_TYPE}");
        return Err(A2AError::new(error_code::CONTENT_TYPE_NOT_SUPPORTED, text));
    }
    if configuration.as_ref().is_some_and(|it| it.task_push_notification_config.is_some()) {
        return Err(A2AError::push_notification_not_supported());
    }
    Ok(())
}

/// Case and parameters, such as a charset, do not matter.
fn is_supported(media_type: &str) -> bool {
    media_type.split(';').next().is_some_and(|name| name.trim().eq_ignore_ascii_case(MEDIA_TYPE))
}

pub(crate) fn task_id(id: &str) -> Result<&str, A2AError> {
    if id.is_empty() { Err(invalid_field("id", "is required")) } else { Ok(id) }
}

pub(crate) fn page_size(requested: Option<i32>) -> Result<u8, A2AError> {
    let size = requested.map_or(Some(DEFAULT_PAGE_SIZE), |size| size.try_into().ok());
    size.filter(|size| (1..=MAX_PAGE_SIZE).contains(size))
        .ok_or_else(|| invalid_field("pageSize", &format!("must be from 1 to {MAX_PAGE_SIZE}")))
}

/// How many of a task's latest messages the caller wants (§3.2.4).
#[derive(Clone, Copy)]
pub(crate) struct HistoryLength(usize);

impl HistoryLength {
    pub(crate) fn new(requested: Option<i32>) -> Result<Self, A2AError> {
        let length = requested.map_or(Ok(usize::MAX), usize::try_from);
        length.map(Self).map_err(|_| invalid_field("historyLength", "must not be negative"))
    }

    pub(crate) fn trim(self, mut task: Task) -> Task {
        if let Some(history) = &mut task.history {
            history.drain(..history.len().saturating_sub(self.0));
        }
        task
    }
}
