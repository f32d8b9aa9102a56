//! With `--translate`, rewrites a call whose dialect the agent lacks, and then its reply.
//!
//! It is the last layer, so all others see the call and the reply in the caller's own dialect.

use std::{rc::Rc, sync::Arc};

use bytes::Bytes;
use futures::future;
use http::{HeaderMap, request::Parts};
use http_body::Body;
use kynomesh_a2a::{
    CallInfo,
    compression::{DecompressError, PlainBody},
    grpc::framed_length,
    headers::is_grpc,
    limits::TRANSLATABLE_BYTES,
    translate::{AgentRequests, Exchange},
};

use crate::{
    discovery::Discovery,
    net::{
        Fault, FnLayer, ProxyError, Request, RequestBody, RequestExt, boxed, from_fn, guarded_bytes,
    },
    upstream::{ReplyHandles, TranslatedReply},
};

#[derive(Clone)]
pub(crate) struct Handles {
    pub(crate) discovery: Arc<Discovery>,
    pub(crate) for_replies: Rc<ReplyHandles>,
}

pub(crate) fn layer(handles: Handles) -> FnLayer {
    from_fn(move |request, inner| {
        let view = handles.discovery.view();
        let Some(agent) = view.upstream_for(request.info(), &request) else {
            return inner.call(request);
        };
        let (call, (head, body)) = (request.info().clone(), request.into_parts());
        let plain = match whole_body(&head, &body) {
            Ok(plain) => plain,
            Err(fault) => return boxed(future::err(ProxyError::unsent(fault, body))),
        };
        let mut exchange = Exchange::new(&call, agent.dialect);
        let requests = exchange.translate_request(&call, (&head, &plain.bytes), agent);
        let reply = TranslatedReply { exchange, handles: handles.for_replies.clone() };
        let AgentRequests { call, snapshot } = match requests {
            Ok(requests) => requests,
            Err(error) => {
                let mut refusal = reply.of_error(&error, &HeaderMap::new());
                // So the outer layers treat it as they do the broker's other errors.
                refusal.extensions_mut().insert(Fault::Untranslatable);
                return boxed(future::ok(refusal));
            }
        };
        // The caller's bytes hold the call's share of the budget for large bodies.
        let call = call.map(|bytes| guarded_bytes(bytes, body.buffered().clone()));
        let snapshot = snapshot.map(|request| {
            let (agent, request) = (inner.clone(), for_agent(request));
            boxed(async move { agent.call(request).await })
        });
        Box::pin(reply.translate(inner.call(for_agent(call)), snapshot))
    })
}

/// `read_call.rs` has read it to its end, unless it is too large or too slow.
fn whole_body<'a>(head: &Parts, body: &'a RequestBody) -> Result<PlainBody<'a>, Fault> {
    let buffered = body.buffered();
    let framed = buffered.first_chunk().filter(|_| is_grpc(&head.headers)).map(framed_length);
    let sizes = [body.size_hint().lower(), buffered.len() as u64, framed.unwrap_or(0)];
    if sizes.iter().any(|bytes| *bytes > TRANSLATABLE_BYTES as u64) {
        return Err(Fault::TooLargeToTranslate);
    }
    if !body.is_read() {
        return Err(Fault::SlowRequest);
    }
    let plain = PlainBody::of(&head.headers, buffered, TRANSLATABLE_BYTES);
    match plain.error {
        Some(DecompressError::TooLarge) => Err(Fault::TooLargeToTranslate),
        Some(DecompressError::Unreadable) => Err(Fault::BadRequest),
        None => Ok(plain),
    }
}

fn for_agent(request: http::Request<Bytes>) -> Request {
    let mut request = request.map(Into::into);
    // `send_to_agent.rs` picks the connection by this.
    if is_grpc(request.headers()) {
        request
            .extensions_mut()
            .insert(Arc::new(CallInfo { is_grpc: true, ..CallInfo::default() }));
    }
    request
}
