//! The gRPC services that receive brokers' load reports, and answer with plans and likely owners.

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use kynomesh_proto::daemon::{
    LoadReport, OwnerHints, OwnerQuery, Plan, daemon_server::Daemon, directory_server::Directory,
};
use kynomesh_trust as trust;
use rustls::pki_types::CertificateDer;
use tokio::sync::watch;
use tonic::{Request, Response, Status, Streaming};

use crate::{agents::AgentTable, planner::PlanSender};

/// The client certificate of a connection. TLS has verified that the set's authority signed it, and
/// that the client holds its key.
#[derive(Clone)]
pub(crate) struct ClientCertificate(pub(crate) CertificateDer<'static>);

pub(crate) struct ReportService(pub(crate) AgentTable);

#[tonic::async_trait]
impl Daemon for ReportService {
    type ReportStream = BoxStream<'static, Result<Plan, Status>>;

    async fn report(
        &self,
        mut request: Request<Streaming<LoadReport>>,
    ) -> Result<Response<Self::ReportStream>, Status> {
        let Some(ClientCertificate(certificate)) = request.extensions_mut().remove() else {
            return Err(Status::unauthenticated(
                "reports need a certificate from this set's authority",
            ));
        };
        let (plans, plan_receiver) = watch::channel(Plan::default());
        let broker = BrokerStream {
            agents: self.0.clone(),
            certificate,
            reports: request.into_inner(),
            plans,
            plan_receiver,
        };
        Ok(Response::new(stream::try_unfold(broker, BrokerStream::next_plan).boxed()))
    }
}

#[tonic::async_trait]
impl Directory for ReportService {
    async fn find_owners(
        &self,
        request: Request<OwnerQuery>,
    ) -> Result<Response<OwnerHints>, Status> {
        let OwnerQuery { agent, ids } = request.get_ref();
        let certificate = request.extensions().get::<ClientCertificate>();
        if !certificate.is_some_and(|it| trust::is_broker_of(&it.0, agent)) {
            return Err(Status::permission_denied("a broker can ask only about its own agent"));
        }
        let brokers = self.0.lock().get(agent).map(|it| it.directory.likely_owners(ids));
        Ok(Response::new(OwnerHints { brokers: brokers.unwrap_or_default() }))
    }
}

/// One broker's stream of reports and plans.
struct BrokerStream {
    agents: AgentTable,
    certificate: CertificateDer<'static>,
    reports: Streaming<LoadReport>,
    plans: PlanSender,
    plan_receiver: watch::Receiver<Plan>,
}

impl BrokerStream {
    async fn next_plan(mut self) -> Result<Option<(Plan, Self)>, Status> {
        loop {
            let report = tokio::select! {
                biased;
                _ = self.plan_receiver.changed() => break,
                report = self.reports.message() => report?,
            };
            match report {
                Some(report) if trust::is_broker_of(&self.certificate, &report.agent) => {
                    self.agents.on_report(report, &self.plans)
                }
                Some(_) => {
                    return Err(Status::permission_denied(
                        "a broker can report only for its own agent",
                    ));
                }
                None => return Ok(None),
            }
        }
        let plan = self.plan_receiver.borrow_and_update().clone();
        Ok(Some((plan, self)))
    }
}
