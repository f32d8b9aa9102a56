//! Translates an agent's reply, one message at a time.

use std::borrow::Cow;

use bytes::Bytes;
use http::{HeaderMap, Response, StatusCode};
use serde_json::value::RawValue;

use super::{
    call_error::CallError,
    calls_0_3, codec,
    dialect::Dialect,
    exchange::{Exchange, append_grpc, buffer_for},
    extended_card,
    field_error::Result as FieldResult,
    headers, json, jsonrpc,
    model::{Object, Value},
    params, protobuf,
    schema::types_of,
};
use crate::{
    error_codes::UNSUPPORTED_OPERATION,
    grpc,
    operations::{Binding, Operation, Version},
};

impl Exchange {
    /// Translates one message of the agent's reply into the bytes to send to the caller. The error
    /// is the agent's own, if the message holds one.
    pub fn translate_message(&self, message: &[u8]) -> Result<Vec<u8>, CallError> {
        if self.operation == Operation::GetExtendedCard {
            return self.translate_card(message);
        }
        self.write_reply(self.read_reply(message, self.operation)?, message.len())
    }

    /// The same for the reply to [`super::AgentRequests::snapshot`].
    pub fn translate_snapshot(&self, message: &[u8]) -> Result<Vec<u8>, CallError> {
        // Only JSON-RPC writes a task in the same way, whether it is an event or not.
        let reply = match self.agent.has_protobuf_of_0_3() {
            true => {
                Object::of("task", Value::Object(self.read_reply(message, Operation::GetTask)?))
            }
            false => self.read_reply(message, self.operation)?,
        };
        if params::has_ended_task(&reply) {
            return Err(CallError::new(
                UNSUPPORTED_OPERATION,
                "the task has ended, so it has no events",
            ));
        }
        self.write_reply(reply, message.len())
    }

    fn read_reply<'a>(
        &self,
        message: &'a [u8],
        operation: Operation,
    ) -> Result<Object<'a>, CallError> {
        let (_, reply_type) = self.types()?;
        let reply = match self.agent {
            Dialect::Grpc => protobuf::read(message, reply_type),
            Dialect::Grpc0_3 => self.read_0_3(Value::Bytes(message.into()), operation),
            _ if self.operation == Operation::DeletePushConfig => {
                // Agents say that it is done with nothing, with null and with an empty object.
                let has_body = !message.trim_ascii().is_empty();
                has_body.then(|| self.content_of(message)).transpose()?;
                Ok(Object::default())
            }
            Dialect::Rest0_3 => self.read_0_3(Value::json(self.content_of(message)?), operation),
            _ => {
                let content = self.content_of(message)?;
                let read = |version| json::read(Value::json(content), reply_type, version);
                // LangGraph's server writes the updates in a stream of 1.0 as 0.3 does.
                read(self.agent.version()).or_else(|error| match self.is_streaming() {
                    true => read(Version::V0_3).or(Err(error)),
                    false => Err(error),
                })
            }
        };
        let mut reply = reply.map_err(CallError::of_reply)?;
        if self.drops_history {
            params::drop_history(&mut reply);
        }
        Ok(reply)
    }

    fn read_0_3<'a>(&self, written: Value<'a>, operation: Operation) -> FieldResult<Object<'a>> {
        let name = types_of(operation, Version::V0_3).map_or("", |(_, reply)| reply.name);
        let mut reply = codec::read(written, name, self.agent)?;
        calls_0_3::reply_to_model(operation, &mut reply).map(|()| reply)
    }

    /// Takes a message in JSON out of its envelope, if it has one.
    fn content_of<'a>(&self, message: &'a [u8]) -> Result<&'a RawValue, CallError> {
        let unreadable =
            |cause| CallError::of_reply(format_args!("it is not A2A's JSON: {cause:.200}"));
        let response: jsonrpc::Response =
            jsonrpc::parse(message).map_err(|it| unreadable(it.to_string()))?;
        match response.error {
            Some(_) => Err(CallError::of_http(StatusCode::OK, message)),
            None if self.agent.binding() == Binding::Rest => {
                jsonrpc::parse(message).map_err(|it| unreadable(it.to_string()))
            }
            None => Ok(response.result.unwrap_or(RawValue::NULL)),
        }
    }

    fn write_reply(&self, reply: Object, source_bytes: usize) -> Result<Vec<u8>, CallError> {
        let ((_, reply_type), mut out) = (self.types()?, buffer_for(source_bytes));
        let written = match self.caller {
            Dialect::Grpc => append_grpc(&mut out, |out| protobuf::append(&reply, reply_type, out)),
            _ => json::in_version(reply, reply_type, self.caller.version())
                .and_then(|reply| self.append_json(&reply, &mut out)),
        };
        written.map(|()| out).map_err(CallError::of_reply)
    }

    fn append_json(&self, reply: &Value, out: &mut Vec<u8>) -> FieldResult<()> {
        if self.is_streaming() {
            out.extend_from_slice(b"data: ");
        }
        match self.caller {
            Dialect::Rest => json::append(reply, out)?,
            _ => jsonrpc::append(&self.jsonrpc_id, None, reply, out)?,
        }
        if self.is_streaming() {
            // Metadata keeps the spacing that it was written with, and a line break would end the data.
            out.iter_mut()
                .for_each(|byte| *byte = if matches!(byte, b'\r' | b'\n') { b' ' } else { *byte });
            out.extend_from_slice(b"\n\n");
        }
        Ok(())
    }

    fn translate_card(&self, message: &[u8]) -> Result<Vec<u8>, CallError> {
        let card = match self.agent.binding() {
            Binding::Grpc => Cow::Owned(extended_card::of_protobuf(message, self.agent.version())?),
            _ => Cow::Borrowed(self.content_of(message)?),
        };
        let card = match (self.caller, self.agent.version()) {
            (Dialect::Grpc, _) => {
                return Ok(grpc::frame(&extended_card::to_protobuf(&card)?).into());
            }
            (Dialect::JsonRpc | Dialect::Rest, Version::V0_3) => extended_card::to_1_0(&card)?,
            _ => Cow::Borrowed(&*card),
        };
        let mut out = Vec::new();
        self.append_json(&Value::Json(card), &mut out).map(|()| out).map_err(CallError::of_reply)
    }

    /// What passes on to the caller that the agent is still there. gRPC has its own pings.
    pub fn keep_alive(&self) -> Bytes {
        Bytes::from_static(if self.caller == Dialect::Grpc { b"" } else { b": keep-alive\n\n" })
    }

    /// The headers of a reply that has succeeded so far, given the agent's.
    pub fn reply_headers(&self, agents: &HeaderMap) -> HeaderMap {
        headers::of_reply(agents, self.caller, self.is_streaming())
    }

    /// The trailers that end a reply which has succeeded. Only gRPC has any.
    pub fn trailers(&self) -> Option<HeaderMap> {
        (self.caller.binding() == Binding::Grpc)
            .then(|| HeaderMap::from_iter([(grpc::STATUS, 0.into())]))
    }

    /// An error of the agent's, with the reason that its dialect could only hint at.
    pub fn with_reason(&self, error: CallError) -> CallError {
        match self.agent {
            _ if error.is_from_translation => error,
            Dialect::Rest0_3 => error.with_reason_of_rest_0_3(),
            Dialect::Grpc0_3 => error.with_reason_of_grpc_0_3(),
            _ => error,
        }
    }

    /// A whole reply that says `error`, with those of the agent's headers that still apply.
    pub fn error_reply(&self, error: &CallError, agents: &HeaderMap) -> Response<Bytes> {
        let (status, json) = self.error_json(error);
        // The Python client of 0.3 reads the reply to a streaming call only as events.
        let is_event =
            self.is_streaming() && self.caller == Dialect::JsonRpc0_3 && status == StatusCode::OK;
        let mut reply = Response::new(Bytes::new());
        *reply.headers_mut() = headers::of_reply(agents, self.caller, is_event);
        match self.caller {
            Dialect::Grpc => reply.headers_mut().extend(error.to_grpc()),
            Dialect::Grpc0_3 => reply.headers_mut().extend(error.to_grpc_0_3()),
            _ if is_event => *reply.body_mut() = self.error_event(error),
            _ => (*reply.status_mut(), *reply.body_mut()) = (status, json.into()),
        }
        reply
    }

    /// The event with which `error` ends a stream that has begun.
    pub fn error_event(&self, error: &CallError) -> Bytes {
        let name = if self.caller == Dialect::Rest { "event: error\n" } else { "" };
        format!("{name}data: {}\n\n", self.error_json(error).1).into()
    }

    /// The same for a caller on gRPC.
    pub fn error_trailers(&self, error: &CallError) -> Option<HeaderMap> {
        (self.caller == Dialect::Grpc).then(|| error.to_grpc())
    }

    fn error_json(&self, error: &CallError) -> (StatusCode, String) {
        if self.caller.binding() != Binding::JsonRpc {
            let (status, body) = match self.caller.version() {
                Version::V1_0 => error.to_rest(),
                Version::V0_3 => error.to_rest_0_3(),
            };
            return (status, body.to_string());
        }
        let (status, error) = error.to_jsonrpc();
        (status, format!(r#"{{"jsonrpc":"2.0","id":{},"error":{error}}}"#, self.jsonrpc_id))
    }
}
