//! Chooses the replica for a call: the owner of its task or context, or else one that is less busy.

use std::{rc::Rc, sync::Arc, time::Duration};

use kynomesh_a2a::{Binding, Operation, Version};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    config::limits::{LOOKUP_TIME, OTHER_REPLICA_TIME, READ_AHEAD_BYTES},
    discovery::Discovery,
    drain::Drain,
    net::{Fault, FnLayer, ProxyResult, Request, RequestExt, SharedService, from_fn},
    owners::{IfUnknown, OwnerFinder, Placement},
    siblings::{Question, SiblingClient, list_on_all_replicas},
    slots::Balancer,
    tasks::{IdHash, ReplicaTasks},
    telemetry::Metrics,
};

/// How often an owner is found anew for one call, when the last one found has not taken it.
const FORWARDS: usize = 3;
/// Between offers of a conversation that cannot begin here.
const OFFER_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Router {
    pub(crate) tasks: Arc<ReplicaTasks>,
    pub(crate) siblings: Rc<SiblingClient>,
    pub(crate) owners: Rc<OwnerFinder>,
    pub(crate) balancer: Rc<Balancer>,
    pub(crate) discovery: Arc<Discovery>,
    pub(crate) drain: Arc<Drain>,
    pub(crate) metrics: Arc<Metrics>,
}

enum Routed {
    /// By a sibling, or with an error.
    Served(ProxyResult),
    Here,
    /// Nothing ties the call to a replica so far.
    Anywhere,
}

pub(crate) fn layer(router: Router) -> FnLayer {
    let router = Rc::new(router);
    from_fn(move |mut request, local| {
        if !can_be_routed(&request) {
            return local.call(request);
        }
        let (router, local) = (router.clone(), local.clone());
        Box::pin(async move {
            match router.route(&mut request, &local).await {
                Routed::Served(result) => result,
                Routed::Here | Routed::Anywhere => local.call(request).await,
            }
        })
    })
}

/// A call that a sibling has sent is never sent on.
fn can_be_routed(request: &Request) -> bool {
    let call = request.info();

    call.is_a2a()
        && !call.operation().is_card()
        && request.body().fault().is_none()
        && !Question::is_from_sibling(request)
}

impl Router {
    /// The task decides, or else the context, or else the task that the message refers to, or else
    /// the load. What only some calls need is boxed.
    async fn route(&self, request: &mut Request, local: &SharedService) -> Routed {
        let call = request.info().clone();
        if call.operation() == Operation::ListTasks {
            return Box::pin(self.list(request, local)).await;
        }
        if let Some(task) = IdHash::of_task(&call.ids.task) {
            match Box::pin(self.to_owner(task, IfUnknown::AskAgents(&call.ids.task), request)).await
            {
                Routed::Anywhere => self.metrics.unowned.inc(),
                routed => return routed,
            }
        }
        if !call.is_send() {
            return Routed::Here;
        }
        let reference = IdHash::of_task(&call.referenced_task);
        if let Some(context) = self.tasks.hash_context(&call.ids.context) {
            return Box::pin(self.route_by_context(context, reference, request)).await;
        }
        if let Some(task) = reference {
            let if_unknown = IfUnknown::AskAgents(&call.referenced_task);
            match Box::pin(self.to_owner(task, if_unknown, request)).await {
                Routed::Anywhere => {}
                routed => return routed,
            }
        }
        if self.may_go_to_a_sibling() { Box::pin(self.offer(request)).await } else { Routed::Here }
    }

    /// The replica that is to have a new context has to take it itself. So if that may be a sibling,
    /// this broker only looks for an owner at first.
    async fn route_by_context(
        &self,
        context: IdHash,
        reference: Option<IdHash>,
        request: &mut Request,
    ) -> Routed {
        if let Some(as_written) = self.tasks.hash_context_as_written(&request.info().ids.context)
            && !self.tasks.table.owns(context)
        {
            match self.to_owner(as_written, IfUnknown::GiveUp, request).await {
                Routed::Anywhere => {}
                routed => return routed,
            }
        }
        if reference.is_some() || self.may_go_to_a_sibling() {
            match self.to_owner(context, IfUnknown::GiveUp, request).await {
                Routed::Anywhere => {}
                routed => return routed,
            }
            if let served @ Routed::Served(_) = self.offer_new_context(reference, request).await {
                return served;
            }
        }
        self.to_owner(context, IfUnknown::Take, request).await
    }

    async fn offer_new_context(&self, reference: Option<IdHash>, request: &mut Request) -> Routed {
        let call = request.info().clone();
        let if_unknown = IfUnknown::AskAgents(&call.referenced_task);
        let Some(task) = reference else { return self.offer(request).await };
        match self.owners.find(task, if_unknown, request).await {
            Ok(Placement::ThisReplica) => Routed::Here,
            Ok(Placement::NoOwner) => self.offer(request).await,
            Ok(Placement::Sibling(owner)) => {
                let result =
                    self.siblings.forward(&owner, Question::Offer(u32::MAX), request).await;
                self.metrics.forwarded_to_owner.inc_by(result.is_some().into());
                result.map_or(Routed::Anywhere, Routed::Served)
            }
            Err(fault) => Routed::Served(Err(fault.into())),
        }
    }

    async fn to_owner(
        &self,
        id: IdHash,
        if_unknown: IfUnknown<'_>,
        request: &mut Request,
    ) -> Routed {
        for attempt in 0..FORWARDS {
            let finding = self.owners.find(id, if_unknown, request);
            let placement = match attempt {
                0 => finding.await,
                // It has an owner, so it is no new context that could outwait a silent sibling.
                _ => timeout(LOOKUP_TIME, finding).await.unwrap_or(Err(Fault::OwnerUnreachable)),
            };
            let owner = match placement {
                Ok(Placement::ThisReplica) => return Routed::Here,
                Ok(Placement::NoOwner) => return Routed::Anywhere,
                Ok(Placement::Sibling(owner)) => owner,
                Err(fault) => return Routed::Served(Err(fault.into())),
            };
            if let Some(result) = self.owners.forward(id, &owner, request).await {
                self.metrics.forwarded_to_owner.inc();
                return Routed::Served(result);
            }
        }
        Routed::Served(Err(Fault::OwnerUnreachable.into()))
    }

    fn may_go_to_a_sibling(&self) -> bool {
        self.balancer.may_offer() || self.is_too_late_to_begin()
    }

    /// Whether a new conversation would end with this replica's drain, while another replica stays.
    fn is_too_late_to_begin(&self) -> bool {
        let member = &self.siblings.member;
        self.drain.started.is_cancelled()
            && member.has_own_store()
            && member.siblings.all().iter().any(|it| !it.has_left())
    }

    /// Offers a new conversation to a sibling. Only a whole body could be served here after that.
    async fn offer(&self, request: &mut Request) -> Routed {
        let gives_up_at = Instant::now() + OTHER_REPLICA_TIME;
        while request.body().is_whole() {
            match self.balancer.offer(request).await {
                Some(result) => return Routed::Served(result),
                None if !self.is_too_late_to_begin() => break,
                None if Instant::now() < gives_up_at
                    && !self.drain.refusing_sends.is_cancelled() =>
                {
                    sleep(OFFER_PAUSE).await;
                }
                None => return Routed::Served(Err(Fault::DrainDeadlineUnsent.into())),
            }
        }
        Routed::Anywhere
    }

    async fn list(&self, request: &Request, local: &SharedService) -> Routed {
        let endpoint = request.info().endpoint;
        // A2A 0.3 does not say what the reply to `tasks/list` looks like, so it cannot be merged.
        let is_undefined =
            (endpoint.binding, endpoint.version) == (Some(Binding::JsonRpc), Version::V0_3);
        if is_undefined
            || !request.body().is_whole()
            || request.body().buffered().len() > READ_AHEAD_BYTES
        {
            return Routed::Here;
        }
        let is_ready = self.discovery.takes_new_work();
        let listed = list_on_all_replicas(request, &self.siblings, local, is_ready).await;
        listed.transpose().map_or(Routed::Here, Routed::Served)
    }
}
