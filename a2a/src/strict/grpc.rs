//! Visits every field of a gRPC request that can hold an id. A repeated message is merged by its
//! reader, so each of its copies counts.

use prost::encoding::WireType;

use super::{
    ambiguity::Ambiguity,
    named_ids::{Meaning, NamedIds},
};
use crate::{
    call_info::Endpoint,
    fields::{CONTEXT_ID, REFERENCE_TASK_IDS, TASK_ID},
    framing::only_message,
    operations::{Operation, TaskField, Version},
    protobuf::next_field,
};

/// The fields of a `Message`, in both versions.
const IN_MESSAGE: [(u32, Meaning); 3] = [
    (CONTEXT_ID.number, Meaning::Context),
    (TASK_ID.number, Meaning::Task),
    (REFERENCE_TASK_IDS.number, Meaning::Reference),
];
/// In 1.0, from a send to the task of its push configuration.
const SEND_TO_PUSHED_TASK: [u32; 3] = [3, 2, 3];
/// In 0.3, from the request that makes a push configuration to that one's name.
const CREATE_TO_NAME: [u32; 2] = [3, 1];

/// Adds to `ids` those in `body`, which has to be one uncompressed message with its prefix.
pub(super) fn read(body: &[u8], endpoint: Endpoint, ids: &mut NamedIds) -> Result<(), Ambiguity> {
    let request = only_message(body).ok_or(Ambiguity::Body)?;
    let Endpoint { operation, version, .. } = endpoint;
    let row = operation.row().ok_or(Ambiguity::Operation)?;
    let mut add = |path: &[u32], meaning| add_all(request, path, meaning, ids);
    match row.grpc[version as usize].1 {
        TaskField::InMessage(message) => IN_MESSAGE
            .into_iter()
            .try_for_each(|(field, meaning)| add(&[message, field], meaning))?,
        TaskField::Plain(field) => add(&[field], Meaning::Task)?,
        TaskField::Name(field) => add(&[field], Meaning::TaskName)?,
        TaskField::NoTask => {}
    }
    match (version, operation) {
        (Version::V0_3, Operation::CreatePushConfig) => add(&CREATE_TO_NAME, Meaning::TaskName),
        (Version::V0_3, _) => Ok(()),
        (Version::V1_0, _) => {
            if operation.is_send() {
                add(&SEND_TO_PUSHED_TASK, Meaning::Task)?;
            }
            add(&[row.tenant_field], Meaning::Tenant)
        }
    }
}

/// Adds each value that the field numbers in `path` lead to.
fn add_all(
    mut message: &[u8],
    path: &[u32],
    meaning: Meaning,
    ids: &mut NamedIds,
) -> Result<(), Ambiguity> {
    let Some((number, rest)) = path.split_first() else { return ids.add(meaning, message) };
    while !message.is_empty() {
        match next_field(&mut message).filter(|field| field.is_whole).ok_or(Ambiguity::Body)? {
            field if field.number != *number => {}
            field if field.wire_type != WireType::LengthDelimited => return Err(Ambiguity::Body),
            field => add_all(field.value, rest, meaning, ids)?,
        }
    }
    Ok(())
}
