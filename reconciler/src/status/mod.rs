//! What the status of each kind should say, from what has been seen.

mod deploy;
mod pods;
mod set;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

pub(crate) use self::{
    deploy::{DeployFacts, deploy_status},
    pods::{PodFacts, patience_seconds, trouble},
    set::{SetFacts, set_status},
};

/// A container's last words can be long.
const MESSAGE_CHARACTERS: usize = 2000;

/// Why something is so, in one word and in a sentence.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Cause {
    pub(crate) reason: String,
    pub(crate) message: String,
}

impl Cause {
    pub(crate) fn new(reason: &str, message: impl AsRef<str>) -> Self {
        let message = message.as_ref().trim().chars().take(MESSAGE_CHARACTERS).collect();
        Self { reason: reason.to_owned(), message }
    }
}

/// How one condition stands.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    Holds(Cause),
    /// It should come to hold by itself.
    Awaited(Cause),
    /// It needs attention.
    Fails(Cause),
}

impl Verdict {
    fn holds(reason: &str) -> Self {
        Self::Holds(Cause::new(reason, ""))
    }

    fn cause(&self) -> &Cause {
        let (Self::Holds(cause) | Self::Awaited(cause) | Self::Fails(cause)) = self;
        cause
    }
}

/// The verdicts on an object, by the condition's type.
struct Verdicts<const N: usize>([(&'static str, Verdict); N]);

impl<const N: usize> Verdicts<N> {
    fn failure(&self) -> Option<Cause> {
        self.0
            .iter()
            .find(|(_, it)| matches!(it, Verdict::Fails(_)))
            .map(|(_, it)| it.cause().clone())
    }

    /// The first failure, or else the first that is awaited, or else the first remark.
    fn headline(&self) -> Option<Cause> {
        let verdicts = self.0.iter().map(|(_, verdict)| verdict);
        let awaited = verdicts.clone().filter(|it| matches!(it, Verdict::Awaited(_)));
        let said = awaited.chain(verdicts).map(Verdict::cause).find(|it| !it.message.is_empty());
        self.failure().or(said.cloned())
    }

    fn conditions(
        &self,
        old: &Option<Vec<Condition>>,
        generation: Option<i64>,
        now: &Time,
    ) -> Vec<Condition> {
        let condition = |(kind, verdict): &(&str, Verdict)| {
            let status = if matches!(verdict, Verdict::Holds(_)) { "True" } else { "False" };
            let same = old.iter().flatten().find(|old| old.type_ == *kind && old.status == status);
            Condition {
                type_: (*kind).to_owned(),
                status: status.to_owned(),
                reason: verdict.cause().reason.clone(),
                message: verdict.cause().message.clone(),
                observed_generation: generation,
                last_transition_time: same.map_or(now, |old| &old.last_transition_time).clone(),
            }
        };
        self.0.iter().map(condition).collect()
    }
}

/// Why a condition of this generation does not hold. One that is stale or absent does not either.
fn unmet(conditions: &Option<Vec<Condition>>, generation: Option<i64>) -> Option<Cause> {
    let current = conditions.iter().flatten().filter(|it| it.observed_generation == generation);
    if current.clone().next().is_none() {
        return Some(Cause::new("Progressing", "it has yet to be deployed"));
    }
    current.filter(|it| it.status != "True").map(|it| Cause::new(&it.reason, &it.message)).next()
}

#[cfg(test)]
mod tests;
