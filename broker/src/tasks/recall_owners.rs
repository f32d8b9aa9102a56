//! Learns from the journal which ids of other replicas belong to a caller.

use std::sync::Arc;

use bytes::Bytes;
use kynomesh_a2a::{Caller, strict::normalize_context_id};
use kynomesh_proto::journal::{OwnersQuery, Ownership};

use super::task_callers::{IdKind, TaskCallers};
use crate::{journal::JournalLink, net::Fault};

/// Enters in `callers` those that are the caller's. `context` comes with whether the caller takes it
/// if it has no owner. Returns whether that is the caller's now.
pub(crate) async fn recall_owners<'a>(
    link: &JournalLink,
    callers: &Arc<TaskCallers>,
    caller: &Caller,
    tasks: impl Iterator<Item = &'a [u8]>,
    context: Option<(&'a [u8], bool)>,
) -> Result<bool, Fault> {
    let tasks: Vec<_> = tasks.collect();
    let (context, claims_context) = context.unwrap_or_default();
    let query = OwnersQuery {
        agent: link.agent.clone(),
        caller: caller.name().to_owned(),
        tasks: tasks.iter().copied().map(Bytes::copy_from_slice).collect(),
        context: Bytes::copy_from_slice(&normalize_context_id(context)),
        claims_context,
    };
    let owners = link.ask(async |client| client.find_owners(query).await).await?;
    let tasks = tasks.into_iter().map(|id| (IdKind::Task, id)).zip(owners.tasks());
    let all = tasks.chain([((IdKind::Context, context), owners.context())]);
    // What this replica has seen itself stands.
    let own =
        all.filter(|((kind, id), owner)| *owner == Ownership::Caller && !callers.knows(*kind, id));
    callers.note_given(caller, own.map(|it| it.0).collect::<Vec<_>>(), false);
    Ok(owners.context() == Ownership::Caller)
}
