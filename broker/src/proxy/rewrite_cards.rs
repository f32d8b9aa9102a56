//! Gives callers the [public form](CardRewriter) of the agent's cards, and learns the routes in those.

use std::sync::Arc;

use http::{HeaderValue, Method, StatusCode, header};
use http_body::Body;
use kynomesh_a2a::{
    CARD_PATHS, CallInfo, ReplyForm, Version, framing::unpack_message, grpc, limits::CARD_BYTES,
};

use crate::{
    config::Frontend,
    discovery::{CardRequest, CardRewriter, Discovery},
    net::{self, Fault, FnLayer, ReplyBody, Request, RequestExt, Response, from_fn},
};

pub(crate) fn layer(frontend: Arc<Frontend>, discovery: Arc<Discovery>) -> FnLayer {
    from_fn(move |mut request, inner| {
        let call = request.info();
        // A body that is still arriving may yet turn out to ask for the extended card.
        if !call.operation().is_card() && !call.is_provisional {
            return inner.call(request);
        }
        let (call, asked) = (call.clone(), CardRequest::of(&request));
        if call.operation().is_card() {
            prepare(&mut request, &discovery);
        }
        let (replying, frontend, discovery) =
            (inner.call(request), frontend.clone(), discovery.clone());
        Box::pin(async move {
            let reply = replying.await?;
            if !call.operation().is_card()
                || reply.status() != StatusCode::OK
                || reply.body().is_end_stream()
            {
                return Ok(reply);
            }
            let view = discovery.view();
            let mut rewriter = CardRewriter::new(asked, &frontend, &view)?;
            let reply = match call.reply_form() {
                ReplyForm::Grpc => {
                    rewrite_grpc(reply, call.endpoint.version, &mut rewriter).await?
                }
                _ => rewrite_json(reply, &call, &mut rewriter).await?,
            };
            // Before the caller has the card, so that a call which follows it is counted.
            if discovery.learn(rewriter.interfaces) {
                // The gRPC port may have moved too, and only the broker's own fetch may say where to.
                discovery.refresh_card().await;
            }
            Ok(reply)
        })
    })
}

fn prepare(request: &mut Request, discovery: &Discovery) {
    net::ask_for_plain_card(request.headers_mut());
    // The length and the ETag depend on the body.
    if request.method() == Method::HEAD {
        *request.method_mut() = Method::GET;
    }
    // Clients look in the usual place, wherever the agent keeps its card.
    if request.uri().path() == CARD_PATHS[0] && request.uri().query().is_none() {
        request.set_target(discovery.view().card_path.clone());
    }
}

async fn rewrite_json(
    reply: Response,
    call: &CallInfo,
    rewriter: &mut CardRewriter<'_>,
) -> Result<Response, Fault> {
    let (head, body) = reply.into_parts();
    let card = net::read_card(&head.headers, body).await?;
    Ok(rewriter.rewrite_json(http::Response::from_parts(head, card), call)?.map(ReplyBody::whole))
}

async fn rewrite_grpc(
    reply: Response,
    version: Version,
    rewriter: &mut CardRewriter<'_>,
) -> Result<Response, Fault> {
    let (mut head, body) = reply.into_parts();
    let (mut bytes, trailers) = body.read_whole(CARD_BYTES, Fault::CardTooLarge).await?;
    let trailers = trailers.ok_or(Fault::AgentFailed)?;
    // An error has no message.
    if bytes.len() >= grpc::PREFIX_BYTES {
        let coding = head.headers.get(grpc::ENCODING).map_or(&[][..], HeaderValue::as_bytes);
        let card = unpack_message(bytes.clone(), coding, CARD_BYTES).map_err(net::fault_of_card)?;
        if let Some(card) = rewriter.rewrite_protobuf(&card, version)? {
            bytes = grpc::frame(&card);
        }
    }
    head.headers.remove(header::CONTENT_LENGTH);
    Ok(Response::from_parts(head, ReplyBody::with_trailers(bytes, trailers)))
}
