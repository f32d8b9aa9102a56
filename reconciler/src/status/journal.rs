//! The conditions of a set that say how its journal stands. They change no phase, since the agents
//! serve without it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::{Cause, ConditionState, ConditionStates};
use crate::storage::{self, Storage};

const READY: &str = "JournalReady";
const STORAGE: &str = "JournalStorage";
/// How long a claim may be unbound before that needs attention.
const BINDING_SECONDS: i64 = 60;

/// A state that is `None` could not be found out, and its condition stays as it is.
#[derive(Debug, Default)]
pub(crate) struct ObservedJournal {
    pub(crate) is_off: bool,
    pub(crate) ready: Option<ConditionState>,
    pub(crate) storage: Option<ConditionState>,
}

impl ObservedJournal {
    pub(crate) fn off(kept_claim: Option<&str>) -> Self {
        let kept = kept_claim.map(|claim| {
            format!(
                "; its records stay on the claim {claim}, and do not expire. Delete that to erase them"
            )
        });
        let message = format!("spec.journal.enabled is false{}", kept.unwrap_or_default());
        let ready = Some(ConditionState::Pending(Cause::new("Disabled", message)));
        Self { is_off: true, ready, storage: None }
    }

    pub(super) fn conditions(
        &self,
        old: &Option<Vec<Condition>>,
        generation: Option<i64>,
        now: &Time,
    ) -> Vec<Condition> {
        let condition = |(kind, state): (&'static str, &Option<ConditionState>)| match state {
            Some(state) => {
                ConditionStates([(kind, state.clone())]).conditions(old, generation, now).pop()
            }
            None if self.is_off => None,
            None => old.iter().flatten().find(|it| it.type_ == kind).cloned(),
        };
        [(READY, &self.ready), (STORAGE, &self.storage)].into_iter().filter_map(condition).collect()
    }

    /// What needs attention, the most urgent first.
    pub(super) fn failures(&self) -> impl Iterator<Item = &Cause> {
        [&self.ready, &self.storage].into_iter().filter_map(|state| match state {
            Some(ConditionState::Failed(cause)) => Some(cause),
            _ => None,
        })
    }
}

/// The journal's volume claim.
#[derive(Debug, Default)]
pub(crate) struct ObservedClaim {
    pub(crate) name: String,
    pub(crate) class: Option<String>,
    pub(crate) is_bound: bool,
    pub(crate) is_deleting: bool,
    pub(crate) age_seconds: i64,
    pub(crate) requested_bytes: u64,
    /// The size of its volume, or with none yet, what it asks for.
    pub(crate) bytes: u64,
    /// Why it is not being grown, if it is too small.
    pub(crate) growth_problem: Option<String>,
}

impl ObservedClaim {
    /// Whether its state changes with time alone.
    pub(crate) fn is_binding(&self) -> bool {
        !self.is_bound && self.age_seconds < BINDING_SECONDS
    }

    pub(crate) fn state(&self, max_bytes: u64, wanted_class: Option<&String>) -> ConditionState {
        let Self { name, class, .. } = self;
        let class = class.as_deref().unwrap_or_default();
        let failed = |reason, message| ConditionState::Failed(Cause::new(reason, message));
        let room = storage::bytes_that_fit(max_bytes, self.bytes);
        if self.is_deleting {
            let message = format!(
                "the journal's claim {name} is being deleted; delete the journal's pod to finish \
                 that, and it begins anew on an empty one"
            );
            failed("ClaimDeleted", message)
        } else if self.is_binding() {
            let message = format!("the claim {name} is waiting for a volume");
            ConditionState::Pending(Cause::new("Progressing", message))
        } else if !self.is_bound {
            let message = format!(
                "the journal's claim {name} has no volume of the class {class:?}, so no task is \
                 recorded; `kubectl describe pvc {name}` says why. For another class, set \
                 spec.journal.storageClassName and delete the claim"
            );
            failed("ClaimUnbound", message)
        } else if room < max_bytes {
            let short = format!(
                "the journal's claim {name} has room for {} MiB of records, which is less than \
                 spec.journal.maxSize",
                room >> 20
            );
            match &self.growth_problem {
                Some(problem) => failed("ClaimTooSmall", format!("{short}; {problem}")),
                None => ConditionState::Pending(Cause::new("ClaimGrowing", short)),
            }
        } else if wanted_class.is_some_and(|wanted| wanted != class) {
            let message = format!(
                "the journal's claim {name} keeps its class {class:?}, since \
                 spec.journal.storageClassName is only for a new one; write that class, or delete \
                 the claim with its records"
            );
            failed("ClaimHasOtherClass", message)
        } else {
            ConditionState::met("ClaimBound")
        }
    }
}

/// The state of a storage that has no claim.
pub(crate) fn unclaimed_state(storage: Storage) -> ConditionState {
    if storage == Storage::Postgres {
        return ConditionState::met("Postgres");
    }
    let message = "the cluster had no default StorageClass, so the journal's records will not \
                   outlive its pod; set spec.journal.storageClassName or spec.journal.postgres";
    ConditionState::Failed(Cause::new("NoDefaultStorageClass", message))
}
