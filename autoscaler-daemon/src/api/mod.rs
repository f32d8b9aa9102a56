//! What the daemon serves: brokers' reports over gRPC, and the JSON routes, metrics and dashboard.

mod activation;
mod dashboard;
mod error;
mod journal_metrics;
mod metrics;
pub(crate) mod operator_routes;
pub(crate) mod overview;
mod plan_stream;
pub(crate) mod replica_load;
mod reports;
pub(crate) mod routes;
pub(crate) mod server;
mod tasks;
