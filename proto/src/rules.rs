//! What callers may do once they are in, and which paths need no caller.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::security::{RequiredClaims, check_claims};

/// Lets some callers use some operations. It is for each caller that any of `require`, `keys` and
/// `fromAgents` names, and with none of them for every caller.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    /// The agents that it is for. The default is all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agents: Option<Vec<String>>,
    /// The holders of tokens in which each of these claims has one of its values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub require: Option<RequiredClaims>,
    /// The holders of the API keys that have these names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<Vec<String>>,
    /// These agents of the set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_agents: Option<Vec<String>>,
    /// What they may do. The default is everything.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operations: Option<Vec<RuleOperation>>,
}

/// A group of A2A's operations.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RuleOperation {
    /// Send a message, and create or delete a push configuration.
    Send,
    /// Get, list or subscribe to tasks, and read their push configurations.
    Read,
    /// Cancel a task.
    Cancel,
}

impl Rule {
    /// Whether it applies at the agent with this name.
    pub fn is_for_agent(&self, agent: &str) -> bool {
        self.agents.as_ref().is_none_or(|agents| agents.iter().any(|it| it == agent))
    }

    /// Whether it names no caller, and so is for all.
    pub fn is_for_every_caller(&self) -> bool {
        self.require.is_none() && self.keys.is_none() && self.from_agents.is_none()
    }

    /// Whether it is for calls from the agent with this name.
    pub fn admits_agent(&self, agent: &str) -> bool {
        self.is_for_every_caller() || self.from_agents.iter().flatten().any(|it| it == agent)
    }

    /// Fails with a field and its fault. An empty one could be read as "all" or as "none".
    pub fn check(&self) -> Result<(), (&'static str, String)> {
        let lengths = [
            ("agents", self.agents.as_ref().map(Vec::len)),
            ("require", self.require.as_ref().map(RequiredClaims::len)),
            ("keys", self.keys.as_ref().map(Vec::len)),
            ("fromAgents", self.from_agents.as_ref().map(Vec::len)),
            ("operations", self.operations.as_ref().map(Vec::len)),
        ];
        if let Some((field, _)) = lengths.iter().find(|(_, length)| *length == Some(0)) {
            return Err((field, "is empty; fill it in, or leave it out".to_owned()));
        }
        self.require.iter().try_for_each(check_claims).map_err(|cause| ("require", cause))
    }
}

/// A path that needs no credential. One that ends in `/*` stands for all that lie below it.
///
/// It matches only a path that every server reads in the same way: one with no escape, no `;`, no
/// empty segment, and no segment that begins or ends with a dot, but for `.well-known`.
#[derive(Clone, Debug, PartialEq)]
pub struct OpenPath(String);

impl OpenPath {
    /// Takes a request's path as it was sent.
    pub fn matches(&self, path: &str) -> bool {
        match self.0.strip_suffix('*') {
            Some(prefix) => path.starts_with(prefix) && is_plain(path),
            None => path == self.0,
        }
    }
}

fn is_plain(path: &str) -> bool {
    let is_plain_segment = |segment: &str| {
        let has_outer_dot = segment.starts_with('.') || segment.ends_with('.');
        !segment.is_empty()
            && (!has_outer_dot || segment == ".well-known")
            && segment.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte))
    };
    let segments = path.strip_suffix('/').unwrap_or(path).strip_prefix('/');
    segments.is_some_and(|it| it.split('/').all(is_plain_segment))
}

impl FromStr for OpenPath {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let fixed = text.strip_suffix('*').filter(|it| it.ends_with('/')).unwrap_or(text);
        is_plain(fixed)
            .then(|| Self(text.to_owned()))
            .ok_or("write a path such as /oauth/callback or /hooks/*, of letters, digits and -._~")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_leads_from_an_open_path_to_another_route() {
        let open = ["/oauth/callback", "/hooks/*"].map(|it| it.parse::<OpenPath>().unwrap());
        let is_open = |path: &str| open.iter().any(|it| it.matches(path));
        for path in ["/oauth/callback", "/hooks/", "/hooks/a-1/b.json", "/hooks/a/"] {
            assert!(is_open(path), "{path}");
        }
        let others = r"/oauth/callback/ /oauth/callback/../x /oauth/callback;x /OAuth/callback /hooks /hooksx
            /hooks/../rpc /hooks/%2e%2e/rpc /hooks/..;/rpc /hooks/a%2f..%2f..%2frpc /hooks//rpc //hooks/a
            /hooks/a\..\..\rpc /hooks/./a /hooks/a./b /hooks/message:send";
        for path in others.split_whitespace() {
            assert!(!is_open(path), "{path}");
        }
        for text in ["", "/", "/*", "hooks", "/hooks*", "/a/*/b", "/a/../b", "/a?b"] {
            assert!(text.parse::<OpenPath>().is_err(), "{text}");
        }
    }
}
