//! What an AgentDeploy's status says of a rollout.
//!
//! The controller, or `up`, names a [`Candidate`] and keeps every old replica. The daemon judges it,
//! and answers with a [`RolloutStatus`]. An operator overrules the daemon with a [`RolloutOrder`].

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{A2a, Agent, UpdateStrategy, fingerprint};

/// A version that replaces no replica until the daemon has judged it.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Candidate {
    /// Names the edit. An edit that is applied a second time has another revision.
    pub revision: String,
    /// The version that the spec asks for.
    pub version: String,
    /// Whether it is rolled back if it is stopped, and not only halted.
    pub rolls_back: bool,
}

/// How a version differs from the last that was rolled out in full. None is true if that is not known.
#[derive(Clone, Copy, Debug, Default)]
pub struct Change {
    /// In something that a rollback restores.
    pub is_restorable: bool,
    /// In something that old replicas must not go on without, such as who may call or a certificate.
    pub is_urgent: bool,
    /// Whether this edit has been rolled back already. It then stays so.
    pub is_rolled_back: bool,
}

impl Change {
    /// Whether its urgent part is rolled out first, with the old containers, since the steps of a
    /// canary may take hours.
    pub fn comes_in_two_parts(self, strategy: &UpdateStrategy) -> bool {
        self.is_urgent && self.is_restorable && !strategy.steps().is_empty()
    }
}

impl Candidate {
    /// Nothing if the version is to go on with no trial. An urgent change is never halted: it goes on
    /// at once if it is all that has changed, and otherwise with the rollback.
    pub fn of(
        revision: String,
        version: String,
        strategy: &UpdateStrategy,
        change: Change,
    ) -> Option<Self> {
        let Change { is_restorable, is_urgent, is_rolled_back } = change;
        let rolls_back =
            is_restorable && (is_urgent || is_rolled_back || strategy.halt().rolls_back());
        let has_trial = strategy.has_trial() && (is_restorable || !is_urgent);
        has_trial.then_some(Self { revision, version, rolls_back })
    }

    /// Its phase once it is stopped.
    pub fn stopped_phase(&self) -> RolloutPhase {
        if self.rolls_back { RolloutPhase::RolledBack } else { RolloutPhase::Halted }
    }
}

/// The trial of a candidate, and how it has ended.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutStatus {
    /// The candidate's revision.
    pub revision: String,
    /// How it stands, in a word.
    pub phase: RolloutPhase,
    /// What it waits for, or why it has gone on or stopped.
    pub reason: String,
    /// The step that it has reached, counted from 1.
    pub step: u32,
    /// How many steps it has. With no canary there is one.
    pub steps: u32,
    /// The share of new conversations that the new version gets, from 0 to 100.
    pub percent: u32,
    /// The candidate in this step.
    // The derived default would have nulls, for which the API server refuses the CRD.
    #[schemars(extend("default" = {}))]
    pub new: VersionFigures,
    /// The version that it is compared with, in the same time.
    #[schemars(extend("default" = {}))]
    pub old: VersionFigures,
}

/// A rollout's state in one word.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Eq, Serialize)]
pub enum RolloutPhase {
    /// No replica of the new version is ready yet.
    #[default]
    Starting,
    /// Both versions serve, and are compared.
    Observing,
    /// The new version has done as well as the old one, and replaces it.
    Passed,
    /// It replaces the old one, since there was too little to judge it by.
    Unjudged,
    /// It replaces the old one, on an operator's order.
    Promoted,
    /// It is stopped. Its replicas stay, and get no new conversation.
    Halted,
    /// It is stopped, and the old version is restored.
    RolledBack,
}

impl RolloutPhase {
    /// Whether the new version may replace the old one.
    pub fn goes_on(self) -> bool {
        matches!(self, Self::Passed | Self::Unjudged | Self::Promoted)
    }

    /// Whether it may not, until the spec changes or an operator promotes it.
    pub fn is_stopped(self) -> bool {
        matches!(self, Self::Halted | Self::RolledBack)
    }

    /// Its name for people to read, and in metrics.
    pub fn label(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Observing => "observing",
            Self::Passed => "passed",
            Self::Unjudged => "unjudged",
            Self::Promoted => "promoted",
            Self::Halted => "halted",
            Self::RolledBack => "rolled back",
        }
    }
}

/// One version's calls in the current step. Only those that are evidence count.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VersionFigures {
    /// The version, as in `updateHash`.
    pub version: String,
    /// Its ready replicas.
    pub replicas: u32,
    /// The calls that it has begun.
    pub calls: u32,
    /// Those that have failed, or have run far too long.
    pub failed_calls: u32,
    /// The median duration of those that it has served.
    pub median_seconds: Option<f64>,
    /// The 95th percentile of the same.
    pub p95_seconds: Option<f64>,
}

impl RolloutStatus {
    /// Its revision, phase and step. A change of these is news, and one of the rest is not.
    pub fn stage(&self) -> (String, RolloutPhase, u32) {
        (self.revision.clone(), self.phase, self.step)
    }

    /// How it stands and why, in a sentence. Events, conditions and logs all have this one.
    pub fn describe(&self) -> String {
        let Self { reason, step, steps, percent, new: VersionFigures { version, .. }, .. } = self;
        let step = if *steps > 1 { format!(" in step {step} of {steps}") } else { String::new() };
        let state = match self.phase {
            RolloutPhase::Starting => "is starting".to_owned(),
            RolloutPhase::Observing => format!("gets {percent}% of new conversations{step}"),
            RolloutPhase::Passed => "has passed".to_owned(),
            RolloutPhase::Unjudged => "goes on unjudged".to_owned(),
            RolloutPhase::Promoted => "is promoted".to_owned(),
            RolloutPhase::Halted => "is halted".to_owned(),
            RolloutPhase::RolledBack => "is rolled back".to_owned(),
        };
        format!("version {version} {state}: {reason}")
    }
}

/// What an operator asks of a rollout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RolloutOrder {
    /// The new version replaces the old one now.
    Promote,
    /// The new version is stopped now.
    Abort,
}

impl RolloutOrder {
    /// The AgentDeploy's annotation that has an order.
    pub const ANNOTATION: &str = "kynomesh.kyno.sh/rollout";

    /// The annotation's value. It names the revision, so that it binds no later one.
    pub fn value_for(self, revision: &str) -> String {
        match self {
            Self::Promote => format!("promote {revision}"),
            Self::Abort => format!("abort {revision}"),
        }
    }
}

impl Agent {
    /// What a rollback restores, and nothing else: the user's containers, their paths and the pod's
    /// settings.
    pub fn restorable(&self) -> Self {
        Self::default().rolled_back_to(self)
    }

    /// It changes with each edit after which a stopped version deserves another trial.
    pub fn revision_hash(&self) -> String {
        fingerprint(&(self.restorable(), self.strategy().halt()))
    }

    /// This agent, with what a rollback restores from `earlier`. All that decides who may call it
    /// stays as it is, and so do the settings of the broker's container, which could name such flags.
    pub fn rolled_back_to(&self, earlier: &Self) -> Self {
        let [paths, rules] = [earlier, self].map(|agent| agent.a2a.clone().unwrap_or_default());
        let a2a = A2a { passthrough: rules.passthrough, translate: rules.translate, ..paths };
        Self {
            pod: earlier.pod.clone(),
            container: earlier.container.clone(),
            volumes: earlier.volumes.clone(),
            init_containers: earlier.init_containers.clone(),
            sidecars: earlier.sidecars.clone(),
            share_process_namespace: earlier.share_process_namespace,
            a2a: Some(a2a),
            ..self.clone()
        }
    }
}
