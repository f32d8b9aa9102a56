//! The gRPC service that receives brokers' load reports and sends them plans.

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use kynomesh_proto::{
    daemon::{LoadReport, Plan, daemon_server::Daemon},
    trust,
};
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
