//! Whose each task and each context of this replica's agent is.

use std::{io, mem, path::PathBuf, sync::Arc, time::Duration};

use kynomesh_a2a::{Caller, strict::normalize_context_id};
use parking_lot::Mutex;
use siphasher::sip::SipHasher13;
use tokio::{task, time::sleep};
use tracing::warn;

use super::{
    caller_table::{CallerTable, IN_CONVERSATION, NOBODY, Record},
    callers_file::CallersFile,
};
use crate::config::limits::PRIVATE_IDS;

/// At this many, the table is cut down to [`PRIVATE_IDS`].
const MOST_RECORDS: usize = 2 * PRIVATE_IDS;
/// The least time between two writes of the file, so that under load many records share one.
const SAVE_PERIOD: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub(crate) enum IdKind {
    Task,
    Context,
}

/// All workers share it.
pub(crate) struct TaskCallers {
    /// Its key is secret, so that nobody can look for two ids or two names with the same hash.
    hasher: SipHasher13,
    state: Mutex<State>,
}

struct State {
    table: CallerTable,
    /// Ids that the agent has given out, and that have yet to be entered in the table. The table is
    /// too large for the processor's cache, so they are entered together, before it is next used.
    given: Vec<Record>,
    file: CallersFile,
    is_saving: bool,
    /// How many of the table's records have been given to the file.
    saved: usize,
    has_save_failed: bool,
}

impl TaskCallers {
    pub(crate) fn open(path: PathBuf) -> io::Result<Self> {
        let ((file, records), mut table) =
            (CallersFile::open(path)?, CallerTable::with_capacity(MOST_RECORDS));
        records.iter().for_each(|record| table.add(*record));
        let hasher = SipHasher13::new_with_key(&file.hash_key);
        let (given, saved) = (Vec::new(), records.len());
        let state = State { table, given, file, is_saving: false, saved, has_save_failed: false };
        Ok(Self { hasher, state: state.into() })
    }

    /// False also for a task of which nothing is known.
    pub(crate) fn has_task(&self, caller: &Caller, task: &[u8]) -> bool {
        self.has(self.record(caller, IdKind::Task, task))
    }

    pub(crate) fn has_context(&self, caller: &Caller, context: &[u8]) -> bool {
        self.has(self.record(caller, IdKind::Context, context))
    }

    /// Whether the id is known to be anybody's.
    pub(crate) fn knows(&self, kind: IdKind, id: &[u8]) -> bool {
        self.state.lock().table().caller_of(self.hash_id(kind, id)).is_some()
    }

    fn has(&self, Record { id, caller }: Record) -> bool {
        self.state.lock().table().caller_of(id) == Some(caller)
    }

    /// Gives the caller a context that it names, unless that is another's.
    pub(crate) fn claim_context(self: &Arc<Self>, caller: &Caller, context: &[u8]) -> bool {
        let (record, mut state) =
            (self.record(caller, IdKind::Context, context), self.state.lock());
        let is_free =
            state.table().caller_of(record.id).is_none_or(|caller| caller == record.caller);
        if is_free {
            state.table().add(Record { caller: record.caller | IN_CONVERSATION, ..record });
            self.save_soon(&mut state);
        }
        is_free
    }

    /// Notes the ids that the agent gives this caller in reply to a send. If it has given one of them
    /// to another, what it keeps under that id may be of both, so neither gets it any more.
    pub(crate) fn note_given<'a>(
        self: &Arc<Self>,
        caller: &Caller,
        ids: impl IntoIterator<Item = (IdKind, &'a [u8])>,
        is_in_conversation: bool,
    ) {
        let caller =
            self.hash_caller(caller) | if is_in_conversation { IN_CONVERSATION } else { 0 };
        let mut state = self.state.lock();
        state.given.extend(
            ids.into_iter().map(|(kind, id)| Record { id: self.hash_id(kind, id), caller }),
        );
        self.save_soon(&mut state);
    }

    fn record(&self, caller: &Caller, kind: IdKind, id: &[u8]) -> Record {
        Record { id: self.hash_id(kind, id), caller: self.hash_caller(caller) }
    }

    /// An agent's database may take `AB-12` and `ab12` for one context, so they are one here.
    /// A task's id has to be exact, since the caller may not choose one.
    fn hash_id(&self, kind: IdKind, id: &[u8]) -> u64 {
        match kind {
            IdKind::Task => self.hasher.hash(id),
            IdKind::Context => !self.hasher.hash(&normalize_context_id(id)),
        }
    }

    fn hash_caller(&self, caller: &Caller) -> u64 {
        (self.hasher.hash(caller.name().as_bytes()) & !IN_CONVERSATION).max(2)
    }

    fn save_soon(self: &Arc<Self>, state: &mut State) {
        if !mem::replace(&mut state.is_saving, true) {
            task::spawn_local(self.clone().save_while_records_come());
        }
    }

    async fn save_while_records_come(self: Arc<Self>) {
        loop {
            self.save();
            sleep(SAVE_PERIOD).await;
            let mut state = self.state.lock();
            if state.table().records().len() == state.saved {
                state.is_saving = false;
                return;
            }
        }
    }

    /// Call it also before the broker exits.
    pub(crate) fn save(&self) {
        self.state.lock().save();
    }
}

impl State {
    fn table(&mut self) -> &mut CallerTable {
        for record in self.given.drain(..) {
            match self.table.caller_of(record.id) {
                Some(NOBODY) => {}
                Some(caller) if caller != record.caller & !IN_CONVERSATION => {
                    warn!(
                        "the agent has given one id to two callers, so it is now hidden from both"
                    );
                    self.table.add(Record { caller: NOBODY, ..record });
                }
                Some(_) if record.caller & IN_CONVERSATION == 0 => {}
                _ => self.table.add(record),
            }
        }
        &mut self.table
    }

    fn save(&mut self) {
        let result = if self.table().records().len() >= MOST_RECORDS {
            self.table.shrink_to(PRIVATE_IDS);
            self.file.replace(self.table.records())
        } else {
            self.file.save(self.table.records(), self.saved)
        };
        if let (Err(cause), false) = (&result, self.has_save_failed) {
            let file = self.file.path.display();
            warn!(%cause, %file, "cannot save whose each task is; after a restart the latest would be hidden");
        }
        (self.saved, self.has_save_failed) = (self.table.records().len(), result.is_err());
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, io::Write};

    use super::*;

    #[tokio::test]
    async fn callers_outlast_a_restart_and_a_torn_write() {
        let directory = tempfile::tempdir().unwrap();
        let (path, [alice, bob]) =
            (directory.path().join("callers"), ["alice", "bob"].map(Caller::of_key));
        for task in [b"1", b"2"] {
            let (callers, tasks) =
                (Arc::new(TaskCallers::open(path.clone()).unwrap()), task::LocalSet::new());
            tasks.spawn_local(async move {
                let [alice, bob] = ["alice", "bob"].map(Caller::of_key);
                callers.note_given(&alice, [(IdKind::Task, &task[..])], false);
                assert!(
                    callers.claim_context(&alice, b"ab-12")
                        && !callers.claim_context(&bob, b" AB12")
                );
                [alice, bob]
                    .iter()
                    .for_each(|it| callers.note_given(it, [(IdKind::Task, &b"both"[..])], false));
            });
            tasks.await;
            fs::File::options().append(true).open(&path).unwrap().write_all(b"torn").unwrap();
        }
        let callers = TaskCallers::open(path.clone()).unwrap();
        let seen_by = |caller| {
            ["1", "2", "both", "ab-12"].map(|task| callers.has_task(caller, task.as_bytes()))
        };
        assert_eq!([seen_by(&alice), seen_by(&bob)], [[true, true, false, false], [false; 4]]);
        fs::write(&path, "somebody's notes").unwrap();
        assert!(TaskCallers::open(path.clone()).is_err());
        assert_eq!(fs::read(path).unwrap(), b"somebody's notes");
    }
}
