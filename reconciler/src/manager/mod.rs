//! The controller's process: it opens the ports, connects to the cluster, and reconciles while it
//! is the leader.

mod admin;
mod election;
mod error;
mod listen;
mod rate_limit;

use std::{future::pending, io, time::Duration};

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, ResourceExt};
use kynomesh_api::Configuration;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{sleep, timeout},
};
use tracing::info;

pub use self::error::StartError;
use self::{election::Election, listen::listen};
use crate::{control::Context, metrics::Metrics, render::Image, webhook::Webhook};

/// How long a stopping pod keeps serving the webhook, until the API server stops sending to it.
const SHUTDOWN_DELAY: Duration = Duration::from_secs(3);

/// OpenShift annotates each pod with the constraint that has admitted it.
const OPENSHIFT_CONSTRAINT: &str = "openshift.io/scc";

/// A controller's settings.
#[derive(Debug)]
pub struct Config {
    /// Its configuration file, with defaults filled in.
    pub file: Configuration,
    /// The image for brokers and daemons. When absent, that of `own_pod`.
    pub image: Option<String>,
    /// The name of the pod in which it runs, if it runs in one.
    pub own_pod: Option<String>,
    /// The only namespace that it manages. When absent, it manages all.
    pub managed_namespace: Option<String>,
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
    let client = rate_limit::limited(direct.clone(), file.client_connection);
    let image = match image {
        Some(name) => Image::named(name),
        None => own_image(&client, own_pod.as_deref().unwrap_or_default()).await?,
    };
    let metrics = Metrics::new().map_err(io::Error::other)?;
    admin::serve(&file, &metrics)?;
    let webhook = Webhook::serve(listen("webhook.port", (&file.webhook.host, file.webhook.port))?)?;
    // The election bypasses the rate limit, so that a busy leader cannot lose its Lease to it.
    let election = Election::new(direct, &file.leader_election, own_pod.as_deref());
    let (context, writers) = Context::new(client.clone(), file.clone(), image, metrics.clone());

    let lead = async {
        loop {
            let acquired_at = election.acquire().await;
            let _leading = metrics.lead();
            tokio::select! {
                biased;
                () = election.renew_until_lost(acquired_at) => {}
                () = context.run_loops() => {}
            }
        }
    };
    let become_ready = async {
        webhook.wait_for_certificate().await;
        metrics.ready.set(1);
        info!(namespace = managed_namespace, "ready");
    };
    let work = async {
        let sync_timeout = file.controller.cache_sync_timeout.0;
        let filled = timeout(sync_timeout.0, context.cache.synced()).await;
        filled.map_err(|_| StartError::Unsynced(sync_timeout, context.cache.sync_error()))?;
        tokio::join!(become_ready, lead);
        pending().await
    };
    tokio::select! {
        biased;
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        failure = work => return failure,
        () = context.watch(writers, managed_namespace.as_deref()) => {}
        () = webhook.maintain_certificate(&client, &file) => {}
    }
    metrics.ready.set(0);
    tokio::join!(election.release(), sleep(own_pod.map_or(Duration::ZERO, |_| SHUTDOWN_DELAY)));
    Ok(())
}

async fn connect() -> Result<Client, StartError> {
    let mut config =
        kube::Config::infer().await.map_err(|it| StartError::Cluster(it.to_string()))?;
    // The library's own retries would bypass the rate limit.
    config.default_retry = false;
    Client::try_from(config).map_err(|it| StartError::Cluster(it.to_string()))
}

/// The image of the controller's own pod. Brokers and daemons use it too, so that an upgrade
/// changes the image in one place.
async fn own_image(client: &Client, pod: &str) -> Result<Image, StartError> {
    let pod = Api::<Pod>::default_namespaced(client.clone()).get(pod).await;
    let pod =
        pod.map_err(|error| StartError::Image(format!("its own pod cannot be read ({error})")))?;
    let is_openshift = pod.annotations().contains_key(OPENSHIFT_CONSTRAINT);
    let mut containers = pod.spec.into_iter().flat_map(|spec| spec.containers);
    let own = containers.find(|container| container.name == "controller");
    let image = own.and_then(|own| {
        let image = Image::named(own.image?);
        let volume_group = image.volume_group.filter(|_| !is_openshift);
        Some(Image { pull_policy: own.image_pull_policy, volume_group, ..image })
    });
    image.ok_or(StartError::Image("its pod has no container named controller".to_owned()))
}
