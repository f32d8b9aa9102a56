//! Turns the agent's card into the one that a caller gets. That leads to the broker, lists the
//! interfaces that it adds, and names the credentials that it asks for.

use std::{mem, sync::Once};

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use http::{HeaderValue, StatusCode, header};
use kynomesh_a2a::{
    CallInfo, Operation, ReplyForm, Version,
    card::{
        EditedCard, Interface, UrlEditor, json, protobuf,
        security::{self, Scheme},
    },
    headers::{A2A_VERSION, list_items, named_version},
    url::BaseUrl,
};
use tracing::warn;

use super::{agent_view::AgentView, peer_card_hashes::PeerCardHashes};
use crate::{
    config::Frontend,
    net::{Fault, Request, RequestExt, RequestOrigin},
};

/// What the agent has said about its own bytes, which the caller will not get.
const REPRESENTATION_HEADERS: [&str; 7] = [
    "content-encoding",
    "content-length",
    "content-digest",
    "repr-digest",
    "etag",
    "last-modified",
    "accept-ranges",
];

/// What a request says of the card that it wants.
pub(crate) struct CardRequest {
    origin: RequestOrigin,
    if_none_match: Vec<HeaderValue>,
    may_be_0_3: bool,
    is_from_go: bool,
}

/// Rewrites one card for one request.
pub(crate) struct CardRewriter<'a> {
    request: CardRequest,
    frontend: &'a Frontend,
    view: &'a AgentView,
    base: BaseUrl,
    /// Those that the caller has to be told of. An agent of the set needs none.
    schemes: Vec<Scheme>,
    /// Afterwards, the agent's own interfaces in the card.
    pub(crate) interfaces: Vec<Interface>,
}

impl CardRequest {
    pub(crate) fn of(request: &Request) -> Self {
        let (call, headers) = (request.info(), request.headers());
        Self {
            origin: RequestOrigin::of(request),
            if_none_match: headers.get_all(header::IF_NONE_MATCH).iter().cloned().collect(),
            is_from_go: headers
                .get(header::USER_AGENT)
                .is_some_and(|it| it.as_bytes().starts_with(b"Go-http-client/")),
            may_be_0_3: match call.operation() {
                Operation::GetPublicCard => named_version(headers) != Some(Version::V1_0),
                _ => call.endpoint.version == Version::V0_3,
            },
        }
    }
}

impl<'a> CardRewriter<'a> {
    pub(crate) fn new(
        request: CardRequest,
        frontend: &'a Frontend,
        view: &'a AgentView,
    ) -> Result<Self, Fault> {
        let base = request.origin.advertised(frontend).ok_or(Fault::BadRequest)?;
        let is_agent = request.origin.is_from_agent();
        let schemes = if is_agent { Vec::new() } else { frontend.security.schemes() };
        Ok(Self { request, frontend, view, base, schemes, interfaces: Vec::new() })
    }

    /// Takes the agent's reply on JSON-RPC or REST, uncompressed.
    pub(crate) fn rewrite_json(
        &mut self,
        reply: http::Response<Bytes>,
        call: &CallInfo,
    ) -> Result<http::Response<Bytes>, Fault> {
        let ((mut head, card), view) = (reply.into_parts(), self.view);
        let hash_at = |base: &BaseUrl| view.public_hash(&card, base);
        if self.request.origin.is_from_agent()
            && let Some(usual) = self.frontend.default_base_url()
            && let Some((served, reported)) = hash_at(&self.base).zip(hash_at(&usual))
        {
            PeerCardHashes::write_to(&mut head.headers, &served, &reported);
        }
        let is_result = call.reply_form() == ReplyForm::JsonRpc;
        let edit = if is_result { json::edit_result } else { json::edit_card };
        let card = self.make_public(|new_url| Ok(edit(&card, new_url)))?.unwrap_or(card);
        let add = |card: &[u8]| {
            let widened = view
                .offer
                .as_ref()
                .and_then(|it| it.add_to_card(card, &self.base, self.request.may_be_0_3));
            let card =
                Some(widened.as_deref().unwrap_or(card)).filter(|_| !self.schemes.is_empty());
            let card = card.and_then(|it| security::add_to_card(it, &self.schemes)).or(widened)?;
            let for_go = self.request.is_from_go.then(|| security::with_scopes_as_lists(&card));
            Some(for_go.flatten().unwrap_or(card))
        };
        let added = if is_result { json::replace_result(&card, add) } else { add(&card) };
        let card = added.map_or(card, Bytes::from);
        for name in REPRESENTATION_HEADERS {
            head.headers.remove(name);
        }
        if view.offer.is_some() {
            head.headers.append(header::VARY, A2A_VERSION.into());
        }
        if view.offer.is_some() || !self.schemes.is_empty() {
            head.headers.append(header::VARY, header::USER_AGENT.into());
        }
        head.headers.insert(header::CONTENT_LENGTH, card.len().into());
        let mut card = http::Response::from_parts(head, card);
        if call.operation() == Operation::GetPublicCard {
            revalidate(&mut card, &self.request.if_none_match);
        } else {
            // The extended card may differ for each caller.
            card.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        }
        Ok(card)
    }

    /// Takes a gRPC message with no frame. Returns nothing if it stays as it is.
    pub(crate) fn rewrite_protobuf(
        &mut self,
        card: &[u8],
        version: Version,
    ) -> Result<Option<Bytes>, Fault> {
        let mut public = self.make_public(|new_url| {
            protobuf::edit_card(card, version, new_url).or(Err(Fault::CardUnreadable))
        })?;
        if let Some(offer) = self.view.offer.as_ref().filter(|_| version == Version::V1_0) {
            let widened = offer.add_to_protobuf(public.as_deref().unwrap_or(card), &self.base);
            public = Some(widened.or(Err(Fault::CardUnreadable))?.into());
        }
        if !self.schemes.is_empty() {
            let secured = security::add_to_protobuf(
                public.as_deref().unwrap_or(card),
                version,
                &self.schemes,
            );
            public = Some(secured.or(Err(Fault::CardUnreadable))?.into());
        }
        Ok(public)
    }

    /// Returns the card with public URLs, if that differs.
    fn make_public(
        &mut self,
        edit: impl FnOnce(UrlEditor) -> Result<Option<EditedCard>, Fault>,
    ) -> Result<Option<Bytes>, Fault> {
        let (base, fixed_paths) = (&self.base, self.view.fixed_paths());
        let edited = edit(&mut |interface| {
            let public = interface.public_url(base, fixed_paths);
            self.interfaces.push(interface);
            public
        })?;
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

/// Adds an ETag, and makes the reply a 304 if the caller has these bytes. The tag depends on the
/// bytes alone, so every replica gives the same one.
fn revalidate(card: &mut http::Response<Bytes>, if_none_match: &[HeaderValue]) {
    let etag = format!("\"{}\"", hex::encode(&digest(&SHA256, card.body()).as_ref()[..16]));
    let mut tags =
        list_items(if_none_match).flat_map(str::from_utf8).map(|tag| tag.trim_start_matches("W/"));
    if tags.any(|tag| tag == etag || tag == "*") {
        *card.status_mut() = StatusCode::NOT_MODIFIED;
        card.headers_mut().remove(header::CONTENT_LENGTH);
        mem::take(card.body_mut());
    }
    if let Ok(etag) = etag.try_into() {
        card.headers_mut().insert(header::ETAG, etag);
    }
}
