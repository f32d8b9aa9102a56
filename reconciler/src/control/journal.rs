//! Keeps a set's journal running, or removes it.

use k8s_openapi::jiff::Timestamp;
use kube::{ResourceExt, runtime::events::EventType};
use kynomesh_trust::Credential;

use super::{
    apply::Owner,
    outcome::{Error, Outcome},
};
use crate::{
    render::{JournalRenderer, credentials, meta::Kind, recorded_storage},
    status::{Cause, ConditionState, ObservedJournal, unclaimed_state},
    storage::{self, Storage},
};

impl Owner<'_> {
    /// `held` says why the start-up gate holds the set, if it does. It then gets no volume either.
    pub(super) async fn ensure_journal(
        &self,
        journal: &JournalRenderer<'_>,
        authority: &Credential,
        held: Option<&Cause>,
    ) -> (ObservedJournal, Result<Outcome, Error>) {
        let mut observed = ObservedJournal::default();
        let outcome = if !journal.spec.is_enabled() {
            let claim =
                self.context.cache.get(Kind::PersistentVolumeClaim, &self.namespace, &journal.name);
            observed = ObservedJournal::off(claim.map(|_| &*journal.name));
            self.remove_journal(journal).await.map(|()| Outcome::Settled)
        } else if let Some(held) = held {
            let cause = Cause::new("NotAdmitted", &held.message);
            observed.ready = Some(ConditionState::Pending(cause));
            let deployment = self.cached(Kind::Deployment, &journal.name);
            self.scale_only(deployment.as_ref(), 0).await.map(|()| Outcome::Settled)
        } else {
            self.run_journal(journal, authority, &mut observed).await
        };
        if let Err(error) = &outcome {
            let state = error.condition_state();
            if matches!(error, Error::Refused(Kind::PersistentVolumeClaim, ..)) {
                observed.storage = Some(state.clone());
            }
            observed.ready.get_or_insert(state);
        }
        (observed, outcome)
    }

    /// The key comes before the store, so a store with no key is one whose key has been lost.
    async fn run_journal(
        &self,
        journal: &JournalRenderer<'_>,
        authority: &Credential,
        observed: &mut ObservedJournal,
    ) -> Result<Outcome, Error> {
        let now = Timestamp::now();
        self.ensure_certificate(&credentials::journal_identity(&journal.scope), authority).await?;
        self.ensure_certificate(&credentials::operator_identity(&journal.scope), authority).await?;
        self.apply(journal.service()).await?;

        let deployment = match self.cached(Kind::Deployment, &journal.name) {
            None => self.fetch(Kind::Deployment, &journal.name).await?,
            cached => cached,
        };
        let recorded = deployment.and_then(|it| recorded_storage(it.annotations()));
        let (storage, found) = self.choose_storage(journal, recorded).await?;
        let has_store = found.is_some() || storage != Storage::Claim && recorded == Some(storage);
        self.ensure_key(journal, storage, has_store).await?;
        let claim = match storage {
            Storage::Claim => Some(self.ensure_claim(journal, found, now).await?),
            Storage::EmptyDir | Storage::Postgres => None,
        };

        let (max_bytes, class) = (journal.spec.max_bytes(), &journal.spec.storage_class_name);
        let (state, room) = match &claim {
            Some(it) => {
                (it.state(max_bytes, class.as_ref()), storage::bytes_that_fit(max_bytes, it.bytes))
            }
            None => (unclaimed_state(storage), max_bytes),
        };
        observed.storage = Some(state.clone());
        let wanted = journal.deployment(storage, room, &self.context.image);
        self.apply(wanted.clone()).await?;
        // Until its claim is bound the pod is unschedulable, which says less than the claim's state.
        let is_unbound = claim.as_ref().is_some_and(|it| !it.is_bound);
        let problem = if is_unbound { Some(state) } else { self.workload_problem(&wanted, now) };
        observed.ready = Some(problem.unwrap_or(ConditionState::met("Ready")));
        Ok(if claim.is_some_and(|it| it.is_binding()) {
            Outcome::Unready
        } else {
            Outcome::Settled
        })
    }

    /// The claim and the key stay, so that turning the journal on again brings its records back.
    async fn remove_journal(&self, journal: &JournalRenderer<'_>) -> Result<(), Error> {
        self.delete_if_present(Kind::Service, &journal.name).await?;
        let Some(deployment) = self.cached(Kind::Deployment, &journal.name) else { return Ok(()) };
        self.delete(Kind::Deployment, &deployment).await?;
        let (severity, records) = match recorded_storage(deployment.annotations()) {
            Some(Storage::EmptyDir) => (EventType::Warning, "go with its pod".to_owned()),
            Some(Storage::Postgres) => (EventType::Normal, "stay in the database".to_owned()),
            _ => (EventType::Normal, format!("stay on the claim {}", journal.name)),
        };
        let message = format!("the journal is turned off, and its records {records}");
        self.publish_event(severity, Cause::new("JournalDisabled", message)).await
    }
}
