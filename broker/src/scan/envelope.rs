//! The method and the id of a JSON-RPC request.

use std::{cell::RefCell, fmt::Display, rc::Rc};

use serde_json::value::RawValue;

use super::json::{Field, JsonScanner, unquote};
use crate::classify::Operation;

/// The body feeds it on its way to the agent, and the reply reads it.
pub(crate) type SharedEnvelope = Rc<RefCell<Envelope>>;

#[derive(Default)]
pub(crate) struct Envelope {
    json: JsonScanner<Member>,
    id: Vec<u8>,
    operation: Option<Operation>,
}

#[derive(Clone, Copy)]
enum Member {
    Request,
    Id,
    Method,
}

impl Field for Member {
    const ROOT: Self = Self::Request;

    fn child(self, key: &[u8]) -> Option<Self> {
        match self {
            Self::Request if key == b"id" => Some(Self::Id),
            // Go's decoder ignores the case of keys.
            Self::Request if key.eq_ignore_ascii_case(b"method") => Some(Self::Method),
            _ => None,
        }
    }
}

impl Envelope {
    pub(crate) fn feed(&mut self, bytes: &[u8]) {
        self.json.feed(bytes, |member, token| match member {
            Member::Id => token.clone_into(&mut self.id),
            Member::Method => {
                let named = Operation::of_jsonrpc(&unquote(token).unwrap_or_default());
                // Agents differ on which of two methods wins, so take the careful reading.
                self.operation = Some(match (self.operation, named) {
                    (None, _) | (_, Operation::ExtendedCard) => named,
                    (Some(Operation::ExtendedCard), _) => Operation::ExtendedCard,
                    _ => Operation::Other,
                });
            }
            Member::Request => {}
        });
    }

    /// The first method in the start of a request, or nothing.
    pub(crate) fn method_of(bytes: &[u8]) -> Vec<u8> {
        let mut method = None;
        JsonScanner::default().feed(bytes, |member, token| {
            if let (Member::Method, None) = (member, &method) {
                method = unquote(token).map(Vec::from);
            }
        });
        method.unwrap_or_default()
    }

    pub(crate) fn operation(&self) -> Operation {
        self.operation.unwrap_or(Operation::Other)
    }

    pub(crate) fn has_method(&self) -> bool {
        self.operation.is_some()
    }

    /// Whether more of the body could change how the call is admitted.
    pub(crate) fn is_undecided(&self) -> bool {
        self.operation.is_none_or(Operation::may_pass_the_cap)
    }

    /// The id as the caller wrote it, if that is valid JSON.
    pub(crate) fn id(&self) -> Option<&str> {
        serde_json::from_slice(&self.id).ok().map(RawValue::get)
    }

    /// The response to it, whose `member` holds this JSON.
    pub(crate) fn answer(&self, member: &str, json: impl Display) -> String {
        let id = self.id().unwrap_or("null");
        format!(r#"{{"jsonrpc":"2.0","id":{id},"{member}":{json}}}"#)
    }
}
