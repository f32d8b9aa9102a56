//! The certificate that the controller makes for its webhook.
//!
//! Every replica maintains it, since none is ready without it. Each write names the resource
//! version that was read, so when two replicas race, one wins and the other reads the winner's
//! certificate.

use std::time::SystemTime;

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use k8s_openapi::{
    ByteString,
    api::{admissionregistration::v1::ValidatingWebhookConfiguration, core::v1::Secret},
};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams, PostParams},
    runtime::{WatchStreamExt, watcher},
};
use kynomesh_api::Configuration;
use kynomesh_trust::{self as trust, CA_FILE, CERT_FILE, Credential, KEY_FILE, Purpose};
use serde_json::json;
use tower::BoxError;

use crate::render::credentials::{FORMAT, Files, RENEWAL_MARGIN, SHORT_LIFETIME, pack, unpack};

/// The ValidatingWebhookConfiguration in `deploy/`, whose CA bundle is kept up to date.
const REGISTRATION: &str = "kynomesh-validating-webhook-configuration";
const CA_KEY_FILE: &str = "ca.key";

pub(super) struct CertificateManager<'a> {
    config: &'a Configuration,
    secrets: Api<Secret>,
    registrations: Api<ValidatingWebhookConfiguration>,
    changes: BoxStream<'static, ()>,
}

impl<'a> CertificateManager<'a> {
    pub(super) fn new(client: &Client, config: &'a Configuration) -> Self {
        let (secrets, registrations) =
            (Api::namespaced(client.clone(), config.namespace()), Api::all(client.clone()));
        let only = |name: &str| watcher::Config::default().fields(&format!("metadata.name={name}"));
        let secret = only(&config.internal_cert_management.webhook_secret_name);
        let changes = stream::select(
            watcher(secrets.clone(), secret).default_backoff().map(drop),
            watcher(registrations.clone(), only(REGISTRATION)).default_backoff().map(drop),
        );
        Self { config, secrets, registrations, changes: changes.boxed() }
    }

    pub(super) async fn changed(&mut self) {
        self.changes.next().await;
    }

    /// Creates or renews the certificate. Returns it once it is stored and the API server trusts
    /// it.
    pub(super) async fn ensure(&self) -> Result<Credential, BoxError> {
        // There are two writes, and each may conflict with another replica's, so retry twice.
        for _ in 0..2 {
            match self.try_ensure().await {
                Err(error) if matches!(error.downcast_ref(), Some(kube::Error::Api(it)) if it.code == 409) =>
                    {}
                outcome => return outcome,
            }
        }
        self.try_ensure().await
    }

    async fn try_ensure(&self) -> Result<Credential, BoxError> {
        let names = &self.config.internal_cert_management;
        let (name, namespace) = (&names.webhook_secret_name, self.config.namespace());
        let found = self.secrets.get_opt(name).await?;
        let mut secret = found.clone().unwrap_or_default();
        let old = secret.data.take().unwrap_or_default();
        if !old.is_empty() && secret.annotations().get(FORMAT.0).is_none_or(|it| it != FORMAT.1) {
            return Err(format!("the Secret {name} is not ours; delete it, or name another").into());
        }
        let host = format!("{}.{namespace}.svc", names.webhook_service_name);
        let (authority, own) = renewed(&old, &host, SystemTime::now())?;
        let new = files(&authority, &own);
        if new != old {
            secret.metadata.name = Some(name.clone());
            secret.annotations_mut().insert(FORMAT.0.to_owned(), FORMAT.1.to_owned());
            secret.data = Some(new);
            match found {
                Some(_) => {
                    self.secrets.patch(name, &PatchParams::default(), &Patch::Merge(secret)).await?
                }
                None => self.secrets.create(&PostParams::default(), &secret).await?,
            };
        }
        self.publish_ca_bundle(&authority).await?;
        Ok(own)
    }

    /// Sets the CA bundle of our webhooks. Those that name another Service belong to another
    /// installation, and are left alone.
    async fn publish_ca_bundle(&self, authority: &Credential) -> kube::Result<()> {
        let Some(registration) = self.registrations.get_opt(REGISTRATION).await? else {
            return Ok(());
        };
        let ours =
            (self.config.namespace(), &self.config.internal_cert_management.webhook_service_name);
        let bundle = Some(ByteString(authority.cert.clone().into()));
        let stale = registration.webhooks.iter().flatten().filter(|webhook| {
            let service = webhook.client_config.service.as_ref();
            service.is_some_and(|it| (&*it.namespace, &it.name) == ours)
                && webhook.client_config.ca_bundle != bundle
        });
        let webhooks: Vec<_> = stale
            .map(|it| json!({"name": it.name, "clientConfig": {"caBundle": bundle}}))
            .collect();
        if !webhooks.is_empty() {
            let metadata = json!({"resourceVersion": registration.resource_version()});
            let patch = Patch::Strategic(json!({"metadata": metadata, "webhooks": webhooks}));
            self.registrations.patch(REGISTRATION, &PatchParams::default(), &patch).await?;
        }
        Ok(())
    }
}

/// The authority and the certificate, each replaced only if it is no longer good. A renewal keeps
/// the authority, so replicas need not switch at the same time.
fn renewed(
    files: &Files,
    host: &str,
    now: SystemTime,
) -> Result<(Credential, Credential), rcgen::Error> {
    let authority = unpack(files, CA_FILE, CA_KEY_FILE).filter(trust::is_authority);
    let authority = authority.map_or_else(|| trust::new_authority(now), Ok)?;
    let names = [host.to_owned()];
    let own = unpack(files, CERT_FILE, KEY_FILE)
        .filter(|it| trust::is_valid(it, &authority, &names, now + RENEWAL_MARGIN));
    let own = own.map_or_else(
        || trust::issue(&authority, Purpose::Serving, &names, now, SHORT_LIFETIME),
        Ok,
    )?;
    Ok((authority, own))
}

fn files(authority: &Credential, own: &Credential) -> Files {
    pack([
        (CA_FILE, &authority.cert),
        (CA_KEY_FILE, &authority.key),
        (CERT_FILE, &own.cert),
        (KEY_FILE, &own.key),
    ])
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn an_old_or_misnamed_certificate_is_renewed_under_the_same_authority() {
        let now = SystemTime::now();
        let (authority, own) = renewed(&Files::new(), "a.n.svc", now).unwrap();
        for (host, days, is_kept) in
            [("a.n.svc", 59, true), ("a.n.svc", 61, false), ("b.n.svc", 0, false)]
        {
            let then = now + Duration::from_secs(days * 24 * 3600);
            let after = renewed(&files(&authority, &own), host, then).unwrap();
            assert_eq!((after.0 == authority, after.1 == own), (true, is_kept));
            assert!(trust::is_valid(&after.1, &authority, &[host.into()], then + RENEWAL_MARGIN));
        }
    }
}
