//! Finds a connection for a request, and sends the request on it.

use std::{future::poll_fn, rc::Rc, sync::Arc, task::Poll};

use http::{HeaderValue, StatusCode, header};
use kynomesh_trust::{self as trust, Identity};
use tokio::{sync::Semaphore, task, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{
    exchange::{Exchange, fault_of_connection},
    pool::{Connection, Pool},
    request::Upload,
    reuse_time::ReuseTime,
};
use crate::{
    config::{AgentAddress, limits},
    net::{self, Fault, ProxyError, ProxyResult, Request, RequestExt, headers},
};

/// An extension of a request: the agent is asked to switch to one of these protocols.
#[derive(Clone)]
pub(crate) struct OfferUpgrade(pub(crate) HeaderValue);

pub(crate) struct Http1Client {
    address: AgentAddress,
    /// Present if the server is a broker: our own identity, and the name that it has to prove.
    mutual_tls: Option<(Identity, String)>,
    pool: Rc<Pool>,
    /// The budget of file descriptors, unless this client's are set aside.
    descriptors: Option<Arc<Semaphore>>,
    /// When a drain reaches its deadline, every connection is closed.
    drain_deadline: CancellationToken,
}

impl Http1Client {
    pub(crate) fn new(
        address: AgentAddress,
        descriptors: Option<Arc<Semaphore>>,
        reuse_time: Arc<ReuseTime>,
        drain_deadline: CancellationToken,
    ) -> Self {
        let pool = Rc::new(Pool::new(reuse_time));
        Self { address, mutual_tls: None, pool, descriptors, drain_deadline }
    }

    /// Its connections last until `closing`.
    pub(crate) fn for_broker_of(
        agent: &str,
        own: Identity,
        address: AgentAddress,
        closing: CancellationToken,
    ) -> Self {
        let mutual_tls = Some((own, trust::broker_name(agent)));
        Self { mutual_tls, ..Self::new(address, None, Arc::default(), closing) }
    }

    pub(crate) fn close_idle(&self) {
        while self.pool.take().is_some() {}
    }

    /// How many connections it has made.
    pub(crate) fn connections_made(&self) -> u64 {
        self.pool.connections_made.get()
    }

    /// The request is serialised at once, so that the future need not hold its head.
    pub(crate) fn send(&self, mut request: Request) -> impl Future<Output = ProxyResult> {
        let may_upgrade = self.prepare(&mut request);
        let (head, body) = request.into_parts();
        let (mut upload, method) = (Upload::new(&head, body), head.method);
        async move {
            poll_fn(|cx| Poll::Ready(upload.gather(cx))).await?;
            // Calls that came together are then written together, and wake the agent once.
            task::yield_now().await;
            for _ in 0..limits::SEND_ATTEMPTS {
                let connection = match self.pool.take() {
                    Some(connection) => connection,
                    None => match Box::pin(self.connect()).await {
                        Ok(connection) => connection,
                        Err((fault, cause)) => {
                            return Err(self.unsent(fault, upload).caused_by(cause));
                        }
                    },
                };
                upload = match Exchange::begin(connection, upload).await {
                    Ok(exchange) => match exchange.reply(&method).await {
                        Ok(reply)
                            if reply.status() == StatusCode::SWITCHING_PROTOCOLS
                                && !may_upgrade =>
                        {
                            return Err(ProxyError::from(Fault::AgentFailed)
                                .caused_by("an upgrade that was not offered"));
                        }
                        Ok(reply) => return Ok(reply),
                        Err(error) => {
                            return Err(
                                ProxyError::from(fault_of_connection(&error)).caused_by(error)
                            );
                        }
                    },
                    Err(upload) => upload,
                };
            }
            Err(self
                .unsent(Fault::AgentUnreachable, upload)
                .caused_by("it closes each connection at once"))
        }
    }

    /// Puts a request of any version in the form of HTTP/1.1. Returns whether it offers an upgrade.
    fn prepare(&self, request: &mut Request) -> bool {
        if !request.headers().contains_key(header::HOST) {
            let host = request.host().or_else(|| self.address.authority().try_into().ok());
            request.headers_mut().extend(host.map(|host| (header::HOST, host)));
        }
        // HTTP/2 may split the cookies over several fields; HTTP/1.1 may not.
        headers::join(request.headers_mut(), header::COOKIE, "; ");
        let offer = request.extensions_mut().remove();
        offer
            .map(|OfferUpgrade(protocols)| headers::set_upgrade(request.headers_mut(), protocols))
            .is_some()
    }

    async fn connect(&self) -> Result<Rc<Connection>, (Fault, String)> {
        // The calls on one HTTP/2 connection can need thousands of these.
        let descriptor = self.descriptors.clone().map(Semaphore::try_acquire_owned).transpose();
        let descriptor =
            descriptor.map_err(|_| (Fault::TooManyConnections, "no descriptor is left".into()))?;
        let io = match &self.mutual_tls {
            Some((own, name)) => {
                // A broker tells the version of HTTP from the first bytes, and not from the handshake.
                let io = net::connect_tls(&self.address, own, name);
                timeout(limits::SIBLING_CONNECT_TIME, io).await.unwrap_or_else(|it| Err(it.into()))
            }
            None => net::connect(&self.address).await,
        };
        let io = io.map_err(|error| (Fault::AgentUnreachable, error.to_string()))?;
        Ok(self.pool.add(io, descriptor, &self.drain_deadline))
    }

    fn unsent(&self, fault: Fault, upload: Upload) -> ProxyError {
        let is_too_late = self.drain_deadline.is_cancelled();
        let fault = if is_too_late { Fault::DrainDeadlineUnsent } else { fault };
        ProxyError::unsent(fault, upload.body)
    }
}
