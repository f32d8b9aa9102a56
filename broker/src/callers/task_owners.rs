//! Whose each task and each context of this replica's agent is.

use std::{io, path::PathBuf, sync::Arc};

use kynomesh_a2a::{Caller, strict::normalize_context_id};
use parking_lot::Mutex;
use siphasher::sip::SipHasher13;
use tokio::task;
use tracing::warn;

use super::{
    owner_table::{IN_CONVERSATION, NOBODY, OwnerTable, Record},
    owners_file::OwnersFile,
};
use crate::config::limits::PRIVATE_IDS;

#[derive(Clone, Copy)]
pub(crate) enum IdKind {
    Task,
    Context,
}

/// All workers share it.
pub(crate) struct TaskOwners {
    /// Its key is secret, so that nobody can look for two ids or two names with the same hash.
    hasher: SipHasher13,
    state: Mutex<State>,
}

struct State {
    table: OwnerTable,
    file: OwnersFile,
    /// How many of the table's records have been given to the file.
    saved: usize,
    has_save_failed: bool,
}

impl TaskOwners {
    pub(crate) fn open(path: PathBuf) -> io::Result<Self> {
        let ((file, records), mut table) = (OwnersFile::open(path)?, OwnerTable::default());
        records.iter().for_each(|record| table.add(*record));
        let hasher = SipHasher13::new_with_key(&file.hash_key);
        Ok(Self {
            hasher,
            state: State { table, file, saved: records.len(), has_save_failed: false }.into(),
        })
    }

    /// False also for a task of which nothing is known.
    pub(crate) fn has_task(&self, caller: &Caller, task: &[u8]) -> bool {
        self.has(self.record(caller, IdKind::Task, task))
    }

    pub(crate) fn has_context(&self, caller: &Caller, context: &[u8]) -> bool {
        self.has(self.record(caller, IdKind::Context, context))
    }

    fn has(&self, Record { id, owner }: Record) -> bool {
        self.state.lock().table.owner_of(id) == Some(owner)
    }

    /// Gives the caller a context that it names, unless that is another's.
    pub(crate) fn claim_context(self: &Arc<Self>, caller: &Caller, context: &[u8]) -> bool {
        let (record, mut state) =
            (self.record(caller, IdKind::Context, context), self.state.lock());
        let is_free = state.table.owner_of(record.id).is_none_or(|owner| owner == record.owner);
        if is_free {
            self.add(&mut state, Record { owner: record.owner | IN_CONVERSATION, ..record });
        }
        is_free
    }

    /// Notes an id that the agent gives this caller in reply to a send. If it has given the same to
    /// another, what it keeps under that id may be of both, so neither gets it any more.
    pub(crate) fn note_given(
        self: &Arc<Self>,
        caller: &Caller,
        kind: IdKind,
        id: &[u8],
        is_in_conversation: bool,
    ) {
        let (record, mut state) = (self.record(caller, kind, id), self.state.lock());
        let owner = match state.table.owner_of(record.id) {
            Some(NOBODY) => return,
            Some(owner) if owner != record.owner => {
                warn!("the agent has given one id to two callers, so it is now hidden from both");
                NOBODY
            }
            _ if is_in_conversation => record.owner | IN_CONVERSATION,
            Some(_) => return,
            None => record.owner,
        };
        self.add(&mut state, Record { owner, ..record });
    }

    fn record(&self, caller: &Caller, kind: IdKind, id: &[u8]) -> Record {
        // An agent's database may take `AB-12` and `ab12` for one context, so they are one here.
        // A task's id has to be exact, since the caller may not choose one.
        let id = match kind {
            IdKind::Task => self.hasher.hash(id),
            IdKind::Context => !self.hasher.hash(&normalize_context_id(id)),
        };
        Record { id, owner: (self.hasher.hash(caller.name().as_bytes()) & !IN_CONVERSATION).max(2) }
    }

    /// The file is written once the calls that are ready now have had their turn, so that under
    /// load many records share one write.
    fn add(self: &Arc<Self>, state: &mut State, record: Record) {
        if state.saved == state.table.records().len() {
            let this = self.clone();
            task::spawn_local(async move { this.state.lock().save() });
        }
        state.table.add(record);
    }
}

impl State {
    fn save(&mut self) {
        let result = if self.table.records().len() >= 2 * PRIVATE_IDS {
            self.table.shrink_to(PRIVATE_IDS);
            self.file.replace(self.table.records())
        } else {
            self.file.save(self.table.records(), self.saved)
        };
        if let (Err(cause), false) = (&result, self.has_save_failed) {
            let file = self.file.path.display();
            warn!(%cause, %file, "cannot save who owns each task; after a restart the latest would be hidden");
        }
        (self.saved, self.has_save_failed) = (self.table.records().len(), result.is_err());
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, io::Write};

    use super::*;

    #[tokio::test]
    async fn owners_outlast_a_restart_and_a_torn_write() {
        let directory = tempfile::tempdir().unwrap();
        let (path, [alice, bob]) =
            (directory.path().join("owners"), ["alice", "bob"].map(Caller::of_key));
        for task in [b"1", b"2"] {
            let (owners, tasks) =
                (Arc::new(TaskOwners::open(path.clone()).unwrap()), task::LocalSet::new());
            tasks.spawn_local(async move {
                let [alice, bob] = ["alice", "bob"].map(Caller::of_key);
                owners.note_given(&alice, IdKind::Task, task, false);
                assert!(
                    owners.claim_context(&alice, b"ab-12") && !owners.claim_context(&bob, b" AB12")
                );
                [alice, bob]
                    .iter()
                    .for_each(|it| owners.note_given(it, IdKind::Task, b"both", false));
            });
            tasks.await;
            fs::File::options().append(true).open(&path).unwrap().write_all(b"torn").unwrap();
        }
        let owners = TaskOwners::open(path.clone()).unwrap();
        let seen_by = |caller| {
            ["1", "2", "both", "ab-12"].map(|task| owners.has_task(caller, task.as_bytes()))
        };
        assert_eq!([seen_by(&alice), seen_by(&bob)], [[true, true, false, false], [false; 4]]);
        fs::write(&path, "somebody's notes").unwrap();
        assert!(TaskOwners::open(path.clone()).is_err());
        assert_eq!(fs::read(path).unwrap(), b"somebody's notes");
    }
}
