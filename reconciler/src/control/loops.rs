//! The loops that take objects from the queues, reconcile them, and schedule retries.

use std::{collections::HashSet, convert::Infallible, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, channel::mpsc::UnboundedReceiver, future::ready};
use kube::{
    ResourceExt,
    api::DynamicObject,
    runtime::{
        applier,
        controller::{self, Action},
        reflector::ObjectRef,
    },
};
use tokio::time::{Instant, sleep, timeout};
use tracing::{debug, info, warn};

use super::{
    apply::Owner,
    cached_object::CachedObject,
    context::{Context, RECONCILE_TIMEOUT},
    deploy,
    outcome::{Error, Outcome},
    set,
};
use crate::render::meta::Kind;

/// Events come in bursts, such as one for each of a pod's containers.
const DEBOUNCE: Duration = Duration::from_millis(100);
/// The times between reconciles that no event triggers. They are needed because certificates
/// expire, and an agent that stays unready becomes a failure.
const SETTLED_PERIOD: Duration = Duration::from_secs(3600);
const UNREADY_PERIOD: Duration = Duration::from_secs(5);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);

impl Context {
    /// Runs the reconcile loops and the gate. Dropping this future stops all their writes.
    pub(crate) async fn run_loops(&self) {
        info!(image = self.image.name, "reconciling");
        let [sets, deploys] = self.cache.new_queues();
        tokio::join!(
            self.reconcile_queue(Kind::AgentSet, sets),
            self.reconcile_queue(Kind::AgentDeploy, deploys),
            self.run_gate(),
            self.prune()
        );
    }

    async fn reconcile_queue(
        &self,
        kind: Kind,
        queue: UnboundedReceiver<ObjectRef<DynamicObject>>,
    ) {
        let reconcile =
            |object, _| self.reconcile(kind, object).map(Ok::<_, Infallible>).boxed_local();
        let workers = self.config.controller.of(&kind.resource().kind);
        let config = controller::Config::default().concurrency(workers).debounce(DEBOUNCE);
        let (store, queue) = (self.cache.store(kind).clone(), queue.map(Ok::<_, Infallible>));
        applier(reconcile, |_, never, _| match *never {}, Arc::new(()), store, queue, config)
            .for_each(|_| ready(()))
            .await;
    }

    async fn reconcile(&self, kind: Kind, object: CachedObject) -> Action {
        let label = [format!("{kind:?}")];
        self.metrics.reconciles.with_label_values(&label).inc();
        let _timer = self.metrics.durations.with_label_values(&label).start_timer();
        let (owner, name) = (Owner::new(self, kind, &object), object.name_any());
        let reconciled = async {
            if kind == Kind::AgentSet {
                set::reconcile(&owner).await
            } else {
                deploy::reconcile(&owner).await
            }
        };
        let outcome = timeout(RECONCILE_TIMEOUT, reconciled).await.unwrap_or(Err(Error::TimedOut));

        let (mut failing_since, uid) =
            (self.failing_since.borrow_mut(), object.uid().unwrap_or_default());
        let since = failing_since.remove(&uid).unwrap_or_else(Instant::now);
        Action::requeue(match outcome {
            Ok(Outcome::Settled) => SETTLED_PERIOD,
            Ok(Outcome::Unready) => UNREADY_PERIOD,
            Err(error) => {
                self.metrics.errors.with_label_values(&label).inc();
                failing_since.insert(uid, since);
                match error {
                    Error::Transient(..) => {
                        warn!(namespace = owner.namespace, ?kind, name, "{error}; trying again")
                    }
                    // The status and an event already report these.
                    _ => debug!(namespace = owner.namespace, ?kind, name, "{error}"),
                }
                // Exponential backoff: waiting as long as it has been failing doubles each wait.
                since.elapsed().clamp(Duration::from_secs(1), MAX_RETRY_DELAY)
            }
        })
    }

    /// Periodically drops the state of owners that have been deleted, and the checks of credentials.
    async fn prune(&self) {
        loop {
            sleep(MAX_RETRY_DELAY).await;
            let owners = [Kind::AgentSet, Kind::AgentDeploy]
                .map(|kind| self.cache.store(kind).state())
                .concat();
            let uids: HashSet<_> = owners.iter().filter_map(|owner| owner.uid()).collect();
            self.applied.borrow_mut().retain(|uid, _| uids.contains(uid));
            self.failing_since.borrow_mut().retain(|uid, _| uids.contains(uid));
            self.credential_checks.forget();
        }
    }
}
