//! Chooses the replica for a call: the owner of its task or context, or else one that is less busy.

use std::sync::Arc;

use futures::{StreamExt, stream::FuturesUnordered};
use tokio::time::timeout;

use super::{Key, Links, link::Question, list::is_continued, siblings::Sibling};
use crate::{
    admission::Cap,
    call::{Call, Reply},
    classify::Operation,
    limits::{LOOKUP_TIME, READ_AHEAD_BYTES},
    stack::{Stack, Step},
};

pub(crate) struct Route(pub(crate) Option<Links>);

impl Step for Route {
    fn applies(&self, call: &Call) -> bool {
        self.0.is_some() && call.is_a2a() && !call.caller.is_sibling && !call.operation().is_card()
    }

    async fn run(&self, mut call: Box<Call>, next: &impl Stack) -> Reply {
        if let Some(links) = &self.0
            && let Some(reply) = links.elsewhere(&mut call, next).await
        {
            return reply;
        }
        next.answer(call).await
    }
}

impl Links {
    /// The reply, unless the call is to be served here. What only some calls need is boxed.
    async fn elsewhere(&self, call: &mut Call, here: &impl Stack) -> Option<Reply> {
        // With no siblings, a send need not wait for its whole body.
        let is_alone = self.set.siblings.all().is_empty();
        if is_alone && call.is_work()
            || !call.body.read_whole(call.class.speaks_grpc, &self.shared.routing_budget).await
        {
            return None;
        }
        match call.operation() {
            Operation::List
                if call.body.held().len() <= READ_AHEAD_BYTES
                    && (!is_alone || is_continued(call)) =>
            {
                return Some(Box::pin(self.list(call, here)).await);
            }
            operation if operation.is_card() || operation == Operation::List => return None,
            _ => {}
        }
        let (ids, metrics) = (call.ids(), &self.shared.metrics);
        let (task, context) = (Key::of_task(&ids.task), Key::of_context(&ids.context));
        for key in [task, context].into_iter().flatten() {
            if self.set.owners.owns(key) {
                return None;
            }
            if let Some(owner) = Box::pin(self.owner(key)).await
                && let Some(reply) = Box::pin(self.forward(&owner, Question::Serve, call)).await
            {
                metrics.to_owner.inc();
                return Some(reply);
            }
            self.set.owners.found.lock().remove(key);
            metrics.unowned.inc_by((Some(key) == task).into());
        }
        let load = call.is_work().then(|| self.pressure())?;
        let idler = self.set.siblings.idler_than(load)?;
        let reply = Box::pin(self.forward(&idler, Question::Offer(load), call)).await;
        reply.inspect(|_| metrics.to_idler.inc())
    }

    /// This replica's load, as it counts against taking new work.
    fn pressure(&self) -> u32 {
        match self.set.meter.load() {
            _ if !self.shared.takes_work() => u32::MAX,
            // Then any sibling that has less is worth a try.
            load if self.shared.cap.as_ref().is_some_and(Cap::is_full) => load + (load / 10).max(1),
            load => load,
        }
    }

    async fn owner(&self, key: Key) -> Option<Arc<Sibling>> {
        let (owners, all) = (&self.set.owners, self.set.siblings.all());
        let found = owners.found.lock().get(key);
        if let Some(sibling) = all.iter().find(|sibling| Some(sibling.id) == found) {
            return Some(sibling.clone());
        }
        let ask_all = async {
            let _turn = self.shared.lookups.acquire().await;
            let ask = async |sibling: &Arc<Sibling>| {
                self.ask(sibling, Question::Owns(key)).await.map(|_| sibling.clone())
            };
            let mut answers: FuturesUnordered<_> =
                all.iter().filter(|it| !it.is_resting()).map(ask).collect();
            loop {
                if let Some(owner) = answers.next().await? {
                    return Some(owner);
                }
            }
        };
        let owner = timeout(LOOKUP_TIME, ask_all).await.ok()??;
        owners.found.lock().insert(key, owner.id);
        Some(owner)
    }
}
