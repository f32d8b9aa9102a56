//! An agent's calls to a peer, through its own broker.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use http::{Request, Response};
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use kynomesh_trust::Identity;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::support::*;

/// Calls a peer that turns back its first `refusals` calls, and echoes the others. Returns the
/// answer, and how many calls the peer has had.
async fn call_peer(refusals: usize, body: String) -> (Answer, usize) {
    let group = Group::of(0).await;
    let identity = Identity(group.membership[1].split_once('=').unwrap().1.into());
    let tls = TlsAcceptor::from(Arc::new(identity.server().unwrap()));
    let peer = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr().unwrap();
    let flag = format!("--peer-port=a={port}={}", peer.local_addr().unwrap());
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let echo = service_fn(move |request: Request<Incoming>| {
        let is_refused = counted.fetch_add(1, Ordering::SeqCst) < refusals;
        std::future::ready(match is_refused {
            true => Err(h2::Error::from(h2::Reason::REFUSED_STREAM)),
            false => Ok(Response::new(request.into_body())),
        })
    });
    tokio::spawn(async move {
        let socket = tls.accept(peer.accept().await.unwrap().0).await.unwrap();
        http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(socket), echo).await
    });

    let own = [&*flag, "--replica-name=0", "--sibling-listen=127.0.0.1:0"];
    let flags = Vec::from_iter(group.membership.iter().map(String::as_str).chain(own));
    let _broker = Broker::start(&flags).await;
    let answer = fetch(plain_client().post(format!("http://{port}/rpc")).body(body)).await;
    (answer, calls.load(Ordering::SeqCst))
}

#[tokio::test]
async fn a_call_that_a_peer_has_turned_back_is_sent_again_twice_at_most() {
    let (answer, calls) = call_peer(2, "hello".into()).await;
    assert_eq!((answer.text(), calls), ("hello", 3));
    let (answer, calls) = call_peer(3, "hello".into()).await;
    assert_eq!((answer.status.as_u16(), calls), (503, 3));
}

#[tokio::test]
async fn a_large_body_arrives_whole_and_is_sent_only_once() {
    let body = "0123456789".repeat(30_000);
    assert!(call_peer(0, body.clone()).await.0.text() == body);
    let (answer, calls) = call_peer(1, body).await;
    assert_eq!((answer.status.as_u16(), calls), (503, 1));
}
