//! Processes, a scripted agent and callers. Nothing here waits for a time, only for a condition.

mod agent;
mod broker;
mod caller;
mod codings;
mod group;
mod issuer;
mod keys;
mod process;
mod replica;
mod set;

use std::{
    net::{TcpListener, TcpStream},
    time::Duration,
};

use tokio::time::{sleep, timeout};

pub(crate) use self::{
    agent::*, broker::*, caller::*, codings::*, group::*, issuer::*, keys::*, process::*,
    replica::*, set::*,
};

/// Turns a hang into a failure. No passing test comes near it.
const PATIENCE: Duration = Duration::from_secs(150);

pub(crate) async fn soon<T>(what: &str, work: impl Future<Output = T>) -> T {
    timeout(PATIENCE, work).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

pub(crate) async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            sleep(Duration::from_millis(10)).await;
        }
    };
    soon(what, wait).await;
}

/// A port for a process that cannot choose its own.
///
/// A closed connection is left on it in TIME_WAIT. For a minute the kernel then gives the port to
/// nobody who asks for any free one, while a server that names it can still listen.
pub(crate) fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let _client = TcpStream::connect(address).unwrap();
    drop(listener.accept().unwrap());
    address.port()
}

/// Serves on loopback until the test ends. `routes` gets the address, which is also returned.
pub(crate) async fn serve_routes(routes: impl FnOnce(&str) -> axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(axum::serve(listener, routes(&address)).into_future());
    address
}

/// The sum of the samples in Prometheus's text format whose series begins with `series`.
///
/// It fails if there is none, so that a misspelt or removed metric cannot pass for 0.
#[track_caller]
pub(crate) fn sum_of(metrics: &str, series: &str) -> f64 {
    let samples: Vec<_> = metrics.lines().filter(|line| line.starts_with(series)).collect();
    assert!(!samples.is_empty(), "no series begins with {series}:\n{metrics}");
    samples.iter().map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}
