//! Rewrites the agent's cards, so that callers who follow them come to the broker, find the
//! interfaces that it adds, and bring the credentials that it asks for.

use std::{
    mem,
    rc::Rc,
    sync::{Arc, Once},
    task::{Context, Poll},
};

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use http::{HeaderValue, Method, StatusCode, header};
use http_body::Body;
use kynomesh_a2a::{
    CARD_PATHS, CallInfo, Operation, ReplyForm, Version,
    card::{
        EditedCard, UrlEditor, json, protobuf,
        security::{self, Scheme},
    },
    grpc,
    headers::{A2A_VERSION, list_items, named_version},
    limits::CARD_BYTES,
    url::BaseUrl,
};
use tower::{Layer, Service, layer::layer_fn};
use tracing::warn;

use crate::{
    config::Config,
    discovery::{Discovery, PeerCardHashes},
    net::{
        self, Fault, HttpService, ProxyError, ReplyBody, Request, RequestExt, RequestOrigin,
        Response, ResponseFuture,
    },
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

pub(crate) struct RewriteCards<S> {
    rewriter: Rc<Rewriter>,
    inner: S,
}

struct Rewriter {
    config: Arc<Config>,
    discovery: Arc<Discovery>,
    schemes: Vec<Scheme>,
}

/// Whom a card is for.
struct Reader<'a> {
    base: BaseUrl,
    /// Those that it has to be told of. An agent of the set needs none.
    schemes: &'a [Scheme],
    is_agent: bool,
    may_be_0_3: bool,
}

pub(crate) fn layer<S: HttpService>(
    config: Arc<Config>,
    discovery: Arc<Discovery>,
    schemes: Vec<Scheme>,
) -> impl Layer<S, Service = RewriteCards<S>> {
    let rewriter = Rc::new(Rewriter { config, discovery, schemes });
    layer_fn(move |inner| RewriteCards { rewriter: rewriter.clone(), inner })
}

impl<S: HttpService> Service<Request> for RewriteCards<S> {
    type Response = Response;
    type Error = ProxyError;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ProxyError>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request) -> ResponseFuture {
        let call = request.info();
        // A body that is still arriving may yet turn out to ask for the extended card.
        if !call.operation().is_card() && !call.is_provisional {
            return self.inner.call(request);
        }
        let (call, origin, rewriter) =
            (call.clone(), RequestOrigin::of(&request), self.rewriter.clone());
        let cached: Vec<_> =
            request.headers().get_all(header::IF_NONE_MATCH).iter().cloned().collect();
        let may_be_0_3 = match call.operation() {
            Operation::GetPublicCard => named_version(request.headers()) != Some(Version::V1_0),
            _ => call.endpoint.version == Version::V0_3,
        };
        if call.operation().is_card() {
            rewriter.prepare(&mut request);
        }
        let replying = self.inner.call(request);
        Box::pin(async move {
            let reply = replying.await?;
            if !call.operation().is_card()
                || reply.status() != StatusCode::OK
                || reply.body().is_end_stream()
            {
                return Ok(reply);
            }
            let base = origin.advertised(&rewriter.config).ok_or(Fault::BadRequest)?;
            let is_agent = origin.is_from_agent();
            let schemes = if is_agent { &[][..] } else { &rewriter.schemes };
            let reader = Reader { base, schemes, is_agent, may_be_0_3 };
            Ok(rewriter.rewrite(reply, &call, &reader, &cached).await?)
        })
    }
}

impl Rewriter {
    fn prepare(&self, request: &mut Request) {
        net::ask_for_plain_card(request.headers_mut());
        // The length and the ETag depend on the body.
        if request.method() == Method::HEAD {
            *request.method_mut() = Method::GET;
        }
        // Clients look in the usual place, wherever the agent keeps its card.
        if request.uri().path() == CARD_PATHS[0] && request.uri().query().is_none() {
            request.set_target(self.discovery.view().card_path.clone());
        }
    }

    async fn rewrite(
        &self,
        reply: Response,
        call: &CallInfo,
        Reader { base, schemes, is_agent, may_be_0_3 }: &Reader<'_>,
        cached: &[HeaderValue],
    ) -> Result<Response, Fault> {
        let is_result = match call.reply_form() {
            ReplyForm::Grpc => {
                return self.rewrite_grpc(reply, call.endpoint.version, base, schemes).await;
            }
            form => form == ReplyForm::JsonRpc,
        };
        let edit = if is_result { json::edit_result } else { json::edit_card };
        let ((mut head, body), view) = (reply.into_parts(), self.discovery.view());
        let card = net::read_card(&head.headers, body).await?;
        let hash_at = |base: &BaseUrl| view.public_hash(&card, base);
        if *is_agent
            && let Some(usual) = self.config.default_base_url()
            && let Some((served, reported)) = hash_at(base).zip(hash_at(&usual))
        {
            PeerCardHashes::write_to(&mut head.headers, &served, &reported);
        }
        let mut card =
            self.make_public(base, |new_url| Ok(edit(&card, new_url))).await?.unwrap_or(card);
        let add = |card: &[u8]| {
            let widened =
                view.offer.as_ref().and_then(|it| it.add_to_card(card, base, *may_be_0_3));
            let card = Some(widened.as_deref().unwrap_or(card)).filter(|_| !schemes.is_empty());
            card.and_then(|card| security::add_to_card(card, schemes)).or(widened)
        };
        let added = if is_result { json::replace_result(&card, add) } else { add(&card) };
        card = added.map_or(card, Bytes::from);
        for name in REPRESENTATION_HEADERS {
            head.headers.remove(name);
        }
        if view.offer.is_some() {
            head.headers.append(header::VARY, A2A_VERSION.into());
        }
        head.headers.insert(header::CONTENT_LENGTH, card.len().into());
        let mut card = http::Response::from_parts(head, card);
        if call.operation() == Operation::GetPublicCard {
            revalidate(&mut card, cached);
        } else {
            // The extended card may differ for each caller.
            card.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        }
        Ok(card.map(ReplyBody::whole))
    }

    async fn rewrite_grpc(
        &self,
        reply: Response,
        version: Version,
        base: &BaseUrl,
        schemes: &[Scheme],
    ) -> Result<Response, Fault> {
        let (mut head, body) = reply.into_parts();
        let (mut bytes, trailers) = body.read_whole(CARD_BYTES, Fault::CardTooLarge).await?;
        let trailers = trailers.ok_or(Fault::AgentFailed)?;
        // An error has no message.
        if bytes.len() >= grpc::PREFIX_BYTES {
            let coding = head.headers.get("grpc-encoding").filter(|_| bytes.starts_with(&[1]));
            let card = net::decompress_card(bytes.slice(grpc::PREFIX_BYTES..), coding)?;
            let edit = |new_url: UrlEditor| {
                protobuf::edit_card(&card, version, new_url).or(Err(Fault::CardUnreadable))
            };
            let mut public = self.make_public(base, edit).await?;
            if let Some(offer) =
                self.discovery.view().offer.as_ref().filter(|_| version == Version::V1_0)
            {
                let widened = offer.add_to_protobuf(public.as_ref().unwrap_or(&card), base);
                public = Some(widened.or(Err(Fault::CardUnreadable))?.into());
            }
            if !schemes.is_empty() {
                let card = security::add_to_protobuf(&public.unwrap_or(card), version, schemes);
                bytes = grpc::frame(&card.or(Err(Fault::CardUnreadable))?);
            } else if let Some(card) = public {
                bytes = grpc::frame(&card);
            }
        }
        head.headers.remove(header::CONTENT_LENGTH);
        Ok(Response::from_parts(head, ReplyBody::with_trailers(bytes, trailers)))
    }

    /// Returns the public form of a card, if that differs. Its routes are known by then, so a
    /// caller who follows it is counted.
    async fn make_public(
        &self,
        base: &BaseUrl,
        edit: impl FnOnce(UrlEditor) -> Result<Option<EditedCard>, Fault>,
    ) -> Result<Option<Bytes>, Fault> {
        let (fixed_paths, mut interfaces) = (self.discovery.view().fixed_paths(), Vec::new());
        let edited = edit(&mut |interface| {
            let public = interface.public_url(base, fixed_paths);
            interfaces.push(interface);
            public
        })?;
        if self.discovery.learn(interfaces) {
            // The gRPC port may have moved too, and only the broker's own fetch may say where to.
            self.discovery.refresh_card().await;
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
