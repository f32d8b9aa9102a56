//! The gRPC service that hears of the calls which the activator holds, and says where to send them.

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use kynomesh_proto::daemon::{ActivatorPlan, HeldCalls, activation_server::Activation};
use kynomesh_trust as trust;
use tokio::sync::watch;
use tonic::{Request, Response, Status, Streaming};

use super::reports::ClientCertificate;
use crate::{activators::ActivatorSender, agents::AgentTable};

pub(crate) struct ActivationService(pub(crate) AgentTable);

#[tonic::async_trait]
impl Activation for ActivationService {
    type WatchStream = BoxStream<'static, Result<ActivatorPlan, Status>>;

    async fn watch(
        &self,
        request: Request<Streaming<HeldCalls>>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        let agent =
            request.extensions().get().and_then(|ClientCertificate(it)| trust::agent_of(it));
        let agent = agent
            .ok_or(Status::unauthenticated("this needs the certificate of an agent's brokers"))?;
        let (plans, plan_receiver) = watch::channel(ActivatorPlan::default());
        let (agents, reports) = (self.0.clone(), request.into_inner());
        let activator = ActivatorStream { agents, agent, reports, plans, plan_receiver };
        Ok(Response::new(stream::try_unfold(activator, ActivatorStream::next_plan).boxed()))
    }
}

struct ActivatorStream {
    agents: AgentTable,
    /// The one that its certificate names.
    agent: String,
    reports: Streaming<HeldCalls>,
    plans: ActivatorSender,
    plan_receiver: watch::Receiver<ActivatorPlan>,
}

impl ActivatorStream {
    async fn next_plan(mut self) -> Result<Option<(ActivatorPlan, Self)>, Status> {
        loop {
            let report = tokio::select! {
                biased;
                _ = self.plan_receiver.changed() => break,
                report = self.reports.message() => report?,
            };
            let Some(report) = report else { return Ok(None) };
            if report.agent != self.agent {
                return Err(Status::permission_denied("the certificate is for another agent"));
            }
            if !self.agents.on_held_calls(&report, &self.plans) {
                return Err(Status::unavailable("the daemon does not know this agent yet"));
            }
        }
        let plan = self.plan_receiver.borrow_and_update().clone();
        Ok(Some((plan, self)))
    }
}
