//! What tells the message of one send from that of another.

use http::Uri;

use super::request::read_params;
use crate::{
    call_info::CallInfo,
    translate::{Dialect, codec, shallow::Shallow},
};

/// The message in a send.
pub struct SentMessage {
    /// Its `messageId`, or empty.
    pub id: String,
    /// All the rest of it, in a form that does not depend on the binding or on the order of fields.
    pub content: Vec<u8>,
}

impl SentMessage {
    /// `body` is all of the request's, uncompressed. Returns nothing if that has no message.
    pub fn of(call: &CallInfo, uri: &Uri, body: &[u8]) -> Option<Self> {
        let params = read_params(call, uri, body)?;
        // The protobuf of 0.3 names it so, and its JSON may.
        let message = params.child("message").or_else(|_| params.child("request")).ok()?;
        let id = message.fields.get("messageId").and_then(|it| it.as_text()).unwrap_or_default();
        // An agent may take more than A2A allows.
        let content =
            content_of(&message, Dialect::of_call(call)?).unwrap_or_else(|| body.to_vec());
        Some(Self { id: id.into_owned(), content })
    }
}

fn content_of(message: &Shallow, dialect: Dialect) -> Option<Vec<u8>> {
    let mut model = codec::read(message.written.clone(), "Message", dialect).ok()?;
    model.take("messageId");
    model.sort().ok()?;
    codec::write(model, "Message", Dialect::Rest).ok()
}
