//! The service at the bottom of a peer's stack: it carries the agent's own calls to that peer,
//! over mutual TLS, so that the peer knows which agent calls.

use std::{rc::Rc, sync::Arc, time::Duration};

use http::Version;
use tokio::time::timeout;

use crate::{
    config::{PeerPort, limits},
    discovery::PeerCardHashes,
    net::{Fault, ProxyResult, ReadAhead, Request, RequestExt, SharedService},
    upstream::Http2Client,
};

/// How long a call waits for the rest of its body. Some never end it until they have an answer, as
/// with gRPC's reflection.
const BODY_TIME: Duration = Duration::from_millis(100);

pub(crate) struct Handles {
    pub(crate) peer: PeerPort,
    pub(crate) client: Http2Client,
    pub(crate) read_ahead: Arc<ReadAhead>,
    pub(crate) card_hashes: Arc<PeerCardHashes>,
}

pub(crate) fn service(handles: Handles) -> SharedService {
    let handles = Rc::new(handles);
    SharedService::from_fn(move |request| {
        let handles = handles.clone();
        Box::pin(async move {
            let mut reply = handles.deliver(request).await?;
            *reply.version_mut() = Version::HTTP_11;
            handles.card_hashes.take_from(reply.headers_mut());
            Ok(reply)
        })
    })
}

impl Handles {
    /// A replica that begins to drain turns back the calls that were on their way to it. They have
    /// not run, so one whose body is at hand is sent again, and finds another replica.
    async fn deliver(&self, mut request: Request) -> ProxyResult {
        let _ = timeout(BODY_TIME, self.read_ahead.read_start(request.body_mut())).await;
        if request.body().is_whole() {
            for _ in 1..limits::SEND_ATTEMPTS {
                let copy = request.copy_with(request.body().buffered().clone());
                match self.client.send(&self.peer.address, copy).await {
                    Err(error) if error.fault == Fault::AgentUnreachable => {}
                    result => return result,
                }
            }
        }
        self.client.send(&self.peer.address, request).await
    }
}
