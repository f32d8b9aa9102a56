//! Asks the daemon which sibling is likely to own an id, and which need not be asked for a context.

use std::time::Duration;

use kynomesh_proto::daemon::{OwnerHints, OwnerQuery, directory_client::DirectoryClient};
use parking_lot::Mutex;
use tokio::time::timeout;
use tonic::transport::Channel;

/// After this, the siblings are asked without its help. That costs far more than a short wait.
const ANSWER_TIME: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct Directory(Mutex<Option<Channel>>);

impl Directory {
    /// Takes the connection on which plans come, for as long as they do.
    pub(crate) fn set_connection(&self, daemon: Option<Channel>) {
        *self.0.lock() = daemon;
    }

    pub(super) async fn ask(&self, query: OwnerQuery) -> Option<OwnerHints> {
        let mut client = DirectoryClient::new(self.0.lock().clone()?);
        Some(timeout(ANSWER_TIME, client.find_owners(query)).await.ok()?.ok()?.into_inner())
    }
}
