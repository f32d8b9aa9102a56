//! The steps that every call takes, in order.

use std::{
    convert::Infallible,
    rc::Rc,
    sync::Arc,
    task::{Context, Poll},
};

use futures::future::LocalBoxFuture;
use tower::{Layer, Service, ServiceBuilder, layer::layer_fn};

use crate::{
    admission::Admit,
    agent::{Agent, Forward},
    call::{Call, Reply},
    card::RewriteCards,
    classify::Classify,
    observe::Observe,
    record::Record,
    redirect::RewriteRedirects,
    reflection::Reflect,
    server::Shared,
    set::{AnswerSiblings, Links, Route},
    streams::WatchStreams,
    upgrade::Tunnel,
};

/// One worker's stack.
pub(crate) fn build(shared: &Arc<Shared>) -> impl Stack + use<> {
    let (agent, links) = (Agent::new(shared.clone()), Links::new(shared));
    ServiceBuilder::new()
        .layer(step(AnswerSiblings::new(shared)))
        .layer(step(Classify::new(shared)))
        .layer(step(Record::new(shared)))
        // These two come before the guard: a tunnel keeps it, and a broken stream gives its slot
        // back before the caller is told.
        .layer(step(Tunnel::new(shared)))
        .layer(step(WatchStreams::new(shared)))
        // Before admission, so that a call counts only at the replica that serves it.
        .layer(step(Route(links.clone())))
        .layer(step(Admit::new(shared, links)))
        // After admission, so that refusals do not show as fast calls.
        .layer(step(Observe::new(shared, agent.clone())))
        .layer(step(RewriteCards::new(shared)))
        .layer(step(RewriteRedirects::new(shared)))
        .layer(step(Reflect::new(shared, agent.clone())))
        .service(Forward::new(shared, agent))
}

/// A reply on its way. Faults are replies too, so there is no error.
pub(crate) type Replying = LocalBoxFuture<'static, Result<Reply, Infallible>>;

/// Answers calls. It is always ready: the broker refuses, and never queues.
pub(crate) trait Stack:
    Service<Box<Call>, Response = Reply, Error = Infallible, Future = Replying> + Clone + 'static
{
    async fn answer(&self, call: Box<Call>) -> Reply {
        let replying = self.clone().call(call);
        let Ok(reply) = replying.await;
        reply
    }
}

impl<S> Stack for S where
    S: Service<Box<Call>, Response = Reply, Error = Infallible, Future = Replying>
        + Clone
        + 'static
{
}

/// A Tower layer, written as one async function.
pub(crate) trait Step: 'static {
    /// A call that the step has no part in goes straight to the next one, at no cost.
    fn applies(&self, _call: &Call) -> bool {
        true
    }

    async fn run(&self, call: Box<Call>, next: &impl Stack) -> Reply;
}

fn step<T: Step, S: Stack>(step: T) -> impl Layer<S, Service = Stepped<T, S>> {
    let step = Rc::new(step);
    layer_fn(move |next| Stepped(Rc::new((step.clone(), next))))
}

struct Stepped<T, S>(Rc<(Rc<T>, S)>);

impl<T, S> Clone for Stepped<T, S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Step, S: Stack> Service<Box<Call>> for Stepped<T, S> {
    type Response = Reply;
    type Error = Infallible;
    type Future = Replying;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Box<Call>) -> Replying {
        let (step, next) = &*self.0;
        if !step.applies(&call) {
            return next.clone().call(call);
        }
        let this = self.0.clone();
        Box::pin(async move {
            let (step, next) = &*this;
            Ok(step.run(call, next).await)
        })
    }
}
