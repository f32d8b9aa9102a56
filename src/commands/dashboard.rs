//! `kynomesh dashboard`

use std::{
    io::{Write, stdout},
    net::SocketAddr,
};

use anyhow::{Context, Result};
use axum::{
    body::Body,
    extract::{Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::get,
};
use kynomesh_daemon::{OperatorToken, task_routes};
use kynomesh_operator::Filter;
use kynomesh_trust::{root_cause, serve_http};
use tokio::net::TcpListener;
use tonic::transport::Channel;
use tower::ServiceExt;

use super::address::loopback;
use crate::{
    call::note,
    place::{DaemonAccess, Place, RunningSet},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// For a cluster: the port of this machine at which to serve it; 0 takes a free one
    #[arg(long, default_value_t = 0)]
    port: u16,
    #[command(flatten)]
    place: Place,
}

/// It starts no browser, since other users of the machine could read the token in that one's arguments.
pub(crate) async fn run(args: Args) -> Result<()> {
    let RunningSet { description, operator, daemon } = RunningSet::find(&args.place).await?;
    let daemon = match daemon {
        DaemonAccess::Link(link) => return Ok(writeln!(stdout(), "{link}")?),
        DaemonAccess::Forwarded(channel) => channel,
    };
    // The rest of the dashboard is of most use while the journal is down.
    if let Err(error) = operator.search(&Filter::default(), 1, "").await {
        note(&format!("warning: {error}"))?;
    }
    let (address, token): (SocketAddr, _) = (loopback(args.port), OperatorToken::random()?);
    let listener =
        TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    writeln!(stdout(), "{}", token.link(&format!("http://{}", listener.local_addr()?)))?;
    note(&format!("this is the dashboard of {description}, until Ctrl-C"))?;
    let routes = task_routes(operator, token).fallback_service(get(ask_daemon).with_state(daemon));
    loop {
        let (stream, _) = kynomesh_os::net::accept(&listener).await;
        tokio::spawn(serve_http(stream, routes.clone()));
    }
}

/// For the pages that are open to all who reach the daemon. It gets no header, and so no token.
async fn ask_daemon(State(daemon): State<Channel>, request: Request) -> Response {
    let mut bare = Request::new(tonic::body::Body::empty());
    *bare.uri_mut() = request.uri().clone();
    match daemon.oneshot(bare).await {
        Ok(reply) => reply.map(Body::new),
        Err(error) => (StatusCode::BAD_GATEWAY, root_cause(&error).to_string()).into_response(),
    }
}
