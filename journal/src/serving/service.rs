//! The gRPC service: checks who calls, and hands the work to a thread.

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use kynomesh_a2a::record::View;
use kynomesh_proto::journal::{
    Batch, Committed, FirstSend, FoundTask, JournalStatus, ListQuery, Owners, OwnersQuery,
    Ownership, Reader, RepeatQuery, SetReplicas, TaskPage, TaskQuery, UnfinishedTasks, Writer,
    journal_server::Journal,
};
use kynomesh_trust::ClientCertificate;
use rustls::pki_types::CertificateDer;
use tonic::{Request, Response, Status, Streaming};

use super::workers::Workers;
use crate::{
    operations::{cancel, deduplicate, list, owners, read, status, write},
    store::session::Problem,
    task::pieces,
};

/// The bound on the names of an agent and of a replica together.
const MAX_NAME_BYTES: usize = 1024;
const MAX_OWNER_QUERIES: usize = 100_000;

type Reply<T> = Result<Response<T>, Status>;

/// Who is at the other end of a connection.
#[derive(Clone)]
pub(crate) enum Peer {
    /// The broker that embeds this journal.
    Embedder,
    /// TLS has verified this against the set's authority.
    Certified(CertificateDer<'static>),
}

pub(crate) struct Service(pub(crate) Workers);

#[tonic::async_trait]
impl Journal for Service {
    type WriteStream = BoxStream<'static, Result<Committed, Status>>;

    async fn write(&self, request: Request<Streaming<Batch>>) -> Reply<Self::WriteStream> {
        let ((peer, batches), workers) = (split(request)?, self.0.clone());
        let replies = batches.and_then(move |batch| commit(workers.clone(), peer.clone(), batch));
        Ok(Response::new(replies.boxed()))
    }

    async fn find_first_send(&self, request: Request<RepeatQuery>) -> Reply<FirstSend> {
        let (peer, mut query) = split(request)?;
        let (reader, _) = check_reader(&peer, query.reader.take(), true)?;
        let found =
            self.0.readers.run(move |it| it.read(|tx| deduplicate::find(tx, &reader, &query)));
        Ok(Response::new(found.await?))
    }

    async fn find_task(&self, request: Request<TaskQuery>) -> Reply<FoundTask> {
        let (peer, TaskQuery { reader, task }) = split(request)?;
        let (reader, view) = check_reader(&peer, reader, true)?;
        let found = self.0.readers.run(move |it| read::find_task(it, &reader, &task, view));
        Ok(Response::new(found.await?))
    }

    async fn list_tasks(&self, request: Request<ListQuery>) -> Reply<TaskPage> {
        let (peer, mut query) = split(request)?;
        let (reader, view) = check_reader(&peer, query.reader.take(), query.include_artifacts)?;
        let page = self.0.readers.run(move |it| list::list_tasks(it, &reader, &query, view));
        let bad_token = || Status::invalid_argument("the page token is not from an earlier page");
        page.await?.map(Response::new).ok_or_else(bad_token)
    }

    async fn list_unfinished(&self, request: Request<Writer>) -> Reply<UnfinishedTasks> {
        let (peer, writer) = split(request)?;
        peer.must_be_broker_of(&writer.agent)?;
        let tasks = self.0.readers.run(move |it| it.read(|tx| read::list_unfinished(tx, &writer)));
        Ok(Response::new(tasks.await?))
    }

    async fn find_owners(&self, request: Request<OwnersQuery>) -> Reply<Owners> {
        let (peer, query) = split(request)?;
        peer.must_be_broker_of(&query.agent)?;
        if query.tasks.len() > MAX_OWNER_QUERIES {
            return Err(Status::invalid_argument("the query names over 100,000 tasks"));
        }
        let found = self.0.readers.run(|it| Ok((it.read(|tx| owners::find(tx, &query))?, query)));
        let (mut found, query) = found.await?;
        if query.claims_context && found.context() == Ownership::Unknown {
            let claim =
                self.0.writer.run(move |it| it.write(|tx| owners::claim_and_find(tx, &query)));
            found = claim.await?;
        }
        Ok(Response::new(found))
    }

    async fn sync(&self, request: Request<SetReplicas>) -> Reply<JournalStatus> {
        let (peer, set) = split(request)?;
        peer.must_be(kynomesh_trust::is_daemon, "the set's daemon")?;
        let status = self.0.writer.run(move |session| status::sync(session, &set)).await;
        let max_bytes = self.0.store.limits.total.cast_unsigned();
        let failed = |Problem(problem)| JournalStatus { problem, max_bytes, ..Default::default() };
        Ok(Response::new(status.unwrap_or_else(failed)))
    }
}

async fn commit(workers: Workers, peer: Peer, batch: Batch) -> Result<Committed, Status> {
    let Batch { writer, changes, is_last, revives_run, heard_cancel } = batch;
    let writer = writer.ok_or_else(|| Status::invalid_argument("the batch has no writer"))?;
    peer.must_be_broker_of(&writer.agent)?;
    if writer.agent.len() + writer.replica.len() > MAX_NAME_BYTES {
        return Err(Status::invalid_argument("the replica's name is too long"));
    }
    let agent = writer.agent.clone();
    let attempts: Vec<_> = changes.iter().filter_map(|it| Some(it.key.as_ref()?.attempt)).collect();
    let written = workers.write(write::Batch { writer, changes, is_last, revives_run }).await?;
    let mut committed = Committed { last_cancel: written.last_cancel, ..Committed::default() };
    if committed.last_cancel != heard_cancel {
        let news =
            workers.readers.run(move |it| it.read(|tx| cancel::news(tx, &agent, heard_cancel)));
        committed = news.await?;
    }
    committed.reserved.extend(attempts.iter().filter_map(|it| written.reserved.get_key_value(it)));
    Ok(committed)
}

impl Peer {
    /// Checked before a request's body is read, and so before a stranger can make us hold one.
    pub(crate) fn of<T>(request: &Request<T>) -> Result<Self, Status> {
        let refusal = || Status::unauthenticated("the journal needs a certificate of its set");
        let certified =
            request.extensions().get().map(|ClientCertificate(it)| Self::Certified(it.clone()));
        certified.or_else(|| request.extensions().get().cloned()).ok_or_else(refusal)
    }

    fn must_be_broker_of(&self, agent: &str) -> Result<(), Status> {
        self.must_be(|it| kynomesh_trust::is_broker_of(it, agent), "that agent's brokers")
    }

    pub(super) fn must_be(
        &self,
        is_right: impl Fn(&CertificateDer) -> bool,
        who: &str,
    ) -> Result<(), Status> {
        match self {
            Self::Certified(certificate) if !is_right(certificate) => {
                Err(Status::permission_denied(format!("only {who} may make this call")))
            }
            _ => Ok(()),
        }
    }
}

fn split<T>(request: Request<T>) -> Result<(Peer, T), Status> {
    Ok((Peer::of(&request)?, request.into_inner()))
}

fn check_reader(
    peer: &Peer,
    reader: Option<Reader>,
    include_artifacts: bool,
) -> Result<(Reader, View), Status> {
    let reader = reader.ok_or_else(|| Status::invalid_argument("the query has no reader"))?;
    peer.must_be_broker_of(&reader.agent)?;
    let dialect = pieces::dialect(reader.dialect);
    let dialect = dialect.ok_or_else(|| Status::invalid_argument("the dialect is unknown"))?;
    let view = View { dialect, history_length: reader.history_length, include_artifacts };
    Ok((reader, view))
}

impl From<Problem> for Status {
    fn from(Problem(problem): Problem) -> Self {
        Self::unavailable(problem)
    }
}
