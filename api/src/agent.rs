//! One agent, as a set lists it.

use k8s_openapi::api::core::v1::{self as core, Volume};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Container, ContainerTemplate, PodTemplate, RateLimit, Scale, UpdateStrategy};

/// An agent and the settings of its pod.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Agent {
    /// Its short name, by which its peers know it.
    pub name: String,
    /// The pod's own settings.
    #[serde(flatten)]
    pub pod: PodTemplate,
    /// The agent's own program.
    pub container: Container,
    /// The broker's container.
    pub broker_container: Option<ContainerTemplate>,
    /// The built-in init container.
    pub init_container: Option<ContainerTemplate>,
    /// Volumes that the pod's containers may mount.
    pub volumes: Option<Vec<Volume>>,
    /// The autoscaler's bounds, cooldowns and step limits.
    pub scale: Option<Scale>,
    /// The cap on calls in flight. Without it there is none.
    pub rate_limit: Option<RateLimit>,
    /// Containers that run to completion before the agent starts.
    pub init_containers: Option<Vec<core::Container>>,
    /// Containers that start before the agent, and stop after it has drained.
    pub sidecars: Option<Vec<core::Container>>,
    /// Whether the pod's containers see each other's processes, so that SIGTERM ends an agent that
    /// sets no handler. The default is true, unless it has sidecars, `SYS_PTRACE` or no hold.
    pub share_process_namespace: Option<bool>,
    /// How pods are replaced when the spec changes.
    pub update_strategy: Option<UpdateStrategy>,
    /// The URL that the agent's card advertises, when callers come through a gateway.
    #[serde(rename = "publicBaseURL")]
    pub public_base_url: Option<String>,
    /// Whether the agent restarts when a peer's card changes.
    pub drift_reload: Option<DriftReload>,
    /// The agent's paths, for those that its card does not give.
    pub a2a: Option<A2a>,
    /// How a replica that is to go treats the conversations that only it has.
    pub conversations: Option<Conversations>,
}

impl Agent {
    /// `conversations.holdSeconds`, or its default. Outside a set no sibling could bring a replica
    /// the calls of its conversations, so there it is 0.
    pub fn hold_seconds(&self, is_in_set: bool) -> u32 {
        let own = self.conversations.and_then(|it| it.hold_seconds);
        if is_in_set { own.unwrap_or(Conversations::HOLD_SECONDS) } else { 0 }
    }

    /// `conversations.holdIdle`, or its default.
    pub fn hold_idle(&self) -> HoldIdle {
        self.conversations.and_then(|it| it.hold_idle).unwrap_or_default()
    }

    /// Whether it goes to zero replicas when it is idle.
    pub fn may_sleep(&self) -> bool {
        self.scale.is_some_and(|scale| scale.may_sleep())
    }

    /// How long a call is held for it to wake: two minutes more than its `startupProbe` allows.
    pub fn wake_seconds(&self) -> u32 {
        120u32.saturating_add_signed(self.container.startup_seconds())
    }

    /// The grace period that an activator needs for it. The activator is replaced for other agents'
    /// edits too, so that is long. Held calls get the first half of it.
    pub fn activator_grace_seconds(&self) -> u32 {
        let for_held_calls = self.wake_seconds().saturating_add(10).saturating_mul(2);
        Conversations::HOLD_SECONDS.max(self.pod.grace_seconds()).max(for_held_calls)
    }

    /// `updateStrategy`, or its defaults.
    pub fn strategy(&self) -> UpdateStrategy {
        self.update_strategy.clone().unwrap_or_default()
    }

    /// `publicBaseURL`, unless it is empty. A `host:port` with no scheme means HTTPS.
    pub fn public_url(&self) -> Option<String> {
        let url = self.public_base_url.as_deref().filter(|url| !url.is_empty())?;
        let port = url.split('/').next().and_then(|authority| authority.rsplit_once(':'));
        let is_bare = port.is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        Some(format!("{}{url}", if is_bare { "https://" } else { "" }))
    }

    /// The broker's flags that follow from this spec, both on a cluster and under `kynomesh up`.
    ///
    /// In a set, the cap comes from the daemon, so that changing it restarts no pod. The flag is
    /// then 1, which applies until the broker gets its first plan. The queue and the limit for each
    /// caller come with that plan.
    pub fn broker_flags(&self, is_in_set: bool) -> Vec<String> {
        let a2a = self.a2a.clone().unwrap_or_default();
        let cap = self.rate_limit.as_ref().and_then(RateLimit::cap);
        let rules = self.rate_limit.filter(|_| !is_in_set).unwrap_or_default().admission_rules();
        let has_queue = rules.has_queue() && (cap.is_some() || rules.per_caller > 0);
        let values = [
            ("grace-seconds", Some(self.pod.grace_seconds().to_string())),
            ("max-in-flight", cap.map(|cap| if is_in_set { 1 } else { cap.get() }.to_string())),
            (
                "max-in-flight-per-caller",
                (rules.per_caller > 0).then(|| rules.per_caller.to_string()),
            ),
            (
                "calls-per-minute",
                (rules.calls_per_minute > 0).then(|| rules.calls_per_minute.to_string()),
            ),
            ("queue-seconds", has_queue.then(|| rules.wait_seconds.to_string())),
            ("queue-length", has_queue.then(|| rules.queue_length.to_string())),
            ("hold-seconds", is_in_set.then(|| self.hold_seconds(true).to_string())),
            ("card-path", a2a.card_path),
            ("health-path", a2a.health_path),
        ];
        let paths = a2a.paths.into_iter().flatten().map(|path| ("a2a-path", Some(path)));
        let flags = values.into_iter().chain(paths);
        flags
            .filter_map(|(flag, value)| Some(format!("--{flag}={}", value?)))
            .chain((a2a.passthrough == Some(false)).then(|| "--no-passthrough".to_owned()))
            .chain((a2a.translate == Some(true)).then(|| "--translate".to_owned()))
            .collect()
    }

    /// `a2a.passthrough`, if the user has written it.
    pub(crate) fn passthrough(&self) -> Option<bool> {
        self.a2a.as_ref()?.passthrough
    }
}

/// Keeping conversations through a scale-down, a rollout or an eviction.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Conversations {
    /// How long an unused conversation stays live, and how long a replica that retires waits for
    /// its live ones. The default is 900. Write 0 for an agent whose replicas share a task store.
    pub hold_seconds: Option<u32>,
    /// Whether a context with no unfinished task is live, in case its caller comes back. The
    /// default is Auto.
    pub hold_idle: Option<HoldIdle>,
}

/// Whether idle contexts keep their replica.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Eq, Serialize)]
pub enum HoldIdle {
    /// They do, until the daemon has seen that the agent's callers do not come back.
    #[default]
    Auto,
    /// They do.
    Always,
    /// They do not. It suits an agent that remembers nothing between tasks.
    Never,
}

impl Conversations {
    /// The default of `holdSeconds`.
    pub(crate) const HOLD_SECONDS: u32 = 900;
    /// The largest `holdSeconds`. A broker remembers an id for this long.
    pub(crate) const MAX_HOLD_SECONDS: u32 = 86_400;
}

/// How the agent serves A2A, and what else it is offered in.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct A2a {
    /// The path of the agent's card. It may have a query.
    pub card_path: Option<String>,
    /// JSON-RPC paths and REST prefixes, in addition to those in the card.
    pub paths: Option<Vec<String>>,
    /// A path that answers 2xx while the agent is healthy.
    pub health_path: Option<String>,
    /// Whether traffic other than A2A reaches the agent. The default is true, unless tasks are
    /// private.
    pub passthrough: Option<bool>,
    /// Whether the agent is also offered in the bindings and versions of A2A that it lacks. The
    /// default is false.
    pub translate: Option<bool>,
}

/// Restarting an agent when a peer's card has changed.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct DriftReload {
    /// The default is false.
    pub enabled: Option<bool>,
}
