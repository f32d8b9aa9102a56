//! Metrics, spans and the access log.

mod call_record;
mod exporter;
mod metrics;
mod traces;

pub(crate) use self::{
    call_record::CallRecord,
    metrics::{Metrics, OutcomeCounter, TransportMetrics},
    traces::Traces,
};
