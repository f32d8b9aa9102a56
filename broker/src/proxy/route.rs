//! Chooses the replica for a call: the owner of its task or context, or else one that is less busy.

use std::{rc::Rc, sync::Arc};

use kynomesh_a2a::{Binding, Operation, Version};

use crate::{
    config::limits::READ_AHEAD_BYTES,
    discovery::Discovery,
    net::{Fault, FnLayer, ProxyResult, Request, RequestExt, SharedService, from_fn},
    owners::{IfUnknown, OwnerFinder, Placement},
    siblings::{Question, SiblingClient, list_on_all_replicas},
    slots::Balancer,
    tasks::{IdHash, ReplicaTasks},
    telemetry::Metrics,
};

/// How often an owner is found anew for one call, when the last one found has not taken it.
const FORWARDS: usize = 3;

pub(crate) struct Router {
    pub(crate) tasks: Arc<ReplicaTasks>,
    pub(crate) siblings: Rc<SiblingClient>,
    pub(crate) owners: Rc<OwnerFinder>,
    pub(crate) balancer: Rc<Balancer>,
    pub(crate) discovery: Arc<Discovery>,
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
    from_fn(move |request, local| {
        if !can_be_routed(&request) {
            return local.call(request);
        }
        let (router, local) = (router.clone(), local.clone());
        Box::pin(async move {
            match router.route(&request, &local).await {
                Routed::Served(result) => result,
                Routed::Here | Routed::Anywhere => local.call(request).await,
            }
        })
    })
}

/// Only a whole body can be offered to one replica, and then given to another. A call that a
/// sibling has sent is never sent on.
fn can_be_routed(request: &Request) -> bool {
    let call = request.info();

    call.is_a2a()
        && !call.operation().is_card()
        && request.body().is_whole()
        && !Question::is_from_sibling(request)
}

impl Router {
    /// The task decides, or else the context, or else the task that the message refers to, or else
    /// the load. What only some calls need is boxed.
    async fn route(&self, request: &Request, local: &SharedService) -> Routed {
        let call = request.info();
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
        if self.balancer.has_less_busy_sibling() {
            Box::pin(self.offer(request)).await
        } else {
            Routed::Here
        }
    }

    /// The replica that is to have a new context has to take it itself. So if that may be a sibling,
    /// this broker only looks for an owner at first.
    async fn route_by_context(
        &self,
        context: IdHash,
        reference: Option<IdHash>,
        request: &Request,
    ) -> Routed {
        if let Some(as_written) = self.tasks.hash_context_as_written(&request.info().ids.context)
            && !self.tasks.table.owns(context)
        {
            match self.to_owner(as_written, IfUnknown::GiveUp, request).await {
                Routed::Anywhere => {}
                routed => return routed,
            }
        }
        if reference.is_some() || self.balancer.has_less_busy_sibling() {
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

    async fn offer_new_context(&self, reference: Option<IdHash>, request: &Request) -> Routed {
        let if_unknown = IfUnknown::AskAgents(&request.info().referenced_task);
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

    async fn to_owner(&self, id: IdHash, if_unknown: IfUnknown<'_>, request: &Request) -> Routed {
        for _ in 0..FORWARDS {
            let owner = match self.owners.find(id, if_unknown, request).await {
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

    async fn offer(&self, request: &Request) -> Routed {
        self.balancer.offer(request).await.map_or(Routed::Anywhere, Routed::Served)
    }

    async fn list(&self, request: &Request, local: &SharedService) -> Routed {
        let endpoint = request.info().endpoint;
        // A2A 0.3 does not say what the reply to `tasks/list` looks like, so it cannot be merged.
        let is_undefined =
            (endpoint.binding, endpoint.version) == (Some(Binding::JsonRpc), Version::V0_3);
        if is_undefined || request.body().buffered().len() > READ_AHEAD_BYTES {
            return Routed::Here;
        }
        let is_ready = self.discovery.takes_new_work();
        let listed = list_on_all_replicas(request, &self.siblings, local, is_ready).await;
        listed.transpose().map_or(Routed::Here, Routed::Served)
    }
}
