//! The gRPC service to which brokers report, and from which they get their plans.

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

use crate::{agents::Agents, crew::Plans};

/// A certificate that the set's authority signed, and that the caller has proved to be its own.
#[derive(Clone)]
pub(crate) struct Verified(pub(crate) CertificateDer<'static>);

pub(crate) struct Intake(pub(crate) Agents);

#[tonic::async_trait]
impl Daemon for Intake {
    type ReportStream = BoxStream<'static, Result<Plan, Status>>;

    async fn report(
        &self,
        mut request: Request<Streaming<LoadReport>>,
    ) -> Result<Response<Self::ReportStream>, Status> {
        let Some(Verified(certificate)) = request.extensions_mut().remove() else {
            return Err(Status::unauthenticated(
                "reports need a certificate from this set's authority",
            ));
        };
        let (plans, planned) = watch::channel(Plan::default());
        let line = Line {
            agents: self.0.clone(),
            certificate,
            reports: request.into_inner(),
            plans,
            planned,
        };
        Ok(Response::new(stream::try_unfold(line, Line::next_plan).boxed()))
    }
}

/// One broker's stream.
struct Line {
    agents: Agents,
    certificate: CertificateDer<'static>,
    reports: Streaming<LoadReport>,
    plans: Plans,
    planned: watch::Receiver<Plan>,
}

impl Line {
    async fn next_plan(mut self) -> Result<Option<(Plan, Self)>, Status> {
        loop {
            let report = tokio::select! {
                biased;
                _ = self.planned.changed() => break,
                report = self.reports.message() => report?,
            };
            match report {
                Some(report) if trust::speaks_for(&self.certificate, &report.agent) => {
                    self.agents.hear(report, &self.plans)
                }
                Some(_) => {
                    return Err(Status::permission_denied(
                        "a broker can report only for its own agent",
                    ));
                }
                None => return Ok(None),
            }
        }
        let plan = self.planned.borrow_and_update().clone();
        Ok(Some((plan, self)))
    }
}
