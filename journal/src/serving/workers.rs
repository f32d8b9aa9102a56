//! The threads that use the store. One writes and others read, so no read waits behind a write.

use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, mpsc},
    thread,
};

use parking_lot::Mutex;
use prost::Message;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::{
    operations::write::{self, Batch, Written},
    settings::MAX_MESSAGE_BYTES,
    store::session::{Problem, Session, Store},
};

const READERS: usize = 2;
/// For the writer, and for the readers together.
const MAX_WAITING_JOBS: usize = 4096;
const MAX_WAITING_BATCH_BYTES: usize = 2 * MAX_MESSAGE_BYTES;
/// What a waiting batch takes beside its changes.
const BATCH_BYTES: usize = 1024;

type Job = Box<dyn FnOnce(&mut Session) + Send>;
type Waiter = (oneshot::Sender<Result<Arc<Written>, Problem>>, OwnedSemaphorePermit);

/// The threads end once every clone of this is dropped.
#[derive(Clone)]
pub(crate) struct Workers {
    pub(crate) store: Arc<Store>,
    pub(crate) writer: Queue,
    pub(crate) readers: Queue,
    batches: Arc<Mutex<Vec<(Batch, Waiter)>>>,
    batch_bytes: Arc<Semaphore>,
}

#[derive(Clone)]
pub(crate) struct Queue(mpsc::SyncSender<Job>);

impl Workers {
    pub(crate) fn start(store: Arc<Store>) -> io::Result<Self> {
        Ok(Self {
            writer: Queue::start("journal-writer", 1, &store)?,
            readers: Queue::start("journal-reader", READERS, &store)?,
            store,
            batches: Arc::default(),
            batch_bytes: Arc::new(Semaphore::new(MAX_WAITING_BATCH_BYTES)),
        })
    }

    /// Commits a batch, together with all others that are waiting by then.
    pub(crate) async fn write(&self, batch: Batch) -> Result<Arc<Written>, Problem> {
        let bytes = BATCH_BYTES + batch.changes.iter().map(Message::encoded_len).sum::<usize>();
        let permit = self.batch_bytes.clone().try_acquire_many_owned(bytes as u32);
        let (reply, committed) = oneshot::channel();
        {
            let mut waiting = self.batches.lock();
            let permit = permit.map_err(|_| overloaded())?;
            if waiting.is_empty() {
                let batches = self.batches.clone();
                self.writer.push(move |session| write_waiting(session, &batches))?;
            }
            waiting.push((batch, (reply, permit)));
        }
        committed.await.map_err(|_| failed())?
    }
}

fn write_waiting(session: &mut Session, waiting: &Mutex<Vec<(Batch, Waiter)>>) {
    let (batches, waiters): (Vec<_>, Vec<_>) =
        std::mem::take(&mut *waiting.lock()).into_iter().unzip();
    let result = write::write(session, &batches).map(Arc::new);
    for (reply, _permit) in waiters {
        let _ = reply.send(result.clone());
    }
}

impl Queue {
    fn start(name: &str, threads: usize, store: &Arc<Store>) -> io::Result<Self> {
        let (sender, jobs) = mpsc::sync_channel::<Job>(MAX_WAITING_JOBS);
        let jobs = Arc::new(Mutex::new(jobs));
        for _ in 0..threads {
            let (jobs, mut session) = (jobs.clone(), Session::new(store.clone()));
            let next = move || jobs.lock().recv();
            thread::Builder::new().name(name.into()).spawn(move || {
                while let Ok(job) = next() {
                    // A panic drops the connection, which undoes the job. Others go on.
                    let _ = catch_unwind(AssertUnwindSafe(|| job(&mut session)));
                }
            })?;
        }
        Ok(Self(sender))
    }

    /// Runs `work` on one of the threads, unless the caller has left by then.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Session) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let (reply, result) = oneshot::channel();
        self.push(move |session| {
            if !reply.is_closed() {
                let _ = reply.send(work(session));
            }
        })?;
        result.await.map_err(|_| failed())?
    }

    fn push(&self, job: impl FnOnce(&mut Session) + Send + 'static) -> Result<(), Problem> {
        self.0.try_send(Box::new(job)).map_err(|error| match error {
            mpsc::TrySendError::Full(_) => overloaded(),
            mpsc::TrySendError::Disconnected(_) => failed(),
        })
    }
}

fn overloaded() -> Problem {
    Problem("the journal's store cannot keep up; give it a faster disk or more CPU".into())
}

fn failed() -> Problem {
    Problem("the journal has failed at this call; its log has the cause".into())
}
