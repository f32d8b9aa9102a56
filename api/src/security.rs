//! Who may call a set's agents.

use k8s_openapi::api::networking::v1::NetworkPolicyPeer;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::{Value, json};
use serde_with::skip_serializing_none;

use crate::{JwtIssuer, Rule, Topology, TopologyMode, caller_files};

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
    /// What callers may do at which agents. An agent that no rule is for serves every caller.
    pub rules: Option<Vec<Rule>>,
    /// Who besides the set itself may connect, on a cluster that enforces NetworkPolicies. With
    /// this, `callers`, `rules` or `topology: Enforce`, nobody else can.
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
#[serde(rename_all = "camelCase")]
pub struct AllowFrom {
    /// Who may reach the port on which the agents take calls.
    pub traffic: Option<Vec<NetworkPolicyPeer>>,
    /// Who may read the metrics and the dashboard.
    pub metrics: Option<Vec<NetworkPolicyPeer>>,
    /// Whether they come through the tunnel of Istio's ambient mode. That leads to every port of a
    /// pod, so close the agent's own with an AuthorizationPolicy.
    pub istio_ambient: Option<bool>,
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
    /// Paths outside A2A that need no credential, such as `/oauth/callback` or `/hooks/*`.
    pub open_paths: Option<Vec<String>>,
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
    pub settings: Security,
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

    /// The issuers whose tokens are accepted.
    pub fn issuers(&self) -> &[JwtIssuer] {
        self.callers.as_ref().and_then(|it| it.jwt.as_deref()).unwrap_or_default()
    }

    /// The rules that apply at one agent.
    pub(crate) fn rules_for<'a>(&'a self, agent: &'a str) -> impl Iterator<Item = &'a Rule> {
        self.rules.iter().flatten().filter(|rule| rule.is_for_agent(agent))
    }

    /// Whether a call may be refused because of who makes it, whatever the pattern says.
    fn checks_callers(&self) -> bool {
        self.callers.is_some() || self.rules.as_ref().is_some_and(|it| !it.is_empty())
    }

    /// Whether agents call each other through their brokers, which prove who calls. Where
    /// credentials are needed that is the only way in for them, since they hold none.
    pub(crate) fn identifies_agents(&self) -> bool {
        self.topology() != TopologyMode::Off || self.checks_callers()
    }

    /// Whether the pods get NetworkPolicies. They do if any caller is refused, since it could
    /// otherwise go round the broker.
    pub fn has_network_policies(&self) -> bool {
        self.topology() == TopologyMode::Enforce
            || self.checks_callers()
            || self.allow_from.is_some()
    }
}

impl AgentSecurity {
    /// The flags of the broker of `agent`. It finds the [`caller_files`] below `directory`.
    pub fn broker_flags(&self, agent: &str, topology: &Topology, directory: &str) -> Vec<String> {
        let (settings, mut flags) = (&self.settings, Vec::new());
        if settings.api_keys_secret().is_some() {
            flags.push(format!("--api-keys-dir={directory}/{}", caller_files::API_KEYS));
        }
        for (index, issuer) in settings.issuers().iter().enumerate() {
            flags.push(format!("--jwt={}", caller_files::for_broker(issuer, index, directory)));
        }
        if let Some(callers) = &settings.callers {
            let value = if settings.isolates_tasks() { "" } else { "=false" };
            flags.push(format!("--isolate-tasks{value}"));
            flags.extend(callers.open_paths.iter().flatten().map(|it| format!("--open-path={it}")));
        }
        for rule in settings.rules_for(agent) {
            flags.push(format!("--rule={}", json!(Rule { agents: None, ..rule.clone() })));
        }
        if settings.topology() != TopologyMode::Off {
            flags.push(format!("--topology={:?}", settings.topology()));
            flags.extend(self.called_by.iter().map(|agent| format!("--called-by={agent}")));
            flags.extend(topology.is_entry.then(|| "--entry".to_owned()));
        }
        flags
    }
}
