//! Which send has caused which, across the agents of a set.
//!
//! A broker puts each send's lineage into the `baggage` that its agent gets. An agent that passes its
//! trace context on thereby names the cause of each call that it makes. For any other, `running_sends`
//! infers what it can. The broker then tells the peer's broker, in a header of its own.

mod headers;
mod running_sends;
#[cfg(test)]
mod simulation;

pub(crate) use self::{
    headers::{CAUSE, TraceContext, read_cause, write_baggage, write_cause},
    running_sends::{RunningSend, RunningSends},
};
