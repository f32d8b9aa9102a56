//! A connection over a Unix socket that wakes its thread only for bytes to read.
//!
//! Linux reports such a socket as writable each time that the other end has read from it. tokio's
//! `UnixStream` listens for that all the time, which costs each call a third wake-up. Its types for
//! pipes listen in one direction each, and work on any stream.

use std::{
    io,
    os::fd::AsFd,
    pin::Pin,
    task::{Context, Poll, ready},
};

use rustix::net::{RecvFlags, Shutdown, recv, shutdown};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{UnixStream, unix::pipe},
};

pub(super) struct UnixConnection {
    socket: pipe::Receiver,
    /// A second descriptor of it, only while the socket is full and a write has to wait.
    waiting_writer: Option<pipe::Sender>,
}

impl UnixConnection {
    pub(super) fn new(stream: UnixStream) -> io::Result<Self> {
        let socket = pipe::Receiver::from_owned_fd_unchecked(stream.into_std()?.into())?;
        Ok(Self { socket, waiting_writer: None })
    }
}

impl AsyncRead for UnixConnection {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            ready!(self.socket.poll_read_ready(cx))?;
            let (room, mut length) = (buffer.initialize_unfilled(), None);
            let result = self.socket.try_io(|| {
                // `recv` costs less than `read`, which goes through the checks for files.
                match *length.insert(recv(&self.socket, &mut *room, RecvFlags::empty())?.0) {
                    // A short read has emptied the socket. Saying so saves the read that would find that out.
                    length if 0 < length && length < room.len() => {
                        Err(io::ErrorKind::WouldBlock.into())
                    }
                    _ => Ok(()),
                }
            });
            match (length, result) {
                (Some(length), _) => {
                    buffer.advance(length);
                    return Poll::Ready(Ok(()));
                }
                (None, Err(error)) if error.kind() != io::ErrorKind::WouldBlock => {
                    return Poll::Ready(Err(error));
                }
                (None, _) => {}
            }
        }
    }
}

impl AsyncWrite for UnixConnection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        match rustix::io::write(&self.socket, bytes) {
            Err(rustix::io::Errno::WOULDBLOCK) => {}
            written => {
                self.waiting_writer = None;
                return Poll::Ready(Ok(written?));
            }
        }
        let writer = match self.waiting_writer.take() {
            Some(writer) => writer,
            None => {
                pipe::Sender::from_owned_fd_unchecked(self.socket.as_fd().try_clone_to_owned()?)?
            }
        };
        Pin::new(self.waiting_writer.insert(writer)).poll_write(cx, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(shutdown(&self.socket, Shutdown::Write)?))
    }
}
