//! How a reconcile ended, and how a failure appears in the status.

use crate::{
    render::meta::Kind,
    status::{Cause, ConditionState},
};

/// The result of a successful reconcile, which decides when the next one is due.
pub(super) enum Outcome {
    Settled,
    Unready,
}

/// Why a reconcile failed.
#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("{0}; whatever was running is left as it is")]
    Invalid(String),
    #[error("the {0:?} {1} exists and is not ours; delete it, or choose another name")]
    NotOurs(Kind, String),
    #[error("waiting for {0}")]
    Waiting(String),
    #[error("the API server refuses the {0:?} {1}: {2}")]
    Refused(Kind, String, String),
    #[error("cannot reach the {0:?} {1}: {2}")]
    Transient(Kind, String, String),
    #[error("the API server takes too long")]
    TimedOut,
    #[error("cannot make a certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("the Secret {0} with the journal's key is missing; {1}")]
    KeyMissing(String, String),
    #[error("the Secret {0} needs an entry `key` of 32 bytes or more, as the journal's key")]
    KeyTooShort(String),
    #[error("cannot make the journal's key, since the system gives no random numbers")]
    NoRandomness,
}

impl Error {
    pub(super) fn of(kind: Kind, name: &str) -> impl FnOnce(kube::Error) -> Self {
        move |error| match error {
            // The object was replaced during the write. The server reports that as invalid, but a
            // retry can succeed.
            kube::Error::Api(status) if status.message.contains("metadata.uid") => {
                Self::Transient(kind, name.to_owned(), status.message)
            }
            kube::Error::Api(status) if status.message.contains("is being terminated") => {
                Self::Waiting("its namespace to be deleted".to_owned())
            }
            // Server-side apply answers 500 to a patch that does not fit the schema.
            kube::Error::Api(status)
                if [400, 403, 413, 422].contains(&status.code)
                    || status.message.contains("typed patch") =>
            {
                Self::Refused(kind, name.to_owned(), status.message)
            }
            kube::Error::Api(status) => Self::Transient(kind, name.to_owned(), status.message),
            error => Self::Transient(kind, name.to_owned(), error.to_string()),
        }
    }

    pub(super) fn condition_state(&self) -> ConditionState {
        let cause = |reason| Cause::new(reason, self.to_string());
        match self {
            Self::Invalid(_) => ConditionState::Failed(cause("InvalidSpec")),
            Self::NotOurs(..) => ConditionState::Failed(cause("NameTaken")),
            Self::Refused(..) => ConditionState::Failed(cause("Refused")),
            Self::Certificate(_) => ConditionState::Failed(cause("CertificateFailed")),
            Self::KeyMissing(..) | Self::KeyTooShort(_) | Self::NoRandomness => {
                ConditionState::Failed(cause("KeyMissing"))
            }
            Self::Waiting(_) | Self::Transient(..) | Self::TimedOut => {
                ConditionState::Pending(cause("Progressing"))
            }
        }
    }
}
