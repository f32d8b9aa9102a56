//! The journal's volume claim and its key. Each is made once, and never replaced. One that the user
//! has made or restored is used as it is.

use k8s_openapi::{api::core::v1::PersistentVolumeClaimStatus, jiff::Timestamp};
use kube::api::PostParams;
use kynomesh_api::{Journal, parse_size};
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::info;

use super::{
    apply::{Owner, to_cached},
    cached_object::{CachedObject, status_of},
    context::FIELD_MANAGER,
    outcome::Error,
};
use crate::{
    render::{JournalRenderer, credentials::Files, meta::Kind},
    status::ObservedClaim,
    storage::{self, Storage},
};

const CLAIM: Kind = Kind::PersistentVolumeClaim;
const KEY_BYTES: usize = 32;

impl Owner<'_> {
    /// Where the records are to be, and the claim if they are to be on one that exists.
    pub(super) async fn choose_storage(
        &self,
        journal: &JournalRenderer<'_>,
        recorded: Option<Storage>,
    ) -> Result<(Storage, Option<CachedObject>), Error> {
        let chosen = Storage::chosen(&journal.spec, recorded);
        if let Some(storage @ (Storage::EmptyDir | Storage::Postgres)) = chosen {
            return Ok((storage, None));
        }
        let claim = self.find(CLAIM, &journal.name).await?;
        if chosen.is_some() || claim.is_some() {
            return Ok((Storage::Claim, claim));
        }
        // The API server writes the default class into a new claim, also in a dry run.
        let trial = self.create(CLAIM, journal.claim(), true).await?;
        let has_default = trial.data["kept"]["storageClassName"].is_string();
        Ok((if has_default { Storage::Claim } else { Storage::EmptyDir }, None))
    }

    /// Makes the claim unless one was `found`, and grows it if `maxSize` needs that.
    pub(super) async fn ensure_claim(
        &self,
        journal: &JournalRenderer<'_>,
        found: Option<CachedObject>,
        now: Timestamp,
    ) -> Result<ObservedClaim, Error> {
        let object = match found {
            Some(object) => object,
            None => self.create(CLAIM, self.with_owner(journal.claim()), false).await?,
        };
        let (mut claim, max_bytes) = (observe(&object, now), journal.spec.max_bytes());
        let is_enough = claim.bytes.max(claim.requested_bytes) >= storage::claim_bytes(max_bytes);
        // Kubernetes lets only a bound claim grow.
        if is_enough || !claim.is_bound || claim.is_deleting {
            return Ok(claim);
        }
        let size = storage::claim_size(max_bytes);
        if !self.owns(&object) {
            claim.growth_problem = Some(format!("the set does not own it, so grow it to {size}"));
            return Ok(claim);
        }
        let patch = json!({"spec": {"resources": {"requests": {"storage": size}}}});
        match self.merge(CLAIM, &object, patch).await {
            Err(refusal @ Error::Refused(..)) => claim.growth_problem = Some(refusal.to_string()),
            other => other?,
        }
        Ok(claim)
    }

    /// A key that is missing beside a store is not made anew, since that could open nothing.
    pub(super) async fn ensure_key(
        &self,
        journal: &JournalRenderer<'_>,
        storage: Storage,
        has_store: bool,
    ) -> Result<(), Error> {
        let name = journal.key_name();
        // A database outlives the set, so its key has to.
        let outlives_set = storage == Storage::Postgres;
        match self.find(Kind::Secret, &name).await? {
            Some(secret) if !has_key(&secret) => Err(Error::KeyTooShort(name)),
            Some(secret) if outlives_set && self.owns(&secret) => {
                self.merge(Kind::Secret, &secret, json!({"metadata": {"ownerReferences": null}}))
                    .await
            }
            Some(_) => Ok(()),
            None if journal.spec.key_secret_name.is_some() => Err(Error::KeyMissing(
                name,
                "make it, or correct spec.journal.keySecretName".into(),
            )),
            None if has_store => {
                let store = match storage {
                    Storage::Claim => "delete the claim",
                    Storage::EmptyDir => "delete the Deployment",
                    Storage::Postgres => "erase the set's rows and delete the Deployment",
                };
                let remedy = format!(
                    "restore it, since no other key opens the records; or, to begin anew without \
                     them, {store} {}",
                    journal.name
                );
                Err(Error::KeyMissing(name, remedy))
            }
            None => {
                info!(namespace = self.namespace, secret = name, "making the journal's key");
                let secret = journal.key_secret(Some(&new_key()?));
                let secret = if outlives_set { secret } else { self.with_owner(secret) };
                self.create(Kind::Secret, secret, false).await.map(drop)
            }
        }
    }

    /// The object of this name, whoever owns it, unless it is about to go with an earlier set.
    async fn find(&self, kind: Kind, name: &str) -> Result<Option<CachedObject>, Error> {
        match self.context.cache.get(kind, &self.namespace, name) {
            Some(cached) if !self.is_predecessors(&cached) => Ok(Some(cached)),
            _ => self.fetch_any(kind, name).await,
        }
    }

    /// Unlike an apply, this fails if the object exists.
    async fn create(
        &self,
        kind: Kind,
        object: Value,
        dry_run: bool,
    ) -> Result<CachedObject, Error> {
        let name = object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        let params = PostParams { dry_run, field_manager: Some(FIELD_MANAGER.to_owned()) };
        let created = async {
            let object = serde_json::from_value(object).map_err(kube::Error::SerdeError)?;
            self.context.api(kind, &self.namespace).create(&params, &object).await
        };
        Ok(to_cached(kind, created.await.map_err(Error::of(kind, &name))?))
    }
}

fn observe(claim: &CachedObject, now: Timestamp) -> ObservedClaim {
    let (spec, status) = (&claim.data["kept"], status_of::<PersistentVolumeClaimStatus>(claim));
    let requested = spec["resources"]["requests"]["storage"].as_str();
    let requested_bytes = requested.and_then(|size| parse_size(size).ok()).unwrap_or_default();
    let capacity = status.capacity.and_then(|all| parse_size(&all.get("storage")?.0).ok());
    let created = claim.metadata.creation_timestamp.as_ref().map_or(now, |time| time.0);
    ObservedClaim {
        name: claim.metadata.name.clone().unwrap_or_default(),
        class: spec["storageClassName"].as_str().map(str::to_owned),
        is_bound: status.phase.as_deref() == Some("Bound"),
        is_deleting: claim.metadata.deletion_timestamp.is_some(),
        age_seconds: now.as_second() - created.as_second(),
        requested_bytes,
        bytes: capacity.unwrap_or(requested_bytes),
        growth_problem: None,
    }
}

fn has_key(secret: &CachedObject) -> bool {
    let files = Files::deserialize(&secret.data["kept"]).unwrap_or_default();
    files.get(Journal::KEY_ENTRY).is_some_and(|key| key.0.len() >= KEY_BYTES)
}

/// In hex, so that it survives being copied as text.
fn new_key() -> Result<String, Error> {
    let mut key = [0; KEY_BYTES];
    aws_lc_rs::rand::fill(&mut key).map_err(|_| Error::NoRandomness)?;
    Ok(hex::encode(key))
}
