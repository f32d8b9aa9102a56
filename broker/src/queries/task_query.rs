//! What is kept of a call, in order to ask about its task as its caller would.

use std::sync::Arc;

use bytes::Bytes;
use kynomesh_a2a::GetTask;
use prost::Message;

use super::credentials::Credentials;
use crate::{
    discovery::Discovery,
    net::{Request, RequestExt},
};

pub(crate) struct TaskQuery {
    pub(super) get_task: GetTask,
    pub(crate) credentials: Credentials,
    /// Whether the call had none. A restarted broker no longer has those that it had.
    pub(crate) needs_no_credential: bool,
}

/// The form in which the journal keeps one.
#[derive(Message)]
struct Stored {
    #[prost(bytes, tag = "1")]
    get_task: Vec<u8>,
    #[prost(bool, tag = "2")]
    needs_no_credential: bool,
}

impl TaskQuery {
    /// Takes the one that an outer layer has put in the request, if there is one.
    pub(crate) fn of(request: &Request, discovery: &Discovery) -> Option<Arc<Self>> {
        if let Some(made) = request.extensions().get::<Arc<Self>>() {
            return Some(made.clone());
        }
        let credentials = Credentials::of(request, &discovery.view().credential_places);
        let get_task = GetTask::like(request.info(), request)?;
        Some(Arc::new(Self { get_task, needs_no_credential: credentials.is_empty(), credentials }))
    }

    pub(crate) fn with_credentials(&self, credentials: &Credentials) -> Self {
        Self { get_task: self.get_task.clone(), credentials: credentials.clone(), ..*self }
    }

    /// All of it but the credentials.
    pub(crate) fn to_stored(&self) -> Bytes {
        let Self { get_task, needs_no_credential, .. } = self;
        let stored =
            Stored { get_task: get_task.to_bytes(), needs_no_credential: *needs_no_credential };
        stored.encode_to_vec().into()
    }

    pub(crate) fn of_stored(bytes: &[u8]) -> Option<Self> {
        let Stored { get_task, needs_no_credential } = Stored::decode(bytes).ok()?;
        let (get_task, mut credentials) = (GetTask::from_bytes(&get_task)?, Credentials::default());
        credentials.shape = fastrand::u64(..);
        Some(Self { get_task, credentials, needs_no_credential })
    }
}
