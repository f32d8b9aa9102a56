//! How an agent's replicas are replaced, and how a new version is judged first.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// How pods are replaced.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UpdateStrategy {
    /// The only type is RollingUpdate, which is the default.
    #[serde(rename = "type")]
    pub kind: Option<UpdateStrategyType>,
    /// The limits of a rolling update.
    pub rolling_update: Option<RollingUpdate>,
    /// When a new version is stopped for doing clearly worse than the old one. It needs a set.
    pub halt: Option<Halt>,
    /// Gives a new version its conversations in steps. It needs a set.
    pub canary: Option<Canary>,
}

impl UpdateStrategy {
    /// `halt`, or its defaults.
    pub fn halt(&self) -> Halt {
        self.halt.unwrap_or_default()
    }

    /// `canary.steps`, or none.
    pub fn steps(&self) -> &[CanaryStep] {
        self.canary.as_ref().map_or(&[], |canary| &canary.steps)
    }

    /// Whether a new version has a trial before it replaces the old one.
    pub fn has_trial(&self) -> bool {
        self.halt().is_enabled() || !self.steps().is_empty()
    }

    /// How many replicas of the new version a trial needs, beside `desired` of the old one. Steps
    /// count from 1. It is at most `maxSurge`, or with no surge `maxUnavailable`.
    pub fn trial_replicas(&self, desired: u32, step: u32) -> u32 {
        let step = self.steps().get(step.saturating_sub(1) as usize);
        let percent = step.map_or(RollingUpdate::PERCENT, |step| step.percent);
        let limits = self.rolling_update.clone().unwrap_or_default();
        let limit = match limits.allows_surge() {
            true => limits.max_surge.map(|it| hundredths(&it, desired).div_ceil(100)),
            false => Some(hundredths(&limits.max_unavailable(), desired) / 100),
        };
        let needed = desired.saturating_mul(percent).div_ceil(100);
        needed.min(limit.unwrap_or(needed)).max(1)
    }
}

/// A count, or a percentage of `desired`, in hundredths of a replica.
fn hundredths(limit: &IntOrString, desired: u32) -> u32 {
    match limit {
        IntOrString::Int(count) => count.unsigned_abs().saturating_mul(100),
        IntOrString::String(text) => {
            desired.saturating_mul(text.trim_end_matches('%').parse().unwrap_or(0))
        }
    }
}

/// When a rollout is stopped.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Halt {
    /// Whether a new version is judged. The default is true.
    pub enabled: Option<bool>,
    /// Whether the replicas of a stopped version are removed. The default is true.
    pub rollback: Option<bool>,
    /// The share of its calls that the new version may fail, from 0 to 100. The default is 10.
    pub max_failure_percentage: Option<u32>,
    /// How many calls it must have had before it is judged. The default is 10.
    pub min_calls: Option<u32>,
    /// How long it serves before it may replace an old replica. The default is 30.
    pub observe_seconds: Option<u32>,
    /// How many times as long as the old version's its median call may take. The default is 3.
    pub max_slowdown: Option<f64>,
}

impl Halt {
    /// The largest `observeSeconds`.
    pub(crate) const MAX_OBSERVE_SECONDS: u32 = 3600;

    /// `enabled`, or its default.
    pub fn is_enabled(self) -> bool {
        self.enabled != Some(false)
    }

    /// `rollback`, or its default.
    pub fn rolls_back(self) -> bool {
        self.rollback != Some(false)
    }

    /// `maxFailurePercentage` or its default, from 0 to 1.
    pub fn max_failure_ratio(self) -> f64 {
        f64::from(self.max_failure_percentage.unwrap_or(10)) / 100.0
    }

    /// `minCalls`, or its default.
    pub fn min_calls(self) -> u32 {
        self.min_calls.unwrap_or(10)
    }

    /// `observeSeconds`, or its default.
    pub fn observe_seconds(self) -> u32 {
        self.observe_seconds.unwrap_or(30)
    }

    /// `maxSlowdown`, or its default.
    pub fn max_slowdown(self) -> f64 {
        self.max_slowdown.unwrap_or(3.0)
    }
}

/// The shares of new conversations that a new version gets, one after another.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Canary {
    /// After the last, the new version replaces the old one.
    pub steps: Vec<CanaryStep>,
    /// A new conversation with this header goes to the new version, and is no evidence.
    pub header: Option<String>,
}

/// One share, and how long it lasts.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct CanaryStep {
    /// The share of new conversations, from 0 to 100.
    pub percent: u32,
    /// The least time that it lasts. The default is `halt.observeSeconds`.
    pub seconds: Option<u32>,
}

impl CanaryStep {
    /// The largest `seconds`: a week.
    pub(crate) const MAX_SECONDS: u32 = 604_800;
}

/// A way to replace pods.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Eq, Serialize)]
pub enum UpdateStrategyType {
    /// Replaces a few pods at a time.
    RollingUpdate,
}

/// The limits of a rolling update. Each is a count, or a percentage of the desired replicas.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RollingUpdate {
    /// How many pods may be missing, rounded down. The default is 25%.
    pub max_unavailable: Option<IntOrString>,
    /// How many extra pods may run, rounded up. The default is 25%.
    pub max_surge: Option<IntOrString>,
}

impl RollingUpdate {
    /// The default of both limits.
    const PERCENT: u32 = 25;

    /// `maxUnavailable`, or its default.
    pub fn max_unavailable(&self) -> IntOrString {
        self.max_unavailable.clone().unwrap_or_else(Self::default_limit)
    }

    /// `maxSurge`, or its default.
    pub fn max_surge(&self) -> IntOrString {
        self.max_surge.clone().unwrap_or_else(Self::default_limit)
    }

    /// Whether there may be more pods than are desired.
    pub fn allows_surge(&self) -> bool {
        hundredths(&self.max_surge(), 1) > 0
    }

    fn default_limit() -> IntOrString {
        IntOrString::String(format!("{}%", Self::PERCENT))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_trial_gets_the_replicas_of_its_step_within_the_users_limits() {
        let canary = json!({"steps": [{"percent": 5}, {"percent": 50}]});
        for (canary, limits, step, expected) in [
            (json!(null), json!({}), 1, [1, 2]),
            (canary.clone(), json!({}), 1, [1, 1]),
            (canary.clone(), json!({}), 2, [1, 4]),
            (canary.clone(), json!({"maxSurge": "30%"}), 2, [1, 3]),
            (canary.clone(), json!({"maxSurge": 0}), 2, [1, 2]),
            (canary, json!({"maxSurge": "0%", "maxUnavailable": 1}), 2, [1, 1]),
        ] {
            let strategy = json!({"canary": canary, "rollingUpdate": limits});
            let strategy: UpdateStrategy = serde_json::from_value(strategy).unwrap();
            assert_eq!([1, 8].map(|it| strategy.trial_replicas(it, step)), expected, "{limits}");
        }
    }
}
