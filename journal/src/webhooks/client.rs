//! Makes one attempt to deliver an ending.

use std::{
    error::Error,
    net::IpAddr,
    sync::{Arc, OnceLock},
    time::Duration,
};

use ipnet::IpNet;
use kynomesh_a2a::Version;
use reqwest::{
    Client,
    dns::{Addrs, Name, Resolve, Resolving},
    header::{AUTHORIZATION, CONTENT_TYPE},
    redirect::Policy,
};
use tower::BoxError;
use tracing::warn;
use url::{Host, Url};

use super::address::is_allowed;
use crate::{
    error::with_causes,
    operations::deliveries::{Delivery, Verdict},
};

const TIMEOUT: Duration = Duration::from_secs(10);
const TOKEN_HEADER: &str = "x-a2a-notification-token";

pub(crate) struct WebhookClient {
    ranges: Arc<[IpNet]>,
    /// Made at the first use, since the system's authorities take memory.
    client: OnceLock<Client>,
}

/// Why an attempt failed for good. No text holds the URL, which may be a credential.
#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("its address is not public; add it to webhookRanges or --webhook-range")]
    Address,
    #[error("its URL is not an http or https one, or its token cannot be sent in a header")]
    Malformed,
    #[error("the task's record cannot be decoded")]
    Record,
}

/// Resolves a name to those of its addresses that are allowed. Only these are then dialled.
struct Resolver(Arc<[IpNet]>);

impl WebhookClient {
    pub(crate) fn new(ranges: &[IpNet]) -> Self {
        Self { ranges: ranges.into(), client: OnceLock::new() }
    }

    pub(crate) async fn deliver(&self, delivery: &Delivery) -> Verdict {
        let Err(error) = self.post(delivery).await else { return Verdict::Done };
        let error: &(dyn Error + 'static) = &*error;
        let agent = &delivery.attempt.agent;
        warn!(agent, error = with_causes(error), "a webhook has not taken a task's ending");
        let mut causes = std::iter::successors(Some(error), |error| (*error).source());
        if causes.any(|cause| cause.is::<Refusal>()) { Verdict::Hopeless } else { Verdict::Failed }
    }

    async fn post(&self, Delivery { webhook, task, .. }: &Delivery) -> Result<(), BoxError> {
        let url = self.check(&webhook.url)?;
        let version = if webhook.is_0_3 { Version::V0_3 } else { Version::V1_0 };
        let notification = task.with_record(|record| record.notification(version));
        let (body, media_type) = notification.map_err(|_| Refusal::Record)?;
        let mut request = self.client()?.post(url).header(CONTENT_TYPE, media_type).body(body);
        for (name, value) in
            [(TOKEN_HEADER, &webhook.token), (AUTHORIZATION.as_str(), &webhook.authorization)]
        {
            if !value.is_empty() {
                request = request.header(name, value);
            }
        }
        match request.send().await {
            Ok(reply) if reply.status().is_success() => Ok(()),
            Ok(reply) => Err(format!("it answered {}", reply.status()).into()),
            Err(error) if error.is_builder() => Err(Refusal::Malformed.into()),
            Err(error) => Err(error.without_url().into()),
        }
    }

    /// An address in the URL never reaches the resolver, so it is checked here.
    fn check(&self, url: &str) -> Result<Url, Refusal> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or(Refusal::Malformed)?;
        let address: IpAddr = match url.host() {
            Some(Host::Ipv4(address)) => address.into(),
            Some(Host::Ipv6(address)) => address.into(),
            Some(Host::Domain(_)) | None => return Ok(url),
        };
        if is_allowed(address, &self.ranges) { Ok(url) } else { Err(Refusal::Address) }
    }

    fn client(&self) -> reqwest::Result<&Client> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let builder = || {
            Client::builder()
                .no_proxy()
                .redirect(Policy::none())
                .dns_resolver(Arc::new(Resolver(self.ranges.clone())))
                .pool_max_idle_per_host(0)
                .timeout(TIMEOUT)
        };
        // A system with no authorities can still reach plain HTTP.
        let client = builder().build().or_else(|_| builder().tls_certs_only([]).build())?;
        Ok(self.client.get_or_init(|| client))
    }
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let ranges = self.0.clone();
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let allowed: Vec<_> = found.filter(|it| is_allowed(it.ip(), &ranges)).collect();
            if allowed.is_empty() {
                return Err(Refusal::Address.into());
            }
            Ok(Box::new(allowed.into_iter()) as Addrs)
        })
    }
}
