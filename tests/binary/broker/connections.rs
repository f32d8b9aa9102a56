//! Connections to the agent are reused for as long as that is safe, and no longer.
//!
//! The pauses here are the input under test: the time for which a connection lies idle.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    time::{sleep, timeout},
};

use crate::support::*;

/// An agent that closes a connection at the worst time, which is when a request has just come on
/// it. It does so after `keep_alive`, and after it has answered `/raise` with a 500.
#[derive(Clone)]
struct AbruptAgent {
    keep_alive: Duration,
    /// The POST requests that it has answered.
    runs: Arc<AtomicUsize>,
}

impl AbruptAgent {
    fn start(broker: &Broker, keep_alive: Duration, is_concurrent: bool) -> Self {
        let listener = UnixListener::bind(broker.agent_socket()).unwrap();
        let agent = Self { keep_alive, runs: Arc::default() };
        let server = agent.clone();
        tokio::spawn(async move {
            for number in 0.. {
                let (socket, _) = listener.accept().await.unwrap();
                let connection = tokio::spawn(server.clone().serve(socket, number));
                if !is_concurrent {
                    let _ = connection.await;
                }
            }
        });
        agent
    }

    /// Each reply has the number of its connection.
    async fn serve(self, mut socket: UnixStream, number: u32) -> io::Result<()> {
        let mut request = [0; 4096];
        let mut read = socket.read(&mut request).await;
        while let Ok(1..) = read {
            self.runs.fetch_add(request.starts_with(b"POST").into(), Relaxed);
            let has_raised = request.starts_with(b"POST /raise");
            let status = if has_raised { 500 } else { 200 };
            let head =
                format!("HTTP/1.1 {status} \r\nnumber: {number}\r\ncontent-length: 0\r\n\r\n");
            socket.write_all(head.as_bytes()).await?;
            read = match timeout(self.keep_alive, socket.read(&mut request)).await {
                Ok(read) if !has_raised => read,
                Ok(_) => return Ok(()),
                Err(_) => return socket.read(&mut request).await.map(drop),
            };
        }
        Ok(())
    }
}

const LONG: Duration = Duration::from_secs(3600);

/// Whether two calls with this pause between them come on one connection. Both must succeed.
async fn is_reused_after(broker: &Broker, pause: Duration) -> bool {
    let first = fetch(broker.post("/rpc")).await;
    sleep(pause).await;
    let second = fetch(broker.post("/rpc")).await;
    assert!(first.is_ok() && second.is_ok());
    first.headers["number"] == second.headers["number"]
}

#[tokio::test]
async fn a_connection_is_not_reused_near_the_agents_keep_alive_timeout() {
    const KEEP_ALIVE: Duration = Duration::from_millis(500);
    let broker = Broker::start(&[]).await;
    let agent = AbruptAgent::start(&broker, KEEP_ALIVE, true);
    for tenths in [0, 1, 9, 10, 11, 12] {
        sleep(KEEP_ALIVE * tenths / 10).await;
        assert!(fetch(broker.post("/rpc")).await.is_ok());
    }
    assert_eq!(agent.runs.load(Relaxed), 6);
}

#[tokio::test]
async fn calls_a_second_apart_come_to_share_a_connection_and_later_ones_do_not() {
    const KEEP_ALIVE: Duration = Duration::from_secs(3);
    let broker = Broker::start(&[]).await;
    AbruptAgent::start(&broker, KEEP_ALIVE, true);
    until("reuse", async || is_reused_after(&broker, KEEP_ALIVE / 3).await).await;
    for tenths in [9, 11] {
        assert!(!is_reused_after(&broker, KEEP_ALIVE * tenths / 10).await);
    }
}

#[tokio::test]
async fn an_agent_that_takes_one_connection_at_a_time_is_not_left_with_an_idle_one() {
    let broker = Broker::start(&["--log-level=debug"]).await;
    AbruptAgent::start(&broker, LONG, false);
    assert_eq!(broker.process.logged("keeps an idle connection").await["proven"], "0ns");
    assert!(!is_reused_after(&broker, Duration::from_millis(200)).await);
}

#[tokio::test]
async fn a_close_after_one_callers_500_does_not_fail_the_next_caller() {
    let broker = Broker::start(&[]).await;
    AbruptAgent::start(&broker, LONG, true);
    let client = plain_client();
    for (path, status) in [("raise", 500), ("rpc", 200)].repeat(30) {
        let answer = fetch(client.post(format!("http://{}/{path}", broker.address))).await;
        assert_eq!(answer.status, status);
    }
}
