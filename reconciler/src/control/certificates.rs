//! Creates and renews the Secrets that hold certificates.

use std::time::SystemTime;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kynomesh_trust::{self as trust, Credential};
use tracing::info;

use super::{apply::Owner, cached_object::CachedObject, outcome::Error};
use crate::render::{
    credentials::{self, CertificateSpec},
    meta::{Kind, Scope},
};

impl Owner<'_> {
    pub(super) async fn ensure_authority(&self, scope: &Scope) -> Result<Credential, Error> {
        let empty_secret = credentials::empty_authority_secret(scope);
        let is_good = |it: &Credential| self.context.credential_checks.is_authority(it);
        let authority = self
            .find_or_make(&empty_secret, is_good, || trust::new_authority(SystemTime::now()))
            .await?;
        self.apply(credentials::with_credential(&empty_secret, &authority, &authority)).await?;
        self.apply(credentials::ca_config_map(scope, Some(&authority))).await?;
        Ok(authority)
    }

    pub(super) async fn ensure_certificate(
        &self,
        wanted: &CertificateSpec,
        authority: &Credential,
    ) -> Result<Credential, Error> {
        let now = SystemTime::now();
        let is_good =
            |own: &Credential| self.context.credential_checks.accepts(wanted, own, authority, now);
        let own = self
            .find_or_make(&wanted.empty_secret, is_good, || wanted.issue(authority, now))
            .await?;
        self.apply(credentials::with_credential(&wanted.empty_secret, &own, authority)).await?;
        Ok(own)
    }

    /// Returns the Secret's credential if it is good, or else a new one. The API server is asked
    /// before a new one is made, so that a stale cache never causes a new key.
    async fn find_or_make(
        &self,
        empty_secret: &Secret,
        is_good: impl Fn(&Credential) -> bool,
        make: impl FnOnce() -> Result<Credential, rcgen::Error>,
    ) -> Result<Credential, Error> {
        let (kind, name) = (Kind::Secret, empty_secret.name_any());
        let good = |secret: Option<CachedObject>| {
            credentials::read_credential(&secret?.data["kept"]).filter(&is_good)
        };
        if let Some(found) = good(self.cached(kind, &name)) {
            return Ok(found);
        }
        if let Some(found) = good(self.fetch(kind, &name).await?) {
            return Ok(found);
        }
        info!(namespace = self.namespace, secret = name, "making a certificate");
        Ok(make()?)
    }
}
