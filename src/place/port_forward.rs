//! Reaches one of a set's pods through the API server, with mutual TLS inside the tunnel.

use std::{io, sync::Arc};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt, api::ListParams};
use rustls::ClientConfig;
use tokio::io::DuplexStream;
use tonic::transport::Channel;

use super::cluster::plain;

/// A port of the pods of one Deployment.
#[derive(Clone)]
pub(super) struct Workload {
    pub(super) name: String,
    pub(super) port: u16,
    /// The name that its certificate has to have.
    pub(super) server_name: &'static str,
}

/// Each new connection looks for a pod anew, so the channel outlasts a restart.
pub(super) fn channel(pods: Api<Pod>, workload: Workload, tls: Arc<ClientConfig>) -> Channel {
    kynomesh_trust::grpc_channel(move || {
        let (pods, workload, tls) = (pods.clone(), workload.clone(), tls.clone());
        async move {
            let tunnel =
                open(&pods, &workload).await.map_err(|it| io::Error::other(format!("{it:#}")))?;
            kynomesh_trust::handshake(tls, workload.server_name, tunnel).await
        }
    })
}

async fn open(pods: &Api<Pod>, Workload { name, port, .. }: &Workload) -> Result<DuplexStream> {
    let own = ListParams::default().labels(&format!("app.kubernetes.io/name={name}"));
    let running = pods.list(&own.fields("status.phase=Running")).await.map_err(plain)?;
    let pod = running.iter().min_by_key(|it| it.metadata.deletion_timestamp.is_some());
    let pod = pod.with_context(|| format!("no pod of {name} runs"))?.name_any();
    let tunnel = pods.portforward(&pod, &[*port]).await.map_err(plain);
    let mut tunnel = tunnel.with_context(|| {
        format!("cannot forward to {pod}, which takes the right to pods/portforward")
    })?;
    tunnel.take_stream(*port).context("the API server has opened another port")
}
