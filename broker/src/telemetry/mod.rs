//! Metrics, spans and the access log.

mod call_record;
mod caller_counts;
mod exporter;
mod metrics;
mod traces;
mod unserved_counts;

pub(crate) use self::{
    call_record::{CallRecord, log_task_end},
    caller_counts::{CallerCounts, Decision},
    metrics::{Metrics, OutcomeCounter, TransportMetrics},
    traces::Traces,
    unserved_counts::{CallKind, UnservedCounts},
};
