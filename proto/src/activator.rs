//! What the activator is told about each agent that it stands in for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The value of one `--agent` flag of `kynomesh activator`, in JSON.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct AgentSettings {
    /// Flags of `kynomesh broker`, so that callers are treated as the agent's brokers treat them.
    pub flags: Vec<String>,
    /// Those brokers' `KYNOMESH_*` variables.
    #[serde(default)]
    pub variables: BTreeMap<String, String>,
    /// How long a call is held for the agent to wake.
    pub wake_seconds: u32,
}

impl AgentSettings {
    /// Whether a variable of the brokers belongs in [`Self::variables`]. Others may hold secrets.
    pub fn takes_variable(name: &str) -> bool {
        name.starts_with("KYNOMESH_")
    }
}
