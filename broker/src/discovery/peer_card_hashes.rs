//! Relates the hash of a peer's card as the agent has read it to the one that the peer reports.
//!
//! The two differ when the agent reaches its peers through loopback ports, since its copy of a card
//! then names such a port. Left alone, the daemon would take that for a card that has changed.

use std::{collections::HashMap, time::Duration};

use http::{HeaderMap, HeaderName};
use kynomesh_recent_map::RecentMap;
use parking_lot::Mutex;

/// On a card that is served to an agent: its hash as served, a space, and its hash as reported.
const HASHES: HeaderName = HeaderName::from_static("kynomesh-card-hashes");
/// A few versions of each of the most peers that an agent can have.
const CARDS: usize = 1000;

pub(crate) struct PeerCardHashes(Mutex<RecentMap<String, String>>);

impl Default for PeerCardHashes {
    fn default() -> Self {
        Self(RecentMap::new(CARDS, Duration::MAX).into())
    }
}

impl PeerCardHashes {
    /// The peer's side.
    pub(crate) fn write_to(reply: &mut HeaderMap, served: &str, reported: &str) {
        if let Ok(hashes) = format!("{served} {reported}").try_into() {
            reply.insert(HASHES, hashes);
        }
    }

    pub(crate) fn take_from(&self, reply: &mut HeaderMap) {
        let hashes = reply.remove(HASHES);
        if let Some((served, reported)) =
            hashes.as_ref().and_then(|it| it.to_str().ok()?.split_once(' '))
        {
            self.0.lock().insert(served.to_owned(), reported.to_owned());
        }
    }

    /// Takes and returns hashes by the peer's name.
    pub(crate) fn as_reported(&self, mut read: HashMap<String, String>) -> HashMap<String, String> {
        for hash in read.values_mut() {
            if let Some(reported) = self.0.lock().get(hash.clone()) {
                *hash = reported;
            }
        }
        read
    }
}
