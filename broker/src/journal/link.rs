//! The connection to the journal. All threads share it.

use std::{
    io,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use hyper_util::rt::TokioIo;
use kynomesh_proto::journal::journal_client::JournalClient;
use kynomesh_trust::JOURNAL_NAME;
use tokio::time::timeout;
use tonic::{
    Code, Status,
    transport::{Channel, Endpoint},
};
use tower::service_fn;

use crate::{
    config::{JournalAddress, Membership, limits},
    net::{self, Fault, Io},
};

/// Between pings while a call waits, and for the answer to one.
const PING_TIME: Duration = Duration::from_secs(5);
/// What the journal calls the agent of a broker that runs alone.
const LONE_AGENT: &str = "agent";
const PIPE_BYTES: usize = 256 * 1024;

pub(crate) struct JournalLink {
    client: JournalClient<Channel>,
    pub(crate) agent: String,
    /// Whether the agent's replicas share a store, which then has the last word on each task.
    pub(crate) has_shared_store: bool,
    is_down: AtomicBool,
}

impl JournalLink {
    /// It connects when it is first used, and again whenever the connection has broken.
    pub(crate) fn new(address: &JournalAddress, membership: Option<&Membership>) -> Self {
        let (address, own) = (address.clone(), membership.cloned());
        let connector = service_fn(move |_| {
            let (address, own) = (address.clone(), own.clone());
            async move { connect(&address, own.as_ref()).await.map(TokioIo::new) }
        });
        let channel = Endpoint::from_static("http://journal")
            .connect_timeout(limits::CONNECT_TIME)
            .http2_keep_alive_interval(PING_TIME)
            .keep_alive_timeout(PING_TIME)
            .connect_with_connector_lazy(connector);
        Self {
            client: JournalClient::new(channel)
                .max_decoding_message_size(limits::JOURNAL_REPLY_BYTES),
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
        let result = timeout(time, call(&mut self.client.clone())).await;
        let result =
            result.unwrap_or_else(|_| Err(Status::deadline_exceeded("it does not answer")));
        self.is_down.store(result.as_ref().is_err_and(|it| !is_final(it)), Relaxed);
        result.map(tonic::Response::into_inner)
    }

    /// Makes a call for which a caller waits. While the journal is down, it waits only briefly.
    pub(crate) async fn ask<T>(
        &self,
        call: impl AsyncFnOnce(&mut JournalClient<Channel>) -> tonic::Result<tonic::Response<T>>,
    ) -> Result<T, Fault> {
        let time = if self.is_down() { limits::COMMIT_TIME } else { limits::LOOKUP_TIME };
        self.call(time, call).await.map_err(|status| match status.code() {
            Code::InvalidArgument => Fault::BadPageToken,
            _ => Fault::JournalUnavailable,
        })
    }
}

/// Whether the journal has refused what it was sent, and would do so again.
pub(super) fn is_final(status: &Status) -> bool {
    matches!(status.code(), Code::InvalidArgument | Code::OutOfRange)
}

async fn connect(address: &JournalAddress, own: Option<&Membership>) -> io::Result<Box<dyn Io>> {
    match address {
        JournalAddress::Remote(address) => {
            let own = own.ok_or_else(|| io::Error::other("only a set's brokers can reach it"))?;
            net::connect_tls(address, &own.identity, JOURNAL_NAME.to_owned()).await
        }
        JournalAddress::Embedded(journal) => {
            let (ours, theirs) = tokio::io::duplex(PIPE_BYTES);
            journal.send(theirs).map_err(|_| io::Error::other("it has stopped"))?;
            Ok(Box::new(ours))
        }
    }
}
