//! The service at the bottom of a peer's stack: it carries the agent's own calls to that peer,
//! over mutual TLS, so that the peer knows which agent calls.

use std::{
    rc::Rc,
    sync::Arc,
    task::{Context, Poll},
};

use http::Version;
use tower::Service;

use crate::{
    config::PeerPort,
    discovery::PeerCardHashes,
    net::{ProxyError, Request, Response, ResponseFuture},
    upstream::Http2Client,
};

pub(crate) struct Handles {
    pub(crate) peer: PeerPort,
    pub(crate) client: Http2Client,
    pub(crate) card_hashes: Arc<PeerCardHashes>,
}

pub(crate) struct SendToPeer(pub(crate) Rc<Handles>);

impl Service<Request> for SendToPeer {
    type Response = Response;
    type Error = ProxyError;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), ProxyError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> ResponseFuture {
        let handles = self.0.clone();
        Box::pin(async move {
            let mut reply = handles.client.send(&handles.peer.address, request).await?;
            *reply.version_mut() = Version::HTTP_11;
            handles.card_hashes.take_from(reply.headers_mut());
            Ok(reply)
        })
    }
}
