//! Sockets, TLS, bodies and timeouts, and the types that pass between the layers.

mod body_budget;
mod card_body;
mod client;
mod connection;
mod connection_timeouts;
mod dial;
mod event_buffer;
mod fault;
mod forwarded;
mod guarded_bytes;
pub(crate) mod headers;
mod layer;
mod list_page;
mod listener;
mod origin;
mod outgoing_body;
mod peek;
mod read_ahead;
mod reply_body;
mod request_body;
mod service;
mod socket;
mod tls;
mod unix_connection;
mod upload_timeout;
mod write_timeout;

pub use self::tls::TlsError;
pub(crate) use self::{
    card_body::{ask_for_plain_card, fault_of_card, read_card},
    connection::{Brokers, PortConfig, serve_connection},
    dial::{connect, connect_tls, is_still_listening},
    event_buffer::EventBuffer,
    fault::{Fault, FaultListener},
    forwarded::{ForwardedOrigin, caller_address},
    guarded_bytes::guarded_bytes,
    layer::{FnLayer, from_fn, optional, refuse_if},
    list_page::{ListMemory, WholeReply, request_for_page},
    listener::{Accepted, Listener, connection_limit},
    origin::{RequestOrigin, ViaTrustedProxy},
    peek::peek_for_not_found,
    read_ahead::ReadAhead,
    reply_body::{PolledFrame, ReplyBody, SharedScan, scan_reply, scan_reply_for},
    request_body::{RequestBody, fault_of_upload},
    service::{
        CallerLeft, ProxyError, ProxyResult, Refused, Request, RequestExt, Response,
        ResponseFuture, SharedService, UnboxedService, boxed,
    },
    socket::{Io, Socket},
    tls::tls_config,
};
