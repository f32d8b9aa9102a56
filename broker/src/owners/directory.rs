//! Asks the daemon's directory which sibling is likely to own an id.
//!
//! It knows only what brokers have reported, up to a second late. So it can shorten a search that
//! finds an owner, but it can never show that there is none.

use std::time::Duration;

use kynomesh_proto::daemon::{OwnerQuery, directory_client::DirectoryClient};
use parking_lot::Mutex;
use tokio::time::timeout;
use tonic::transport::Channel;

use crate::tasks::IdHash;

/// After this, the siblings are asked without its help.
const ANSWER_TIME: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(crate) struct Directory(Mutex<Option<Channel>>);

impl Directory {
    /// Takes the connection to a daemon whose plan says to use the directory.
    pub(crate) fn set_connection(&self, daemon: Option<Channel>) {
        *self.0.lock() = daemon;
    }

    /// A broker's id, or 0, for each of `ids`.
    pub(crate) async fn likely_owners(&self, agent: &str, ids: &[IdHash]) -> Option<Vec<u64>> {
        let mut client = DirectoryClient::new(self.0.lock().clone()?);
        let query =
            OwnerQuery { agent: agent.to_owned(), ids: ids.iter().map(|id| id.0).collect() };
        Some(timeout(ANSWER_TIME, client.find_owners(query)).await.ok()?.ok()?.into_inner().brokers)
    }
}
