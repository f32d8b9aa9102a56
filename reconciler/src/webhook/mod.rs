//! The validating webhook. Every replica serves it, whether or not it leads.

mod certificate;
mod review;

use std::{io, net::TcpListener, path::Path, sync::Arc, time::Duration};

use axum::{Json, Router, extract::DefaultBodyLimit, routing::post};
use axum_server::tls_rustls::RustlsConfig;
use kube::Client;
use kynomesh_api::Configuration;
use kynomesh_trust::{CERT_FILE, Credential, KEY_FILE};
use rustls::{
    ServerConfig,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tower::BoxError;
use tracing::{info, warn};

use self::certificate::CertificateManager;

/// A review holds the old and the new object, and the API server allows each up to 3 MiB.
const MAX_REVIEW_BYTES: usize = 7 << 20;
/// The time between reads of `certDir`, and between retries after a failure.
const POLL_PERIOD: Duration = Duration::from_secs(2);
/// The time between checks of the controller's own certificate when no event triggers one.
const RECHECK_PERIOD: Duration = Duration::from_secs(3600);
const UPDATE_TIMEOUT: Duration = Duration::from_secs(60);

/// A handle to the webhook's server. It holds the certificate that the server presents.
#[derive(Debug)]
pub(crate) struct Webhook(watch::Sender<Option<Arc<CertifiedKey>>>);

impl Webhook {
    /// Starts the server. TLS handshakes fail until it has a certificate.
    pub(crate) fn serve(listener: TcpListener) -> io::Result<Arc<Self>> {
        let webhook = Arc::new(Self(watch::Sender::new(None)));
        let tls = ServerConfig::builder_with_provider(default_provider().into());
        let tls = tls.with_safe_default_protocol_versions().map_err(io::Error::other)?;
        let tls = tls.with_no_client_auth().with_cert_resolver(webhook.clone());
        let routes = Router::new()
            .route("/validate", post(async |Json(request)| Json(review::answer(request))))
            .layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES));
        let server = axum_server::from_tcp_rustls(listener, RustlsConfig::from_config(tls.into()))?;
        tokio::spawn(server.serve(routes.into_make_service()));
        Ok(webhook)
    }

    pub(crate) async fn wait_for_certificate(&self) {
        let _ = self.0.subscribe().wait_for(Option::is_some).await;
    }

    /// Keeps the certificate up to date, for as long as the controller runs. After a failure, the
    /// old certificate stays in use.
    pub(crate) async fn maintain_certificate(&self, client: &Client, config: &Configuration) {
        let mut manager =
            config.internal_cert_management.enable.then(|| CertificateManager::new(client, config));
        let mut last_failure = None;
        loop {
            let found = match &manager {
                Some(manager) => timeout(UPDATE_TIMEOUT, manager.ensure())
                    .await
                    .unwrap_or_else(|elapsed| Err(elapsed.into())),
                None => read(&config.webhook.cert_dir),
            };
            let failure =
                found.and_then(|own| self.set_certificate(&own)).err().map(|it| it.to_string());
            if let Some(cause) = failure.as_ref().filter(|_| failure != last_failure) {
                warn!("cannot update the webhook's certificate: {cause}; trying again");
            }
            match (&mut manager, &failure) {
                (Some(manager), None) => drop(timeout(RECHECK_PERIOD, manager.changed()).await),
                _ => sleep(POLL_PERIOD).await,
            }
            last_failure = failure;
        }
    }

    fn set_certificate(&self, own: &Credential) -> Result<(), BoxError> {
        let chain =
            CertificateDer::pem_slice_iter(own.cert.as_bytes()).collect::<Result<_, _>>()?;
        let key = PrivateKeyDer::from_pem_slice(own.key.as_bytes())?;
        let new = Arc::new(CertifiedKey::from_der(chain, key, &default_provider())?);
        if self.0.send_replace(Some(new.clone())).is_none_or(|old| old.cert != new.cert) {
            info!("the webhook has a new certificate");
        }
        Ok(())
    }
}

impl ResolvesServerCert for Webhook {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.borrow().clone()
    }
}

fn read(directory: &Path) -> Result<Credential, BoxError> {
    let text = |file| {
        let path = directory.join(file);
        std::fs::read_to_string(&path).map_err(|cause| format!("{}: {cause}", path.display()))
    };
    Ok(Credential { cert: text(CERT_FILE)?, key: text(KEY_FILE)? })
}
