//! The controller as a process: its ports, its client, and when it may act.

mod election;
pub(crate) mod metrics;
mod pace;
mod pages;

use std::{
    future::pending,
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
    time::Duration,
};

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client};
use kynomesh_api::{Configuration, configuration::Span};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{sleep, timeout},
};
use tracing::info;

use self::{election::Election, metrics::Metrics};
use crate::{Image, control::Context, webhook::Webhook};

/// How long a stopping pod's webhook goes on, while the API server learns of that.
const PROPAGATION: Duration = Duration::from_secs(3);

/// Everything that a controller is told at its start.
#[derive(Debug)]
pub struct Config {
    /// Its configuration file, completed.
    pub file: Configuration,
    /// The image for brokers and daemons. When absent, that of `own_pod`.
    pub image: Option<String>,
    /// The name of the pod in which it runs, if it runs in one.
    pub own_pod: Option<String>,
    /// The one namespace that it looks after. When absent, all.
    pub managed_namespace: Option<String>,
}

/// Why a controller did not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// There is no cluster to talk to.
    #[error("cannot find a cluster; set KUBECONFIG, or run in a pod: {0}")]
    Cluster(String),
    /// It does not know which image to run.
    #[error("cannot tell which image brokers should run, since {0}; give --image")]
    Image(String),
    /// A port could not be bound.
    #[error("{0}: cannot listen on port {1}: {2}; choose another in the configuration file")]
    Listen(&'static str, u16, io::Error),
    /// It could not read the cluster.
    #[error(
        "the caches did not sync within {0} (controller.cacheSyncTimeout); check the API server, the CRDs and the controller's role: {1}"
    )]
    Unsynced(Span, String),
    /// The system refused a signal handler.
    #[error("cannot start: {0}")]
    System(#[from] io::Error),
}

/// Runs a controller until SIGTERM or SIGINT.
pub async fn run(config: Config) -> Result<(), StartError> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let Config { file, image, own_pod, managed_namespace } = config;
    if image.is_none() && own_pod.is_none() {
        return Err(StartError::Image("this is no pod".to_owned()));
    }
    let direct = connect().await?;
    let client = pace::limited(direct.clone(), file.client_connection);
    let image = match image {
        Some(name) => Image { name, pull_policy: None },
        None => own_image(&client, own_pod.as_deref().unwrap_or_default()).await?,
    };
    let metrics = Metrics::new().map_err(io::Error::other)?;
    pages::serve(&file, &metrics)?;
    let webhook = Webhook::serve(listen("webhook.port", (&file.webhook.host, file.webhook.port))?)?;
    // A busy leader must not lose its Lease to its own rate limit.
    let election = Election::new(direct, &file.leader_election, own_pod.as_deref());
    let (context, writers) = Context::new(client.clone(), file.clone(), image, metrics.clone());

    let lead = async {
        loop {
            let won = election.win().await;
            let _leading = metrics.lead();
            tokio::select! {
                biased;
                () = election.hold(won) => {}
                () = context.act() => {}
            }
        }
    };
    let become_ready = async {
        webhook.has_certificate().await;
        metrics.ready.set(1);
        info!(namespace = managed_namespace, "ready");
    };
    let work = async {
        let patience = file.controller.cache_sync_timeout.0;
        let filled = timeout(patience.0, context.cache.filled()).await;
        filled.map_err(|_| StartError::Unsynced(patience, context.cache.unread()))?;
        tokio::join!(become_ready, lead);
        pending().await
    };
    tokio::select! {
        biased;
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        failure = work => return failure,
        () = context.watch(writers, managed_namespace.as_deref()) => {}
        () = webhook.keep_certificate(&client, &file) => {}
    }
    metrics.ready.set(0);
    tokio::join!(election.resign(), sleep(own_pod.map_or(Duration::ZERO, |_| PROPAGATION)));
    Ok(())
}

async fn connect() -> Result<Client, StartError> {
    let mut config =
        kube::Config::infer().await.map_err(|it| StartError::Cluster(it.to_string()))?;
    // The library's own retries would pass the rate limit by.
    config.default_retry = false;
    Client::try_from(config).map_err(|it| StartError::Cluster(it.to_string()))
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

/// An empty host is every interface, of both families where there is IPv6.
fn listen(field: &'static str, (host, port): (&str, u16)) -> Result<TcpListener, StartError> {
    let any: [SocketAddr; 2] =
        [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
    let bound =
        if host.is_empty() { TcpListener::bind(&any[..]) } else { TcpListener::bind((host, port)) };
    let listener = bound.map_err(|cause| StartError::Listen(field, port, cause))?;
    listener.set_nonblocking(true)?;
    info!(field, address = %listener.local_addr()?, "listening");
    Ok(listener)
}
