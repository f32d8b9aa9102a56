//! Why a reconcile fell short, and what the status makes of that.

use crate::{
    render::meta::Kind,
    status::{Cause, Verdict},
};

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
    Late,
    #[error("cannot make a certificate: {0}")]
    Certificate(#[from] rcgen::Error),
}

impl Error {
    pub(super) fn of(kind: Kind, name: &str) -> impl FnOnce(kube::Error) -> Self {
        move |error| match error {
            // The server calls it invalid when an object has been replaced under a write, too.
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

    pub(super) fn verdict(&self) -> Verdict {
        let cause = |reason| Cause::new(reason, self.to_string());
        match self {
            Self::Invalid(_) => Verdict::Fails(cause("InvalidSpec")),
            Self::NotOurs(..) => Verdict::Fails(cause("NameTaken")),
            Self::Refused(..) => Verdict::Fails(cause("Refused")),
            Self::Certificate(_) => Verdict::Fails(cause("CertificateFailed")),
            Self::Waiting(_) | Self::Transient(..) | Self::Late => {
                Verdict::Awaited(cause("Progressing"))
            }
        }
    }
}
