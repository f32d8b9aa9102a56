//! A port that takes HTTP/1.1 and HTTP/2, over TLS or plaintext.

mod accept;
mod caller;
mod connection;
mod outgoing;
mod socket;
mod tls;

pub use self::tls::TlsError;
pub(crate) use self::{
    accept::{ACCEPT_PAUSE, Accepted, Listener, connection_limit},
    caller::{Busy, Caller},
    connection::{Door, serve},
    socket::{Io, Socket},
    tls::tls_acceptor,
};

#[cfg(test)]
mod tests;
