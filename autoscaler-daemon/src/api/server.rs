//! The daemon's gRPC services.

use axum::Router;
use kynomesh_load::context_filter;
use kynomesh_proto::daemon::{
    activation_server::{self, ActivationServer},
    daemon_server::{self, DaemonServer},
    directory_server::{self, DirectoryServer},
};

use super::{activation::ActivationService, reports::ReportService};
use crate::agents::AgentTable;

const MAX_REPORT_BYTES: usize = 256 << 10;

/// Adds the gRPC services for brokers and the activator to `routes`.
pub(crate) fn with_reports(routes: Router, agents: &AgentTable) -> Router {
    let reports = DaemonServer::new(ReportService(agents.clone()))
        .max_decoding_message_size(MAX_REPORT_BYTES + context_filter::MAX_BYTES);
    let directory = DirectoryServer::new(ReportService(agents.clone()))
        .max_decoding_message_size(MAX_REPORT_BYTES);
    let activation = ActivationServer::new(ActivationService(agents.clone()))
        .max_decoding_message_size(MAX_REPORT_BYTES);
    routes
        .route_service(&format!("/{}/{{method}}", activation_server::SERVICE_NAME), activation)
        .route_service(&format!("/{}/{{method}}", daemon_server::SERVICE_NAME), reports)
        .route_service(&format!("/{}/{{method}}", directory_server::SERVICE_NAME), directory)
}
