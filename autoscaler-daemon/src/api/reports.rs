//! The gRPC services that receive brokers' load reports, and answer with plans and likely owners.

use kynomesh_proto::daemon::{
    LoadReport, OwnerHints, OwnerQuery, Plan, daemon_server::Daemon, directory_server::Directory,
};
use kynomesh_trust::{self as trust, ClientCertificate};
use tonic::{Request, Response, Status, Streaming};

use super::plan_stream::{Plans, answer_with_plans};
use crate::agents::AgentTable;

pub(crate) struct ReportService(pub(crate) AgentTable);

#[tonic::async_trait]
impl Daemon for ReportService {
    type ReportStream = Plans<Plan>;

    async fn report(
        &self,
        mut request: Request<Streaming<LoadReport>>,
    ) -> Result<Response<Self::ReportStream>, Status> {
        let refusal = "reports need a certificate from this set's authority";
        let ClientCertificate(certificate) =
            request.extensions_mut().remove().ok_or(Status::unauthenticated(refusal))?;
        let agents = self.0.clone();
        Ok(answer_with_plans(request.into_inner(), move |report, plans| {
            if !trust::is_broker_of(&certificate, &report.agent) {
                return Err(Status::permission_denied(
                    "a broker can report only for its own agent",
                ));
            }
            agents.on_report(report, plans);
            Ok(())
        }))
    }
}

#[tonic::async_trait]
impl Directory for ReportService {
    async fn find_owners(
        &self,
        request: Request<OwnerQuery>,
    ) -> Result<Response<OwnerHints>, Status> {
        let query = request.get_ref();
        let certificate = request.extensions().get::<ClientCertificate>();
        if !certificate.is_some_and(|it| trust::is_broker_of(&it.0, &query.agent)) {
            return Err(Status::permission_denied("a broker can ask only about its own agent"));
        }
        Ok(Response::new(self.0.find_owners(query)))
    }
}
