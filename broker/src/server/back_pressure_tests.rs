//! A reply that nobody reads must not be read from the agent. The clock is paused, so a sleep ends
//! only when every task has done all that it can, however busy the machine is.

use std::{cell::Cell, convert::Infallible, rc::Rc, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{rt::TokioIo, server::conn::auto};
use kynomesh_a2a::{
    Binding, Version,
    client::{Call, Target, UserMessage},
    grpc,
};
use tokio::{net::UnixListener, sync::Semaphore, task, time};

use super::{stacks, state::BrokerState, workers};
use crate::config::Config;

const CARD: &str =
    r#"{"url": "http://a/rpc", "additionalInterfaces": [{"url": "a:1", "transport": "GRPC"}]}"#;
const EVENTS: usize = 200;
const EVENT_BYTES: usize = 64 << 10;

#[derive(Clone)]
struct OnThisThread;

impl<F: Future + 'static> hyper::rt::Executor<F> for OnThisThread {
    fn execute(&self, future: F) {
        task::spawn_local(future);
    }
}

/// An agent of A2A 0.3, which counts the events that have been taken from it.
async fn serve_agent(listener: UnixListener, taken: Rc<Cell<usize>>) {
    let service = service_fn(move |request: http::Request<Incoming>| {
        let text = "x".repeat(EVENT_BYTES);
        let event =
            format!(r#"data: {{"result":{{"artifact":{{"parts":[{{"text":"{text}"}}]}}}}}}"#);
        let (media_type, piece, count) = match request.uri().path() {
            "/rpc" => ("text/event-stream", Bytes::from(event + "\n\n"), EVENTS),
            path if path.ends_with("Message") => {
                ("application/grpc", grpc::frame(text.as_bytes()), EVENTS)
            }
            _ => ("application/json", CARD.into(), 1),
        };
        let taken = taken.clone();
        let frames = stream::repeat(piece).take(count).map(move |piece| {
            taken.update(|it| it + 1);
            Ok::<_, Infallible>(Frame::data(piece))
        });
        let reply = http::Response::builder().header("content-type", media_type);
        async move { request.collect().await.map(|_| reply.body(StreamBody::new(frames)).unwrap()) }
    });
    while let Ok((socket, _)) = listener.accept().await {
        let (server, service) = (auto::Builder::new(OnThisThread), service.clone());
        task::spawn_local(
            async move { server.serve_connection(TokioIo::new(socket), service).await },
        );
    }
}

#[test]
fn an_unread_reply_takes_little_from_the_agent_translated_or_not() {
    let (old, new) = (Version::V0_3, Version::V1_0);
    for (url, binding, version) in [
        ("http://a/rpc", Binding::JsonRpc, old),
        ("http://a", Binding::Grpc, old),
        ("http://a/rpc", Binding::JsonRpc, new),
        ("http://a", Binding::Grpc, new),
    ] {
        workers::runtime().unwrap().block_on(async {
            let (directory, taken) = (tempfile::tempdir().unwrap(), Rc::default());
            let socket = directory.path().join("agent.sock");
            task::spawn_local(serve_agent(UnixListener::bind(&socket).unwrap(), Rc::clone(&taken)));
            let mut config = Config::example(&format!("unix:{}", socket.display()));
            Arc::make_mut(&mut config.frontend).translate = true;
            let state =
                BrokerState::start(config, Semaphore::new(8).into(), None, None, false).unwrap();
            state.discovery.watch_view().wait_for(|view| view.offer.is_some()).await.unwrap();

            let target = Target { url: url.into(), binding, version, tenant: String::new() };
            let message = UserMessage { id: "1".into(), text: "go".into(), ..Default::default() };
            let mut request = target.request(Call::Stream(&message)).unwrap().map(Into::into);
            *request.version_mut() = http::Version::HTTP_2;
            let stack = stacks::build(&state).callers;
            let mut body = stack.call(request).await.ok().unwrap().into_body();
            let first = body.frame().await.unwrap().unwrap().into_data().unwrap();
            assert!(first.len() > 1000, "{binding:?} {version:?}: {first:?}");
            time::pause();
            time::sleep(Duration::from_secs(1)).await;
            assert!(taken.get() < EVENTS / 5, "{binding:?} {version:?}: {}", taken.get());
            time::resume();
            let mut bytes = first.len();
            while let Some(Ok(frame)) = body.frame().await {
                bytes += frame.data_ref().map_or(0, Bytes::len);
            }
            assert!(bytes >= EVENTS * EVENT_BYTES, "{binding:?} {version:?}: {bytes}");
        });
    }
}
