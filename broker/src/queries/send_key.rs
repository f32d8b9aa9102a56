//! The idempotency key of a send, and what tells a repeat from another message with the same key.

use bytes::Bytes;
use kynomesh_a2a::{headers::IDEMPOTENCY_KEY, record::SentMessage};

use super::credentials::{Credentials, digest_of};
use crate::{
    config::KeySource,
    net::{Fault, Request, RequestExt},
};

/// So many characters of base64 hold 128 bits, which nobody can guess.
const UNGUESSABLE_LENGTH: usize = 22;

/// Both are digests.
pub(crate) struct SendKey {
    pub(crate) key: Bytes,
    pub(crate) fingerprint: Bytes,
}

impl SendKey {
    /// `body` is the request's, uncompressed. Returns nothing for a send with no key.
    pub(crate) fn of(
        request: &Request,
        body: &[u8],
        credentials: &Credentials,
        sources: &[KeySource],
    ) -> Result<Option<Self>, Fault> {
        let header =
            request.headers().get(IDEMPOTENCY_KEY).filter(|_| sources.contains(&KeySource::Header));
        let message = SentMessage::of(request.info(), request.uri(), body);
        let message_id = message.as_ref().filter(|_| sources.contains(&KeySource::MessageId));
        // The draft of the IETF has the header's value in quotes, and most clients send it bare.
        let keys = [
            header.map(|it| it.as_bytes()).map(|it| {
                it.strip_prefix(b"\"").and_then(|it| it.strip_suffix(b"\"")).unwrap_or(it)
            }),
            message_id.map(|it| it.id.as_bytes()),
        ];
        let Some(key) = keys.into_iter().flatten().find(|it| !it.is_empty()) else {
            return Ok(None);
        };
        let is_guessable = key.len() < UNGUESSABLE_LENGTH;
        if is_guessable && !credentials.names_somebody(request.info()) {
            return Err(Fault::KeyTooShort);
        }
        // Behind a gateway, people may share a scope and differ in a header that only the agent knows.
        let others = if is_guessable { credentials.digest_of_unknown() } else { Bytes::new() };
        let content = message.as_ref().map_or(body, |it| &it.content);
        Ok(Some(Self {
            key: digest_of([&credentials.scope[..], key]),
            fingerprint: digest_of([&others[..], content]),
        }))
    }
}
