//! Finds out which binding a request uses, and what it asks for.

mod class;
mod path;
mod routes;

use std::sync::Arc;

use http::Method;

pub(crate) use self::{
    class::{Class, Operation, Transport},
    routes::Routes,
};
use crate::{
    call::{Call, Reply},
    fault::Fault,
    server::Shared,
    stack::{Stack, Step},
};

pub(crate) struct Classify(Arc<Shared>);

impl Classify {
    pub(crate) fn new(shared: &Arc<Shared>) -> Self {
        Self(shared.clone())
    }

    fn classify(&self, call: &mut Call, routes: &Routes) {
        if let Some(base) = &self.0.config.public_base_url
            && !call.caller.is_sibling
            && let Some(path) = routes.without_prefix(base, &call.head.uri)
        {
            call.set_path(path);
        }
        if let Some((transport, operation)) =
            routes.classify(&call.head.method, call.head.uri.path())
        {
            call.class = Class { transport, operation, ..call.class };
        }
    }
}

impl Step for Classify {
    async fn run(&self, mut call: Box<Call>, next: &impl Stack) -> Reply {
        let Shared { config, discovery, read_ahead, .. } = &*self.0;
        // An agent that was away may be back with other routes, and no call may slip past them.
        if discovery.view().is_absent {
            let _ = Box::pin(discovery.refresh()).await;
        }
        self.classify(&mut call, &discovery.view().routes);

        if call.head.method == Method::CONNECT {
            return call.refuse(Fault::BadRequest).await;
        }
        if !config.passthrough && !call.is_a2a() && call.class.operation == Operation::Other {
            return call.refuse(Fault::NotA2a).await;
        }
        if call.is_a2a() {
            call.body.keep_pace();
        }
        if call.class.transport == Transport::JsonRpc {
            call.body.read_to_method(read_ahead).await;
        }
        next.answer(call).await
    }
}

#[cfg(test)]
mod tests;
