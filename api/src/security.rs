//! Who may call a set's agents.

use k8s_openapi::api::networking::v1::NetworkPolicyPeer;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::{Value, json};
use serde_with::skip_serializing_none;

use crate::{JwtIssuer, Topology, TopologyMode};

/// Who may call. With none of it set, anyone who reaches an agent may call it and see any task.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Security {
    /// Whether calls outside the pattern are served (Off), also counted (Audit), or refused
    /// (Enforce). The default is Off.
    #[serde(default, deserialize_with = "false_as_off")]
    pub topology: Option<TopologyMode>,
    /// Whether each task and context is hidden from all but the caller who made it. The default is
    /// true with `callers`, which it needs.
    pub isolate_tasks: Option<bool>,
    /// Who may come in from outside.
    pub callers: Option<Callers>,
    /// Who besides the set itself may connect, on a cluster that enforces NetworkPolicies. With
    /// this, `callers` or `topology: Enforce`, nobody else can.
    pub allow_from: Option<AllowFrom>,
}

/// YAML 1.1, which kubectl reads, takes a bare `Off` for the boolean.
fn false_as_off<'de, D: Deserializer<'de>>(field: D) -> Result<Option<TopologyMode>, D::Error> {
    match Value::deserialize(field)? {
        Value::Bool(false) => Ok(Some(TopologyMode::Off)),
        value => Option::deserialize(value).map_err(D::Error::custom),
    }
}

/// Peers as in the `from` of a NetworkPolicy, except that an empty list means nobody.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct AllowFrom {
    /// Who may reach the port on which the agents take calls.
    pub traffic: Option<Vec<NetworkPolicyPeer>>,
    /// Who may read the metrics and the dashboard.
    pub metrics: Option<Vec<NetworkPolicyPeer>>,
}

/// The credentials of which a caller from outside needs one.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Callers {
    /// API keys.
    pub api_keys: Option<ApiKeys>,
    /// The issuers whose tokens are accepted.
    pub jwt: Option<Vec<JwtIssuer>>,
}

/// Where the API keys are.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ApiKeys {
    /// A Secret in which each entry is named after a caller, and has one of its keys on each line.
    pub secret_name: String,
}

/// A set's `security`, as it applies to one agent.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentSecurity {
    /// As in the set.
    #[serde(flatten)]
    pub rules: Security,
    /// The agents that the pattern lets call this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub called_by: Vec<String>,
}

impl Security {
    /// `topology`, or its default.
    pub fn topology(&self) -> TopologyMode {
        self.topology.unwrap_or_default()
    }

    /// `isolateTasks`, or its default.
    pub(crate) fn isolates_tasks(&self) -> bool {
        self.isolate_tasks.unwrap_or(self.callers.is_some())
    }

    /// The Secret that holds the API keys.
    pub fn api_keys_secret(&self) -> Option<&str> {
        Some(&self.callers.as_ref()?.api_keys.as_ref()?.secret_name)
    }

    /// Whether agents call each other through their brokers, which prove who calls. Where
    /// credentials are needed that is the only way in for them, since they hold none.
    pub(crate) fn identifies_agents(&self) -> bool {
        self.topology() != TopologyMode::Off || self.callers.is_some()
    }

    /// Whether the pods get NetworkPolicies. They do if any caller is refused, since it could
    /// otherwise go round the broker.
    pub fn has_network_policies(&self) -> bool {
        self.topology() == TopologyMode::Enforce
            || self.callers.is_some()
            || self.allow_from.is_some()
    }
}

impl AgentSecurity {
    /// The broker's flags. `keys_directory` is where it finds the Secret with the API keys.
    pub fn broker_flags(&self, topology: &Topology, keys_directory: &str) -> Vec<String> {
        let (rules, mut flags) = (&self.rules, Vec::new());
        flags.extend(rules.api_keys_secret().map(|_| format!("--api-keys-dir={keys_directory}")));
        let issuers = rules.callers.iter().flat_map(|callers| &callers.jwt).flatten();
        flags.extend(issuers.map(|issuer| format!("--jwt={}", json!(issuer))));
        if rules.callers.is_some() {
            let value = if rules.isolates_tasks() { "" } else { "=false" };
            flags.push(format!("--isolate-tasks{value}"));
        }
        if rules.topology() != TopologyMode::Off {
            flags.push(format!("--topology={:?}", rules.topology()));
            flags.extend(self.called_by.iter().map(|agent| format!("--called-by={agent}")));
            flags.extend(topology.is_entry.then(|| "--entry".to_owned()));
        }
        flags
    }
}
