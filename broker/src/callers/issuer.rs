//! Fetches one issuer's public keys: at the start, now and then, and when a token names a new one.

use std::{error::Error, iter, path::Path, sync::Arc, time::Duration};

use http_body_util::{BodyExt, Limited};
use kynomesh_a2a::url::host_ip;
use kynomesh_os::file::{MAX_PEM_KIB, read_text};
use kynomesh_proto::security::{IssuerFiles, JwtIssuer};
use reqwest::{Certificate, Client, Url, redirect::Policy};
use serde_json::Value;
use tokio::{
    sync::{Notify, Semaphore, watch},
    time::{Instant, sleep, timeout},
};
use tower::BoxError;
use tracing::{info, warn};

use super::signing_keys::SigningKeys;
use crate::config::limits::JWKS_BYTES;

/// The least time between two fetches, however many tokens name unknown keys.
const MIN_PERIOD: Duration = Duration::from_secs(2);
/// The most, and so how long a withdrawn key may still be believed.
const MAX_PERIOD: Duration = Duration::from_secs(300);
const FETCH_TIME: Duration = Duration::from_secs(5);
/// Calls that may wait for a fetch at one time. More are judged by the keys that are known.
const WAITING_CALLS: usize = 1024;

pub(super) struct Issuer {
    pub(super) settings: JwtIssuer,
    files: IssuerFiles,
    latest: watch::Sender<LatestFetch>,
    fetch_is_wanted: Notify,
    waiting_calls: Semaphore,
}

#[derive(Clone)]
pub(super) struct LatestFetch {
    /// Keys that were fetched once stay in use while later fetches fail.
    pub(super) keys: Option<Arc<SigningKeys>>,
    pub(super) failure: Option<Arc<str>>,
    began: Instant,
}

impl Issuer {
    pub(super) fn new((settings, files): (JwtIssuer, IssuerFiles)) -> Self {
        let latest = LatestFetch { keys: None, failure: None, began: Instant::now() };
        Self {
            settings,
            files,
            latest: watch::Sender::new(latest),
            fetch_is_wanted: Notify::new(),
            waiting_calls: Semaphore::new(WAITING_CALLS),
        }
    }

    pub(super) fn latest(&self) -> watch::Ref<'_, LatestFetch> {
        self.latest.borrow()
    }

    /// Waits for a fetch that begins after now.
    pub(super) async fn refresh(&self) {
        let Ok(_waiting) = self.waiting_calls.try_acquire() else { return };
        let (now, mut latest) = (Instant::now(), self.latest.subscribe());
        self.fetch_is_wanted.notify_one();
        let _ = timeout(MIN_PERIOD + FETCH_TIME, latest.wait_for(|it| it.began >= now)).await;
    }

    /// Runs for the life of the broker.
    pub(super) async fn keep_fetching(self: Arc<Self>) {
        loop {
            let began = Instant::now();
            let fetched =
                timeout(FETCH_TIME, self.fetch()).await.unwrap_or_else(|it| Err(it.into()));
            let has_keys = fetched.is_ok() || self.latest().keys.is_some();
            self.latest.send_modify(|latest| self.record(latest, began, fetched));
            sleep(MIN_PERIOD).await;
            if has_keys {
                let _ = timeout(MAX_PERIOD - MIN_PERIOD, self.fetch_is_wanted.notified()).await;
            }
        }
    }

    fn record(
        &self,
        latest: &mut LatestFetch,
        began: Instant,
        fetched: Result<SigningKeys, BoxError>,
    ) {
        let (issuer, earlier_failure) = (&self.settings.issuer, latest.failure.take());
        latest.began = began;
        match fetched {
            Ok(keys) if latest.keys.as_deref() == Some(&keys) => {}
            Ok(keys) => {
                info!(issuer, "loaded the issuer's keys");
                latest.keys = Some(keys.into());
            }
            Err(error) => {
                let causes = iter::successors(Some(&*error as &dyn Error), |it| (*it).source());
                let cause = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
                if earlier_failure.is_none() {
                    warn!(
                        issuer,
                        cause, "cannot fetch the issuer's keys; those that are known stay in use"
                    );
                }
                latest.failure = Some(cause.into());
            }
        }
    }

    async fn fetch(&self) -> Result<SigningKeys, BoxError> {
        let url = match &self.settings.jwks_url {
            Some(url) => url.parse()?,
            None => self.discover_jwks_url().await?,
        };
        Ok(SigningKeys::read(&get_json(url, &self.files).await?)?)
    }

    /// OpenID Connect Discovery 1.0, section 4.
    async fn discover_jwks_url(&self) -> Result<Url, BoxError> {
        let issuer = &self.settings.issuer;
        let url: Url =
            format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/')).parse()?;
        let configuration = get_json(url.clone(), &self.files).await?;
        if configuration["issuer"] != **issuer {
            return Err(format!(
                "its OpenID configuration names the issuer {}",
                configuration["issuer"]
            )
            .into());
        }
        let keys: Url =
            configuration["jwks_uri"].as_str().ok_or("it names no jwks_uri")?.parse()?;
        if url.scheme() == "https" && keys.scheme() != "https" {
            return Err("its jwks_uri is not HTTPS".into());
        }
        Ok(keys)
    }
}

/// The client is made anew, since fetches are rare and its roots would cost memory for life.
async fn get_json(url: Url, files: &IssuerFiles) -> Result<Value, BoxError> {
    let host = url.host_str().unwrap_or_default();
    let mut client = Client::builder().redirect(Policy::none());
    if url.scheme() == "http" {
        client = client.tls_certs_only([]);
    } else if let Some(file) = &files.ca_file {
        client = client.tls_certs_only(Certificate::from_pem_bundle(read(file)?.as_bytes())?);
    }
    if host == "localhost" || host_ip(host).is_some_and(|ip| ip.is_loopback()) {
        client = client.no_proxy();
    }
    let mut request = client.build()?.get(url);
    if let Some(file) = &files.token_file {
        request = request.bearer_auth(read(file)?.trim());
    }
    let reply = request.send().await?;
    if !reply.status().is_success() {
        return Err(format!("{} answered {}", reply.url().path(), reply.status()).into());
    }
    let body = Limited::new(reqwest::Body::from(reply), JWKS_BYTES).collect().await?;
    Ok(serde_json::from_slice(&body.to_bytes())?)
}

fn read(file: &Path) -> Result<String, String> {
    read_text(file, MAX_PEM_KIB).map_err(|cause| format!("{}: {cause}", file.display()))
}
