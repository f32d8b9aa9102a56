//! The timers of a connection, on a real socket and a clock that the test moves.

use std::time::Duration;

use http_body_util::BodyExt;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task, time,
};

use super::{stacks, state::BrokerState, workers};
use crate::{
    config::{Config, limits},
    net::{Brokers, Listener, PortConfig, tls_config},
};

/// Runs `test` with a caller's connection to a broker, and the port on which that dials its agent.
fn with_connection(test: impl AsyncFnOnce(TcpStream, TcpListener)) {
    workers::runtime().unwrap().block_on(async {
        let agent = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = Config::example(&agent.local_addr().unwrap().to_string());
        let listener = Listener::bind(config.frontend.listen, 1).unwrap();
        let caller = TcpStream::connect(listener.address().unwrap()).await.unwrap();
        let tls = tls_config(&config.frontend).unwrap();
        let descriptors = tokio::sync::Semaphore::new(8).into();
        let state = BrokerState::new(config, descriptors, None, None, false).unwrap().0;
        let (closing, on_fault) = (Default::default(), state.fault_listener());
        let port =
            PortConfig { tls, require_tls: false, closing, brokers: Brokers::None, on_fault };
        let (stack, port) = (stacks::build(&state).callers, std::rc::Rc::new(port));
        task::spawn_local(async move {
            listener.run(&port.closing, |it| workers::spawn_connection(it, &port, &stack)).await;
        });
        test(caller, agent).await;
    });
}

/// Lets `span` pass in steps, between which the sockets are served.
async fn pass(span: Duration) {
    time::pause();
    for _ in 0..100 {
        time::sleep(span / 100).await;
    }
    time::resume();
}

/// What is left to read, on a connection that has to be closed by now.
async fn read_until_closed(mut caller: TcpStream) -> String {
    let mut text = String::new();
    time::timeout(limits::HEAD_TIME / 2, caller.read_to_string(&mut text)).await.unwrap().unwrap();
    text
}

#[test]
fn a_head_that_trickles_in_gets_408() {
    with_connection(async |mut caller, _| {
        for piece in ["GET / HTTP/1.1\r\n", "a: b\r\n", "c: d\r\n"] {
            caller.write_all(piece.as_bytes()).await.unwrap();
            pass(limits::HEAD_TIME * 2 / 5).await;
        }
        assert!(read_until_closed(caller).await.starts_with("HTTP/1.1 408 "));
    });
}

#[test]
fn a_connection_that_says_nothing_is_closed() {
    with_connection(async |caller, _| {
        pass(limits::HEAD_TIME * 11 / 10).await;
        assert_eq!(read_until_closed(caller).await, "");
    });
}

#[test]
fn a_connection_may_rest_between_calls_until_the_idle_limit() {
    with_connection(async |mut caller, _| {
        for rest in [limits::IDLE_TIME * 9 / 10, limits::IDLE_TIME * 11 / 10] {
            caller.write_all(b"CONNECT x:1 HTTP/1.1\r\n\r\n").await.unwrap();
            let mut reply = [0; 1024];
            let length = caller.read(&mut reply).await.unwrap();
            assert!(reply[..length].starts_with(b"HTTP/1.1 400 "));
            pass(rest).await;
        }
        assert_eq!(read_until_closed(caller).await, "");
    });
}

#[test]
fn a_call_that_is_silent_for_longer_than_every_timer_finishes() {
    for is_http2 in [false, true] {
        with_connection(async |caller, agent| {
            let call = async {
                let request = http::Request::post("http://broker/rpc").header("host", "broker");
                let request = request.body("{}".to_owned());
                let (io, request) = (TokioIo::new(caller), request.unwrap());
                let reply = if is_http2 {
                    let (mut sender, link) = http2::handshake(TokioExecutor::new(), io).await?;
                    task::spawn_local(link);
                    sender.send_request(request).await
                } else {
                    let (mut sender, link) = http1::handshake(io).await?;
                    task::spawn_local(link);
                    sender.send_request(request).await
                };
                reply?.collect().await
            };
            let answer = async {
                let (mut socket, _) = agent.accept().await.unwrap();
                assert_ne!(socket.read(&mut [0; 1024]).await.unwrap(), 0);
                let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\ndata: 1\n\n";
                for piece in [head, "data: 2\n\n"] {
                    pass(limits::IDLE_TIME * 10).await;
                    socket.write_all(piece.as_bytes()).await.unwrap();
                }
            };
            let (body, ()) = tokio::join!(call, answer);
            assert_eq!(body.unwrap().to_bytes(), "data: 1\n\ndata: 2\n\n");
        });
    }
}
