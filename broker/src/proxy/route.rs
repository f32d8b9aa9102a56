//! Chooses the replica for a call: the owner of its task or context, or else one that is less busy.

use std::{
    rc::Rc,
    sync::Arc,
    task::{Context, Poll},
};

use kynomesh_a2a::{Binding, Operation, Version};
use tower::{Layer, Service, layer::layer_fn};

use crate::{
    admission::Cap,
    config::limits::READ_AHEAD_BYTES,
    discovery::Discovery,
    net::{
        HttpService, ProxyError, ProxyResult, Request, RequestExt, Response, ResponseFuture,
        SharedService,
    },
    replicas::{IdHash, Question, Replica, SiblingClient, list_on_all_replicas},
    telemetry::Metrics,
};

pub(crate) struct Router {
    pub(crate) replica: Arc<Replica>,
    pub(crate) siblings: Rc<SiblingClient>,
    pub(crate) cap: Arc<Cap>,
    pub(crate) discovery: Arc<Discovery>,
    pub(crate) metrics: Arc<Metrics>,
}

pub(crate) struct Route {
    router: Option<Rc<Router>>,
    local: SharedService,
}

/// A broker that runs alone has no `router`, and serves every call itself.
pub(crate) fn layer<S: HttpService>(router: Option<Rc<Router>>) -> impl Layer<S, Service = Route> {
    layer_fn(move |inner| Route { router: router.clone(), local: SharedService::new(inner) })
}

impl Service<Request> for Route {
    type Response = Response;
    type Error = ProxyError;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), ProxyError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> ResponseFuture {
        let Some(router) = self.router.as_ref().filter(|_| can_be_routed(&request)).cloned() else {
            return self.local.call(request);
        };
        let local = self.local.clone();
        Box::pin(async move {
            match router.serve_elsewhere(&request, &local).await {
                Some(result) => result,
                None => local.call(request).await,
            }
        })
    }
}

/// Only a whole body can be offered to one replica, and then given to another.
fn can_be_routed(request: &Request) -> bool {
    let call = request.info();
    call.is_a2a() && !call.operation().is_card() && request.body().is_whole()
}

impl Router {
    /// The reply, unless the call is to be served here. What only some calls need is boxed.
    async fn serve_elsewhere(
        &self,
        request: &Request,
        local: &SharedService,
    ) -> Option<ProxyResult> {
        let call = request.info();
        if call.operation() == Operation::ListTasks {
            return Box::pin(self.list(request, local)).await;
        }
        // With no sibling, a send has nowhere else to go.
        if call.is_send() && self.replica.siblings.is_empty() {
            return None;
        }
        let (task, context) =
            (IdHash::of_task(&call.ids.task), IdHash::of_context(&call.ids.context));
        for id in [task, context].into_iter().flatten() {
            if self.replica.owners.owns(id) {
                return None;
            }
            if let Some(owner) = Box::pin(self.siblings.find_owner(id)).await
                && let Some(result) =
                    Box::pin(self.siblings.forward(&owner, Question::Serve, request)).await
            {
                self.metrics.forwarded_to_owner.inc();
                return Some(result);
            }
            self.replica.owners.forget_remote(id);
            self.metrics.unowned.inc_by((Some(id) == task).into());
        }
        let load = call.is_send().then(|| self.load_to_compare())?;
        let sibling = self.replica.siblings.least_loaded_below(load)?;
        let result =
            Box::pin(self.siblings.forward(&sibling, Question::Offer(load), request)).await;
        result.inspect(|_| self.metrics.forwarded_for_load.inc())
    }

    async fn list(&self, request: &Request, local: &SharedService) -> Option<ProxyResult> {
        let endpoint = request.info().endpoint;
        // A2A 0.3 does not say what the reply to `tasks/list` looks like, so it cannot be merged.
        let is_undefined =
            (endpoint.binding, endpoint.version) == (Some(Binding::JsonRpc), Version::V0_3);
        if is_undefined || request.body().buffered().len() > READ_AHEAD_BYTES {
            return None;
        }
        let is_ready = self.discovery.takes_new_work();
        list_on_all_replicas(request, &self.siblings, local, is_ready).await.transpose()
    }

    /// This replica's load, raised when it would rather not take new work.
    fn load_to_compare(&self) -> u32 {
        match self.replica.meter.load() {
            _ if !self.discovery.takes_new_work() => u32::MAX,
            // At a full cap, any sibling that has less is worth a try.
            load if self.cap.is_full() => load + (load / 10).max(1),
            load => load,
        }
    }
}
