//! What a caller of an agent has to know: how a request is written, and what a reply says, on each
//! binding in each version.

mod codec;
mod event;
mod request;
mod write;

pub(crate) use self::write::{base_url, write_request};
pub use self::{
    codec::{CodecError, decode_grpc},
    event::{Artifact, Event, FilePart, Part, PastMessage, Status},
    request::{Call, Content, File, Target, UserMessage},
};
