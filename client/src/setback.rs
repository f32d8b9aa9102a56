//! The errors after which a call may go on.

use std::time::Duration;

use http::{HeaderMap, StatusCode, header};
use kynomesh_a2a::OWN_DOMAIN;
use serde_json::Value;
use tonic::Code;
use tonic_types::StatusExt;

const MAY_HAVE_RUN: &str = "mayHaveRun";

/// An error that says more than its text.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub(crate) struct Setback {
    text: String,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    /// The agent has not got the call, which may succeed after this pause.
    NotRun(Duration),
    /// The call may have run, and its reply has not come to its end.
    Broken,
    /// The agent or a gateway cannot serve the call now, and does not say whether it has run.
    Busy,
}

impl Kind {
    pub(crate) const NOT_CONNECTED: Self = Self::NotRun(Duration::from_secs(1));

    pub(crate) fn of(error: &anyhow::Error) -> Option<Self> {
        error.downcast_ref::<Setback>().map(|it| it.kind)
    }

    pub(crate) fn of_status(status: StatusCode) -> Option<Self> {
        matches!(status.as_u16(), 429 | 502..=504).then_some(Self::Busy)
    }

    /// For an error in JSON. Only a broker's says whether the call has run.
    pub(crate) fn of_json(reply: &Value, headers: &HeaderMap) -> Option<Self> {
        let details =
            ["data", "details"].into_iter().filter_map(|it| reply["error"][it].as_array());
        let info = details.flatten().find(|it| it["domain"] == OWN_DOMAIN)?;
        Self::of_broker(info["metadata"][MAY_HAVE_RUN].as_str()?, headers)
    }

    pub(crate) fn of_grpc(status: &tonic::Status, headers: &HeaderMap) -> Option<Self> {
        let Some(info) = status.get_details_error_info().filter(|it| it.domain == OWN_DOMAIN)
        else {
            return matches!(status.code(), Code::ResourceExhausted | Code::Unavailable)
                .then_some(Self::Busy);
        };
        Self::of_broker(info.metadata.get(MAY_HAVE_RUN)?, headers)
    }

    fn of_broker(may_have_run: &str, headers: &HeaderMap) -> Option<Self> {
        let pause = || headers.get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok();
        match may_have_run {
            "false" => pause().map(Duration::from_secs).map(Self::NotRun),
            _ => Some(Self::Broken),
        }
    }
}

/// An error with this text, which is a setback if it has a kind.
pub(crate) fn error_of(kind: Option<Kind>, text: String) -> anyhow::Error {
    match kind {
        Some(kind) => Setback { text, kind }.into(),
        None => anyhow::Error::msg(text),
    }
}
