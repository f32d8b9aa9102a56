//! Rewrites the agent's cards, so that callers who follow them keep to the broker.

mod edit;
mod hash;
mod interface;
mod json;
mod protobuf;
mod transfer;

use std::{
    mem,
    sync::{Arc, Once},
};

use bytes::Bytes;
use http::{HeaderValue, Method, StatusCode, header};
use kynomesh_proto::sdk;
use tracing::warn;

use self::edit::{Edited, NewUrl};
pub(crate) use self::{
    hash::public_hash,
    interface::Interface,
    transfer::{ask_for_plain_card, collect, decompress},
};
use crate::{
    BaseUrl,
    call::{Call, Reply, whole, with_trailers},
    classify::{Operation, Transport},
    fault::{Dialect, Fault},
    scan::{MESSAGE_PREFIX, frame_message},
    server::Shared,
    stack::{Stack, Step},
};

/// The interfaces that a card in JSON lists.
pub(crate) fn interfaces(card: &[u8]) -> Vec<Interface> {
    let mut interfaces = Vec::new();
    json::edit_card(card, &mut |interface| {
        interfaces.push(interface);
        None
    });
    interfaces
}

pub(crate) struct RewriteCards(Arc<Shared>);

impl Step for RewriteCards {
    fn applies(&self, call: &Call) -> bool {
        // A JSON-RPC method can come after more bytes than the broker reads ahead.
        call.operation().is_card()
            || call.class.transport == Transport::JsonRpc && !call.body.is_read()
    }

    async fn run(&self, mut call: Box<Call>, next: &impl Stack) -> Reply {
        let (mut operation, dialect, approach) =
            (call.operation(), call.dialect(), call.approach());
        let cached: Vec<_> =
            call.head.headers.get_all(header::IF_NONE_MATCH).iter().cloned().collect();
        if operation.is_card() {
            self.prepare(&mut call);
        }

        let reply = next.answer(call).await;
        if let Dialect::JsonRpc(envelope) = &dialect {
            operation = envelope.borrow().operation();
        }
        if !operation.is_card() || reply.status() != StatusCode::OK || reply.body().is_end_stream()
        {
            return reply;
        }
        let Some(base) = approach.advertised(&self.0.config) else {
            return Fault::BadRequest.reply(&dialect);
        };
        let rewritten = match dialect {
            Dialect::Grpc => self.rewrite_grpc(reply, operation, &base).await,
            Dialect::JsonRpc(_) => {
                self.rewrite_json(reply, json::edit_result, &base).await.map(private)
            }
            Dialect::Rest => {
                self.rewrite_json(reply, json::edit_card, &base).await.map(|card| match operation {
                    Operation::PublicCard => revalidate(card, &cached),
                    _ => private(card),
                })
            }
        };
        rewritten.unwrap_or_else(|fault| fault.reply(&dialect))
    }
}

impl RewriteCards {
    pub(crate) fn new(shared: &Arc<Shared>) -> Self {
        Self(shared.clone())
    }

    fn prepare(&self, call: &mut Call) {
        let head = &mut call.head;
        ask_for_plain_card(&mut head.headers);
        // The length and the ETag depend on the body.
        if head.method == Method::HEAD {
            head.method = Method::GET;
        }
        // Clients look in the usual place, wherever the agent keeps its card.
        if head.uri.path() == sdk::CARD_PATH && head.uri.query().is_none() {
            call.set_path(self.0.config.card_path.with_query());
        }
    }

    async fn rewrite_json(
        &self,
        reply: Reply,
        edit: fn(&[u8], NewUrl) -> Option<Edited>,
        base: &BaseUrl,
    ) -> Result<http::Response<Bytes>, Fault> {
        let (mut head, body) = reply.into_parts();
        let (bytes, _) = collect(body).await?;
        let card = decompress(bytes, head.headers.get(header::CONTENT_ENCODING))?;
        let card = self.publish(base, |new_url| Ok(edit(&card, new_url))).await?.unwrap_or(card);
        transfer::forget_representation(&mut head.headers);
        head.headers.insert(header::CONTENT_LENGTH, card.len().into());
        Ok(http::Response::from_parts(head, card))
    }

    async fn rewrite_grpc(
        &self,
        reply: Reply,
        operation: Operation,
        base: &BaseUrl,
    ) -> Result<Reply, Fault> {
        let (mut head, body) = reply.into_parts();
        let (mut bytes, trailers) = collect(body).await?;
        let trailers = trailers.ok_or(Fault::AgentFailed)?;
        // An error has no message.
        if bytes.len() >= MESSAGE_PREFIX {
            let encoding = head.headers.get("grpc-encoding").filter(|_| bytes.starts_with(&[1]));
            let card = decompress(bytes.slice(MESSAGE_PREFIX..), encoding)?;
            let layout = match operation {
                Operation::LegacyGrpcCard => &protobuf::V0_3,
                _ => &protobuf::V1_0,
            };
            let edit = |new_url: NewUrl| {
                protobuf::edit_card(&card, layout, new_url).or(Err(Fault::CardUnreadable))
            };
            if let Some(card) = self.publish(base, edit).await? {
                bytes = frame_message(&card);
            }
        }
        head.headers.remove(header::CONTENT_LENGTH);
        Ok(Reply::from_parts(head, with_trailers(bytes, trailers)))
    }

    /// Returns the public form of a card, if that differs. Its routes are known by then, so a
    /// caller who follows it is counted.
    async fn publish(
        &self,
        base: &BaseUrl,
        edit: impl FnOnce(NewUrl) -> Result<Option<Edited>, Fault>,
    ) -> Result<Option<Bytes>, Fault> {
        let is_sdk = self.0.discovery.view().sdk.is_some();
        let mut seen = Vec::new();
        let edited = edit(&mut |interface| {
            let public = interface.public_url(base, is_sdk);
            seen.push(interface);
            public
        })?;
        if self.0.discovery.saw(seen, &self.0.config) {
            // The gRPC port may have moved too, and only the broker's own look can say that.
            let _ = self.0.discovery.refresh().await;
        }
        if edited.as_ref().is_some_and(|card| card.lost_signatures) {
            static WARNING: Once = Once::new();
            WARNING.call_once(|| {
                warn!(
                    "the card's signatures are dropped, because its URLs had to change; to keep them, have \
                     the agent sign a card whose URLs begin with {} (for gRPC, {})",
                    base.join(""),
                    base.grpc_target(),
                );
            });
        }
        Ok(edited.map(|card| card.bytes.into()))
    }
}

/// The extended card may differ for each caller.
fn private(mut card: http::Response<Bytes>) -> Reply {
    card.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    card.map(whole)
}

fn revalidate(mut card: http::Response<Bytes>, cached: &[HeaderValue]) -> Reply {
    let etag = transfer::etag(card.body());
    if transfer::is_current(cached, &etag) {
        *card.status_mut() = StatusCode::NOT_MODIFIED;
        card.headers_mut().remove(header::CONTENT_LENGTH);
        card.extensions_mut().clear();
        mem::take(card.body_mut());
    }
    if let Ok(etag) = etag.try_into() {
        card.headers_mut().insert(header::ETAG, etag);
    }
    card.map(whole)
}

#[cfg(test)]
mod tests;
