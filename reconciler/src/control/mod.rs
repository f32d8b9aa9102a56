//! The controller: it watches, renders, applies and reports.

mod apply;
mod cache;
mod certificates;
mod deploy;
mod error;
mod pages;
mod report;
mod set;

use std::{
    cell::RefCell, collections::HashMap, convert::Infallible, io, net::SocketAddr, sync::Arc,
    time::Duration,
};

use futures::{
    FutureExt, StreamExt,
    channel::mpsc::{self, UnboundedReceiver},
    future::{join_all, ready},
};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    api::DynamicObject,
    runtime::{
        applier,
        controller::{self, Action},
        events::Recorder,
        reflector::ObjectRef,
    },
};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{Instant, sleep, timeout},
};
use tracing::{debug, info, warn};

use self::{
    apply::{Applied, Owner},
    cache::{Cache, Seen},
    error::Error,
    pages::Metrics,
};
use crate::{Image, render::meta::Kind};

/// The field manager, and the source of events.
const MANAGER: &str = "kynomesh-controller";
/// Reconciles at once, for each kind.
const WORKERS: u16 = 4;
/// Events come in bursts, such as one for each of a pod's containers.
const DEBOUNCE: Duration = Duration::from_millis(100);
const RECONCILE_TIME: Duration = Duration::from_secs(60);
/// Between looks that no event asks for. Certificates age, and so does an unready agent.
const SETTLED_PERIOD: Duration = Duration::from_secs(3600);
const UNREADY_PERIOD: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// Everything that a controller is told at its start.
#[derive(Debug)]
pub struct Config {
    /// The image for brokers and daemons. When absent, that of `own_pod`.
    pub image: Option<String>,
    /// The name of the pod in which it runs, if it runs in one.
    pub own_pod: Option<String>,
    /// Whether it looks after one namespace only.
    pub namespaced: bool,
    /// That namespace. When absent, its own.
    pub managed_namespace: Option<String>,
    /// The address for metrics and probes.
    pub metrics_listen: Option<SocketAddr>,
}

/// Why a controller did not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// There is no cluster to talk to.
    #[error("cannot find a cluster; set KUBECONFIG, or run in a pod: {0}")]
    Cluster(Box<kube::Error>),
    /// It does not know which image to run.
    #[error("cannot tell which image brokers should run, since {0}; give --image")]
    Image(String),
    /// A port could not be bound.
    #[error("cannot listen on {0}: {1}; choose another address with --metrics-listen")]
    Listen(SocketAddr, io::Error),
    /// The system refused a signal handler.
    #[error("cannot start: {0}")]
    System(#[from] io::Error),
}

struct Context {
    client: Client,
    image: Image,
    cache: Cache,
    events: Recorder,
    metrics: Metrics,
    /// These two are by the owner's UID.
    applied: RefCell<HashMap<String, Applied>>,
    failing_since: RefCell<HashMap<String, Instant>>,
}

/// How a reconcile that did all it could has left things.
enum Outcome {
    Settled,
    Unready,
}

/// Runs a controller until SIGTERM or SIGINT.
pub async fn run(config: Config) -> Result<(), StartError> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    if config.image.is_none() && config.own_pod.is_none() {
        return Err(StartError::Image("this is no pod".to_owned()));
    }
    let client = Client::try_default().await.map_err(|error| StartError::Cluster(error.into()))?;
    let image = match config.image {
        Some(name) => Image { name, pull_policy: None },
        None => own_image(&client, &config.own_pod.unwrap_or_default()).await?,
    };
    let namespace = config
        .namespaced
        .then(|| config.managed_namespace.unwrap_or(client.default_namespace().to_owned()));
    let metrics = Metrics::new().map_err(io::Error::other)?;
    if let Some(address) = config.metrics_listen {
        metrics.serve(address).await.map_err(|cause| StartError::Listen(address, cause))?;
    }
    let ((sets, set_queue), (deploys, deploy_queue)) = (mpsc::unbounded(), mpsc::unbounded());
    let (cache, writers) = Cache::new(sets, deploys);
    let events = Recorder::new(client.clone(), MANAGER.into());
    let (applied, failing_since) = Default::default();
    let context = &Context { client, image, cache, events, metrics, applied, failing_since };

    let watches = writers.map(|(kind, writer)| {
        let api = match &namespace {
            Some(namespace) => context.api(kind, namespace),
            None => Api::all_with(context.client.clone(), &kind.resource()),
        };
        context.cache.watch(api, kind, writer)
    });
    let work = async {
        context.cache.filled().await;
        context.metrics.ready.set(1);
        info!(image = context.image.name, namespace, "reconciling");
        tokio::join!(
            context.work(Kind::AgentSet, set_queue),
            context.work(Kind::AgentDeploy, deploy_queue),
            context.forget()
        );
    };
    tokio::select! {
        _ = join_all(watches) => {}
        () = work => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    Ok(())
}

/// So that an upgrade names the image in one place.
async fn own_image(client: &Client, pod: &str) -> Result<Image, StartError> {
    let pod = Api::<Pod>::default_namespaced(client.clone()).get(pod).await;
    let pod =
        pod.map_err(|error| StartError::Image(format!("its own pod cannot be read ({error})")))?;
    let mut containers = pod.spec.into_iter().flat_map(|spec| spec.containers);
    let own = containers.find(|container| container.name == "controller");
    let image =
        own.and_then(|own| Some(Image { name: own.image?, pull_policy: own.image_pull_policy }));
    image.ok_or(StartError::Image("its pod has no container named controller".to_owned()))
}

impl Context {
    fn api(&self, kind: Kind, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), namespace, &kind.resource())
    }

    async fn work(&self, kind: Kind, queue: UnboundedReceiver<ObjectRef<DynamicObject>>) {
        let reconcile =
            |object, _| self.reconcile(kind, object).map(Ok::<_, Infallible>).boxed_local();
        let config = controller::Config::default().concurrency(WORKERS).debounce(DEBOUNCE);
        let (store, queue) = (self.cache.store(kind).clone(), queue.map(Ok::<_, Infallible>));
        applier(reconcile, |_, never, _| match *never {}, Arc::new(()), store, queue, config)
            .for_each(|_| ready(()))
            .await;
    }

    async fn reconcile(&self, kind: Kind, object: Seen) -> Action {
        let label = [format!("{kind:?}")];
        let _timer = self.metrics.durations.with_label_values(&label).start_timer();
        let (owner, name) = (Owner::new(self, kind, &object), object.name_any());
        let reconciled = async {
            if kind == Kind::AgentSet {
                set::reconcile(&owner).await
            } else {
                deploy::reconcile(&owner).await
            }
        };
        let late = |late: tokio::time::error::Elapsed| {
            Err(Error::Transient(kind, name.clone(), late.to_string()))
        };
        let outcome = timeout(RECONCILE_TIME, reconciled).await.unwrap_or_else(late);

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
                    // The status and an event have told of these.
                    _ => debug!(namespace = owner.namespace, ?kind, name, "{error}"),
                }
                // Waiting as long as it has failed doubles the wait each time.
                since.elapsed().clamp(Duration::from_secs(1), LONGEST_RETRY)
            }
        })
    }

    /// Drops what is remembered of owners that have gone.
    async fn forget(&self) {
        loop {
            sleep(LONGEST_RETRY).await;
            let owners = [Kind::AgentSet, Kind::AgentDeploy]
                .map(|kind| self.cache.store(kind).state())
                .concat();
            let uids: std::collections::HashSet<_> =
                owners.iter().filter_map(|owner| owner.uid()).collect();
            self.applied.borrow_mut().retain(|uid, _| uids.contains(uid));
            self.failing_since.borrow_mut().retain(|uid, _| uids.contains(uid));
        }
    }
}
