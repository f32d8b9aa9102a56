//! The least that a proxy on hyper can do: no parsing, no metrics and no timeouts. Each caller's
//! connection has one of its own to the agent.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use hyper::{client, server, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpListener, TcpStream, UnixStream},
    sync::Mutex,
};

use crate::agent::HTTP_SOCKET;

pub(crate) async fn serve(port: u16, directory: &Path) -> Result<()> {
    let listener = TcpListener::bind(("127.0.0.1", port)).await?;
    loop {
        let (caller, _) = listener.accept().await?;
        tokio::spawn(carry(caller, UnixStream::connect(directory.join(HTTP_SOCKET)).await?));
    }
}

async fn carry(caller: TcpStream, agent: UnixStream) -> Result<()> {
    caller.set_nodelay(true)?;
    let (sender, connection) = client::conn::http1::handshake(TokioIo::new(agent)).await?;
    tokio::spawn(connection);
    let sender = Arc::new(Mutex::new(sender));
    let forward = service_fn(move |request| {
        let sender = sender.clone();
        async move {
            let mut sender = sender.lock().await;
            sender.ready().await?;
            sender.send_request(request).await
        }
    });
    Ok(server::conn::http1::Builder::new().serve_connection(TokioIo::new(caller), forward).await?)
}
