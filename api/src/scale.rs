//! An agent's autoscaling settings, and its cap on calls in flight.

use std::num::NonZeroU32;

use kynomesh_proto::daemon::AdmissionRules;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// The autoscaler's bounds, cooldowns and step limits.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Scale {
    /// Turns autoscaling off, and leaves the replica count to `kubectl scale` or an HPA.
    pub disabled: Option<bool>,
    /// The fewest replicas. With 0, an idle agent sleeps until it is called. The default is 1.
    #[schemars(extend("format" = "int32"))]
    pub min: Option<u32>,
    /// The most replicas. The default is 50, or `min` if that is more.
    #[schemars(extend("format" = "int32"))]
    pub max: Option<u32>,
    /// How full to run each replica, as a percentage of its knee, from 1 to 100. The default is 80.
    pub target_saturation_percentage: Option<u32>,
    /// The time after any change of the count in which it is not raised. The default is none.
    pub scale_up_cooldown_seconds: Option<u32>,
    /// The time after any change of the count in which it is not lowered.
    pub scale_down_cooldown_seconds: Option<u32>,
    /// The most replicas that one step adds. The default is no limit.
    pub replicas_per_scale_up: Option<u32>,
    /// The most replicas that one step removes. The default is half of them.
    pub replicas_per_scale_down: Option<u32>,
    /// The knee, if it is known: the calls that one replica carries before it slows down.
    pub replica_capacity: Option<u32>,
    /// With a `min` of 0: how long the agent has no call, task or live conversation before it
    /// sleeps. The default is 900.
    pub idle_seconds: Option<u32>,
}

impl Scale {
    /// Whether the count goes to zero when the agent is idle.
    pub fn may_sleep(&self) -> bool {
        self.is_enabled() && self.min == Some(0)
    }

    /// `idleSeconds`, or its default.
    pub fn idle_seconds(&self) -> u32 {
        self.idle_seconds.unwrap_or(900)
    }

    /// Whether the daemon sets the count.
    pub fn is_enabled(&self) -> bool {
        self.disabled != Some(true)
    }

    /// The fewest replicas while the agent is awake: `min`, but at least 1.
    pub fn min(&self) -> u32 {
        self.min.unwrap_or(1).max(1)
    }

    /// `max`, or its default. Never below [`Self::min`].
    pub fn max(&self) -> u32 {
        self.max.unwrap_or(50).max(self.min())
    }

    /// `targetSaturationPercentage`, or its default.
    pub fn target_percentage(&self) -> u32 {
        self.target_saturation_percentage.unwrap_or(80).clamp(1, 100)
    }
}

/// The cap on A2A calls in flight.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RateLimit {
    /// Calls beyond this many are refused at once, unless there is a queue. 0 means no limit.
    #[schemars(extend("format" = "int32"))]
    pub max_in_flight: Option<u32>,
    /// What the cap applies to. The default is Agent.
    pub scope: Option<RateLimitScope>,
    /// Whether a task that outlives its request keeps its slot.
    pub count_tasks: Option<bool>,
    /// Lets calls beyond a limit wait for their turn.
    pub queue: Option<Queue>,
    /// A limit for each caller: the verified one, or else the A2A tenant, or else the address.
    pub per_caller: Option<PerCaller>,
}

/// The calls that wait for a slot. Callers share freed slots evenly.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Queue {
    /// How long a call may wait before it is refused. The default is 30.
    pub max_wait_seconds: Option<u32>,
    /// How many calls may wait. The default is ten times `maxInFlight`.
    pub max_length: Option<u32>,
}

/// What one caller may take.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PerCaller {
    /// The most calls that it may have in flight, in the same scope as the cap. 0 means no limit.
    pub max_in_flight: Option<u32>,
    /// The most messages that it may send in any minute, to all replicas together. 0 means no limit.
    pub calls_per_minute: Option<u32>,
}

impl RateLimit {
    /// The cap, if there is one.
    pub fn cap(&self) -> Option<NonZeroU32> {
        self.max_in_flight.and_then(NonZeroU32::new)
    }

    /// `queue` and `perCaller` with their defaults, as a broker takes them.
    pub fn admission_rules(&self) -> AdmissionRules {
        AdmissionRules::new(
            self.max_in_flight.unwrap_or(0),
            self.per_caller.and_then(|it| it.max_in_flight).unwrap_or(0),
            self.queue.map_or(0, |it| it.max_wait_seconds.unwrap_or(30)),
            self.queue.and_then(|it| it.max_length),
        )
        .with_calls_per_minute(self.per_caller.and_then(|it| it.calls_per_minute).unwrap_or(0))
    }
}

/// What a cap applies to.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Eq, Serialize)]
pub enum RateLimitScope {
    /// All replicas together.
    #[default]
    Agent,
    /// Each replica.
    Replica,
}
