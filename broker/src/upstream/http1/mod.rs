//! An HTTP/1.1 client on httparse.
//!
//! hyper's client keeps a task, a channel and three 8 KiB buffers for each connection. Here the
//! call's own task writes the request and reads the reply, and a waiting stream holds no buffer.
//! `docs/benchmarks.md` compares the two.

mod client;
mod exchange;
mod pool;
mod reply;
mod request;
mod reuse_time;

pub(crate) use self::{
    client::{Http1Client, OfferUpgrade},
    exchange::Upgraded,
    reuse_time::ReuseTime,
};
