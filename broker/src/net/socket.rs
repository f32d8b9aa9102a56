//! A caller's byte stream, and telling from its first bytes what it speaks.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll},
};

use bytes::{Buf, Bytes};
use kynomesh_trust::TLS_HANDSHAKE;
use rustls::{ServerConfig, pki_types::CertificateDer, server::Acceptor};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf},
    net::TcpStream,
};
use tokio_rustls::{LazyConfigAcceptor, server::TlsStream};

use super::write_timeout::WriteTimeout;

/// How HTTP/2's preface begins. No HTTP/1 method does.
const HTTP2_START: [u8; 4] = *b"PRI ";
/// Pieces that are this small together are copied into one, since `send` costs less than `writev`.
const JOINED_BYTES: usize = 2048;

/// Any connection.
pub(crate) trait Io: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Io for T {}

pub(crate) struct Socket {
    io: Box<dyn Io>,
    pub(super) uses_tls: bool,
    pub(super) is_http2: bool,
    /// The caller's, if it has shown one that the port could verify.
    pub(super) certificate: Option<Box<CertificateDer<'static>>>,
    /// The bytes that were read to tell the protocol.
    replay: Bytes,
    /// Set whenever bytes arrive. HTTP/2 has none: its pings are not requests.
    has_received: Option<Arc<AtomicBool>>,
    /// Only a caller's connection has one. An agent may take as long as it likes.
    write_timeout: Option<WriteTimeout>,
}

impl Socket {
    /// A connection that the broker made itself.
    pub(crate) fn outbound_http2(io: Box<dyn Io>) -> Self {
        Self {
            io,
            uses_tls: false,
            is_http2: true,
            certificate: None,
            replay: Bytes::new(),
            has_received: None,
            write_timeout: None,
        }
    }

    pub(super) async fn open(
        stream: TcpStream,
        tls_for: impl FnOnce(Option<&str>) -> io::Result<Arc<ServerConfig>>,
        has_received: Arc<AtomicBool>,
        write_timeout: WriteTimeout,
    ) -> io::Result<Self> {
        let mut first = [0];
        stream.peek(&mut first).await?;
        has_received.store(true, Relaxed);
        let uses_tls = first == [TLS_HANDSHAKE];
        let mut certificate = None;
        let mut io: Box<dyn Io> = match uses_tls {
            true => {
                let stream = Box::pin(accept_tls(stream, tls_for)).await?;
                let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
                certificate = chain.first().cloned().map(Box::new);
                Box::new(stream)
            }
            false => Box::new(stream),
        };
        has_received.store(false, Relaxed);
        let mut start = [0; HTTP2_START.len()];
        io.read_exact(&mut start).await?;
        let is_http2 = start == HTTP2_START;
        Ok(Self {
            io,
            uses_tls,
            is_http2,
            certificate,
            replay: Bytes::copy_from_slice(&start),
            has_received: (!is_http2).then_some(has_received),
            write_timeout: Some(write_timeout),
        })
    }

    fn timed<T>(
        &mut self,
        write: Poll<io::Result<T>>,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<T>> {
        match &mut self.write_timeout {
            Some(timeout) => timeout.check(write, cx),
            None => write,
        }
    }
}

/// `tls_for` is given the name that the client asks for.
async fn accept_tls(
    stream: TcpStream,
    tls_for: impl FnOnce(Option<&str>) -> io::Result<Arc<ServerConfig>>,
) -> io::Result<TlsStream<TcpStream>> {
    let handshake = LazyConfigAcceptor::new(Acceptor::default(), stream).await?;
    let config = tls_for(handshake.client_hello().server_name())?;
    handshake.into_stream(config).await
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let replayed = self.replay.len().min(buf.remaining());
        buf.put_slice(&self.replay[..replayed]);
        self.replay.advance(replayed);
        // The rest follows in the same read: hyper doubles its buffer after half a head.
        if buf.remaining() > 0
            && Pin::new(&mut self.io).poll_read(cx, buf)?.is_pending()
            && replayed == 0
        {
            return Poll::Pending;
        }
        if let Some(has_received) = &self.has_received {
            has_received.store(true, Relaxed);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.io).poll_write(cx, buf);
        self.timed(write, cx)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let length: usize = bufs.iter().map(|buf| buf.len()).sum();
        if length <= JOINED_BYTES && !self.uses_tls {
            let (mut joined, mut at) = ([0; JOINED_BYTES], 0);
            for buf in bufs {
                joined[at..at + buf.len()].copy_from_slice(buf);
                at += buf.len();
            }
            return self.poll_write(cx, &joined[..length]);
        }
        let write = Pin::new(&mut self.io).poll_write_vectored(cx, bufs);
        self.timed(write, cx)
    }

    /// Without vectored writes, HTTP/2 gathers many calls' small frames into one system call.
    fn is_write_vectored(&self) -> bool {
        !self.is_http2 && self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // A flush that is done at once is no progress, since TCP has nothing to flush.
        match Pin::new(&mut self.io).poll_flush(cx) {
            Poll::Pending => self.timed(Poll::Pending, cx),
            done => done,
        }
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
