//! The connection to the journal. All threads share it.

use std::{
    io,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use kynomesh_proto::journal::{
    Batch, Committed, ListQuery, TaskPage, journal_client::JournalClient,
};
use kynomesh_trust::{JOURNAL_NAME, grpc_channel};
use tokio::time::timeout;
use tonic::{Code, Status, transport::Channel};

use super::{batch_stream::BatchStream, encoded_changes::EncodedChanges};
use crate::{
    config::{JournalAddress, Membership, limits},
    net::{self, Fault, Io},
};

/// What the journal calls the agent of a broker that runs alone.
const LONE_AGENT: &str = "agent";
const PIPE_BYTES: usize = 256 * 1024;

pub(crate) struct JournalLink {
    channel: Channel,
    pub(crate) agent: String,
    /// Whether the agent's replicas share a store, which then has the last word on each task.
    pub(crate) has_shared_store: bool,
    is_down: AtomicBool,
}

impl JournalLink {
    /// It connects when it is first used, and again whenever the connection has broken.
    pub(crate) fn new(address: &JournalAddress, membership: Option<&Membership>) -> Self {
        let (address, own) = (address.clone(), membership.cloned());
        Self {
            channel: grpc_channel(move || connect(address.clone(), own.clone())),
            agent: membership.map_or(LONE_AGENT, |it| &it.agent).to_owned(),
            has_shared_store: membership.is_some_and(|it| it.hold.is_zero()),
            is_down: false.into(),
        }
    }

    /// Whether the last call has failed.
    pub(crate) fn is_down(&self) -> bool {
        self.is_down.load(Relaxed)
    }

    pub(super) async fn call<T>(
        &self,
        time: Duration,
        call: impl AsyncFnOnce(&mut JournalClient<Channel>) -> tonic::Result<tonic::Response<T>>,
    ) -> tonic::Result<T> {
        let mut client = JournalClient::new(self.channel.clone())
            .max_decoding_message_size(limits::JOURNAL_REPLY_BYTES);
        self.within(time, call(&mut client)).await.map(tonic::Response::into_inner)
    }

    /// See [`BatchStream::write`].
    pub(super) async fn write(
        &self,
        time: Duration,
        kept: &mut Option<BatchStream>,
        message: (Batch, EncodedChanges),
    ) -> tonic::Result<Committed> {
        self.within(time, BatchStream::write(kept, &self.channel, message)).await
    }

    /// Notes whether the journal is down.
    async fn within<T>(
        &self,
        time: Duration,
        call: impl Future<Output = tonic::Result<T>>,
    ) -> tonic::Result<T> {
        let result = timeout(time, call).await;
        let result =
            result.unwrap_or_else(|_| Err(Status::deadline_exceeded("it does not answer")));
        self.is_down.store(result.as_ref().is_err_and(|it| !is_final(it)), Relaxed);
        result
    }

    /// Makes a call for which a caller waits.
    pub(crate) async fn ask<T>(
        &self,
        call: impl AsyncFnOnce(&mut JournalClient<Channel>) -> tonic::Result<tonic::Response<T>>,
    ) -> Result<T, Fault> {
        self.call(self.patience(), call).await.map_err(|_| Fault::JournalUnavailable)
    }

    /// The same for a page, whose token is the caller's and may be wrong.
    pub(super) async fn list(&self, query: ListQuery) -> Result<TaskPage, Fault> {
        let page = self.call(self.patience(), async |client| client.list_tasks(query).await).await;
        page.map_err(|status| match status.code() {
            Code::InvalidArgument => Fault::BadPageToken,
            _ => Fault::JournalUnavailable,
        })
    }

    /// While the journal is down, a caller waits for it only briefly.
    pub(super) fn patience(&self) -> Duration {
        if self.is_down() { limits::COMMIT_TIME } else { limits::LOOKUP_TIME }
    }
}

/// Whether the journal has refused what it was sent, and would do so again.
pub(super) fn is_final(status: &Status) -> bool {
    matches!(status.code(), Code::InvalidArgument | Code::OutOfRange)
}

async fn connect(address: JournalAddress, own: Option<Membership>) -> io::Result<Box<dyn Io>> {
    match address {
        JournalAddress::Remote(address) => {
            let own = own.ok_or_else(|| io::Error::other("only a set's brokers can reach it"))?;
            net::connect_tls(&address, &own.identity, JOURNAL_NAME).await
        }
        JournalAddress::Embedded(journal) => {
            let (ours, theirs) = tokio::io::duplex(PIPE_BYTES);
            journal.send(theirs).map_err(|_| io::Error::other("it has stopped"))?;
            Ok(Box::new(ours))
        }
    }
}
