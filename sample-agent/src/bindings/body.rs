//! Reads the bodies of requests, and edits those of the SDK's responses.

use a2a::A2AError;
use a2a_server::jsonrpc::MAX_REQUEST_BODY_BYTES;
use axum::{
    body::{Body, Bytes, to_bytes},
    http::header::CONTENT_LENGTH,
    response::Response,
};
use serde_json::{Value, json};

pub(super) async fn read_request(body: Body) -> Result<Bytes, A2AError> {
    to_bytes(body, MAX_REQUEST_BODY_BYTES).await.map_err(|error| {
        A2AError::invalid_request(format!(
            "cannot read the request, which may have at most {MAX_REQUEST_BODY_BYTES} bytes: {error}"
        ))
    })
}

/// Changes a response that is not a stream. `edit` gets a body that is not JSON as a string.
pub(super) async fn edit_response(response: Response, edit: impl FnOnce(&mut Value)) -> Response {
    let (mut head, body) = response.into_parts();
    // The body is in memory already, so reading it needs no limit and cannot fail.
    let bytes = to_bytes(body, usize::MAX).await.unwrap_or_default();
    let mut json =
        serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
    edit(&mut json);
    head.headers.remove(CONTENT_LENGTH);
    Response::from_parts(head, json.to_string().into())
}

/// `ListTasksResponse` requires these fields, and the SDK leaves them out when they are empty.
pub(super) fn add_required_page_fields(page: &mut Value) {
    if let Some(page) = page.as_object_mut() {
        page.entry("tasks").or_insert(json!([]));
        page.entry("totalSize").or_insert(json!(0));
    }
}
