//! HTTP clients: HTTP/1.1 and HTTP/2 to the agent, and HTTP/2 to other brokers. Each belongs to one
//! thread, and sends a request at most once.

mod agent;
mod http1;
mod http2;
mod reply_messages;
mod translated_reply;

pub(crate) use self::{
    agent::{AgentClient, own_request},
    http1::{Http1Client, OfferUpgrade, ReuseTime, Upgraded},
    http2::Http2Client,
    translated_reply::{ReplyHandles, TranslatedReply},
};
