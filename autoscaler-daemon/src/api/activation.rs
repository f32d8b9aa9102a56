//! The gRPC service that hears of the calls which the activator holds, and says where to send them.

use kynomesh_proto::daemon::{ActivatorPlan, HeldCalls, activation_server::Activation};
use kynomesh_trust::{self as trust, ClientCertificate};
use tonic::{Request, Response, Status, Streaming};

use super::plan_stream::{Plans, answer_with_plans};
use crate::agents::AgentTable;

pub(crate) struct ActivationService(pub(crate) AgentTable);

#[tonic::async_trait]
impl Activation for ActivationService {
    type WatchStream = Plans<ActivatorPlan>;

    async fn watch(
        &self,
        request: Request<Streaming<HeldCalls>>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        let agent =
            request.extensions().get().and_then(|ClientCertificate(it)| trust::agent_of(it));
        let agent = agent
            .ok_or(Status::unauthenticated("this needs the certificate of an agent's brokers"))?;
        let agents = self.0.clone();
        Ok(answer_with_plans(request.into_inner(), move |report, plans| {
            if report.agent != agent {
                return Err(Status::permission_denied("the certificate is for another agent"));
            }
            if !agents.on_held_calls(&report, plans) {
                return Err(Status::unavailable("the daemon does not know this agent yet"));
            }
            Ok(())
        }))
    }
}
