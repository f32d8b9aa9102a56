//! The service at the bottom of a peer's stack: it carries the agent's own calls to that peer,
//! over mutual TLS, so that the peer knows which agent calls.

use std::{rc::Rc, sync::Arc};

use http::Version;

use crate::{
    config::PeerPort, discovery::PeerCardHashes, net::SharedService, upstream::Http2Client,
};

pub(crate) struct Handles {
    pub(crate) peer: PeerPort,
    pub(crate) client: Http2Client,
    pub(crate) card_hashes: Arc<PeerCardHashes>,
}

pub(crate) fn service(handles: Handles) -> SharedService {
    let handles = Rc::new(handles);
    SharedService::from_fn(move |request| {
        let handles = handles.clone();
        Box::pin(async move {
            let mut reply = handles.client.send(&handles.peer.address, request).await?;
            *reply.version_mut() = Version::HTTP_11;
            handles.card_hashes.take_from(reply.headers_mut());
            Ok(reply)
        })
    })
}
