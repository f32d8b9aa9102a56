//! What one broker asks of another, over HTTP/2 with mutual TLS. Brokers of different releases
//! speak this to each other during an upgrade, so it may only be added to.
//!
//! A header says which question it is. Only the sibling port reads that, and the asker always sets it.

use http::{HeaderMap, HeaderName};

use super::owners::IdHash;

const QUESTION: HeaderName = HeaderName::from_static("kynomesh-sibling");
/// On a reply: the load of the broker that sends it.
pub(crate) const LOAD: HeaderName = HeaderName::from_static("kynomesh-sibling-load");
/// On a reply: the call has not reached the agent, and may go to another replica.
pub(crate) const UNSENT: HeaderName = HeaderName::from_static("kynomesh-sibling-unsent");

/// A broker answers 404 for "no", and for a question that it does not know.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Question {
    /// Do you own this task or context?
    Owns(IdHash),
    /// Lend me a slot, for as long as your reply lasts.
    Lend,
    /// Serve this call.
    Serve,
    /// Serve this call, if your load is clearly less than this.
    Offer(u32),
    /// Learn the routes of these interfaces. The body is a JSON array of them.
    Learn,
}

impl Question {
    pub(super) fn write_to(self, headers: &mut HeaderMap) {
        let text = match self {
            Self::Owns(IdHash(hash)) => format!("owns {hash}"),
            Self::Lend => "lend".to_owned(),
            Self::Learn => "learn".to_owned(),
            Self::Serve => "serve".to_owned(),
            Self::Offer(load) => format!("offer {load}"),
        };
        headers.extend(text.try_into().ok().map(|value| (QUESTION, value)));
    }

    /// Removes it from the headers, since the agent must not see it.
    pub(crate) fn take_from(headers: &mut HeaderMap) -> Option<Self> {
        let value = headers.remove(QUESTION)?;
        let text = value.to_str().ok()?;
        match text.split_once(' ').unwrap_or((text, "")) {
            ("owns", hash) => hash.parse().ok().map(IdHash).map(Self::Owns),
            ("lend", _) => Some(Self::Lend),
            ("learn", _) => Some(Self::Learn),
            ("serve", _) => Some(Self::Serve),
            ("offer", load) => load.parse().ok().map(Self::Offer),
            _ => None,
        }
    }
}
