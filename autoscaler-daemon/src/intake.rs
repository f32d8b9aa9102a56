//! The gRPC service to which brokers report.

use kynomesh_proto::{
    daemon::{LoadReport, ReportEnd, daemon_server::Daemon},
    trust,
};
use rustls::pki_types::CertificateDer;
use tonic::{Request, Response, Status, Streaming};

use crate::agents::Agents;

/// A certificate that the set's authority signed, and that the caller has proved to be its own.
#[derive(Clone)]
pub(crate) struct Verified(pub(crate) CertificateDer<'static>);

pub(crate) struct Intake(pub(crate) Agents);

#[tonic::async_trait]
impl Daemon for Intake {
    async fn report(
        &self,
        mut request: Request<Streaming<LoadReport>>,
    ) -> Result<Response<ReportEnd>, Status> {
        let Some(Verified(certificate)) = request.extensions_mut().remove() else {
            return Err(Status::unauthenticated(
                "reports need a certificate from this set's authority",
            ));
        };
        while let Some(report) = request.get_mut().message().await? {
            if !trust::speaks_for(&certificate, &report.agent) {
                return Err(Status::permission_denied(
                    "a broker can report only for its own agent",
                ));
            }
            self.0.hear(report);
        }
        Ok(Response::new(ReportEnd {}))
    }
}
