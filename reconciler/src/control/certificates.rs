//! Keeps the Secrets that hold certificates.

use std::time::SystemTime;

use kynomesh_proto::trust::{self, Credential};
use serde_json::Value;
use tracing::info;

use super::{
    Error,
    apply::{Owner, identify},
    cache::Seen,
};
use crate::render::{
    credentials::{self, Wanted},
    meta::Scope,
};

impl Owner<'_> {
    pub(super) async fn keep_authority(&self, scope: &Scope) -> Result<Credential, Error> {
        let shell = credentials::authority_shell(scope);
        let authority = self
            .find_or_make(&shell, trust::is_authority, || trust::new_authority(SystemTime::now()))
            .await?;
        self.apply(credentials::filled(&shell, &authority, &authority)).await?;
        self.apply(credentials::published(scope, Some(&authority))).await?;
        Ok(authority)
    }

    pub(super) async fn keep_certificate(
        &self,
        wanted: &Wanted,
        authority: &Credential,
    ) -> Result<Credential, Error> {
        let now = SystemTime::now();
        let is_good = |own: &Credential| wanted.is_met_by(own, authority, now);
        let own =
            self.find_or_make(&wanted.shell, is_good, || wanted.issue(authority, now)).await?;
        self.apply(credentials::filled(&wanted.shell, &own, authority)).await?;
        Ok(own)
    }

    /// A cache that lags must not be the reason for a new key, so the API server is asked first.
    async fn find_or_make(
        &self,
        shell: &Value,
        is_good: impl Fn(&Credential) -> bool,
        make: impl FnOnce() -> Result<Credential, rcgen::Error>,
    ) -> Result<Credential, Error> {
        let (kind, name) = identify(shell);
        let good =
            |secret: Option<Seen>| credentials::stored(&secret?.data["kept"]).filter(&is_good);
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
