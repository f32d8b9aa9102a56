//! The journal: a set's record of its tasks.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::parse_size;

/// The set's record of its tasks, which outlives the replicas that ran them.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Journal {
    /// Whether tasks are recorded. The default is true. Turning it off deletes no volume claim.
    pub enabled: Option<bool>,
    /// How long a task is kept after its end. The default is 86400.
    pub retention_seconds: Option<u32>,
    /// How much the records may take. When it is reached, the oldest ended tasks of the caller with
    /// the most go first. The default is 1Gi.
    pub max_size: Option<Quantity>,
    /// The class of a new volume claim. The default is the cluster's.
    pub storage_class_name: Option<String>,
    /// A PostgreSQL database, in place of the embedded store and its volume.
    pub postgres: Option<Postgres>,
    /// How many pods serve the journal. The default is 1, and more need `postgres`.
    pub replicas: Option<u32>,
    /// A Secret whose entry `key`, of 32 bytes or more, encrypts the records. By default one is made.
    pub key_secret_name: Option<String>,
    /// More headers by which the agents tell callers apart. A task is shown only to a reader that
    /// has the values that its sender had.
    pub credential_headers: Option<Vec<String>>,
    /// Private address ranges in which webhooks may be, such as 10.0.0.0/8.
    pub webhook_ranges: Option<Vec<String>>,
    /// The keys by which a send runs only once, however often it is repeated. The default is none.
    pub deduplicate: Option<Vec<SendKey>>,
}

/// What all repeats of one send have in common.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum SendKey {
    /// The header `Idempotency-Key`.
    IdempotencyKey,
    /// The message's `messageId`, for a send that has no such header.
    MessageId,
}

/// Where the URL of a PostgreSQL database is.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Postgres {
    /// The Secret that holds the URL.
    pub secret_name: String,
    /// Its entry in that Secret. The default is `url`.
    pub key: Option<String>,
}

/// A set's `journal`, as it applies to one agent. It holds only what the brokers need, so that a
/// change of anything else restarts none of them.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentJournal {
    /// As in the set.
    pub credential_headers: Vec<String>,
    /// As in the set.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deduplicate: Vec<SendKey>,
}

impl Journal {
    /// The entry of the key's Secret.
    pub const KEY_ENTRY: &str = "key";
    /// The variable from which `kynomesh journal` reads the database's URL.
    pub const POSTGRES_URL_VARIABLE: &str = "KYNOMESH_JOURNAL_POSTGRES_URL";

    /// `enabled`, or its default.
    pub fn is_enabled(&self) -> bool {
        self.enabled.unwrap_or(true)
    }

    /// `retentionSeconds`, or its default.
    pub fn retention_seconds(&self) -> u32 {
        self.retention_seconds.unwrap_or(86_400)
    }

    /// `maxSize` in bytes, or its default.
    pub fn max_bytes(&self) -> u64 {
        self.max_size.as_ref().and_then(|size| parse_size(&size.0).ok()).unwrap_or(1 << 30)
    }

    /// `replicas`, or its default.
    pub fn replicas(&self) -> u32 {
        self.replicas.unwrap_or(1)
    }

    /// The journal's flags that follow from this spec, both on a cluster and under `kynomesh up`.
    pub fn flags(&self) -> Vec<String> {
        let mut flags = vec![
            format!("--retention-seconds={}", self.retention_seconds()),
            format!("--max-size={}", self.max_bytes()),
        ];
        let ranges = self.webhook_ranges.iter().flatten();
        flags.extend(ranges.map(|range| format!("--webhook-range={range}")));
        flags
    }

    /// What each agent gets of it, unless it is turned off.
    pub(crate) fn for_agent(&self) -> Option<AgentJournal> {
        let credential_headers = self.credential_headers.clone().unwrap_or_default();
        let deduplicate = self.deduplicate.clone().unwrap_or_default();
        self.is_enabled().then_some(AgentJournal { credential_headers, deduplicate })
    }
}

impl Postgres {
    /// `key`, or its default.
    pub fn key(&self) -> &str {
        self.key.as_deref().unwrap_or("url")
    }
}

impl AgentJournal {
    /// The variables that lead a broker or the activator to the journal at `address`, a `HOST:PORT`.
    /// They are not flags, so that a broker from before the journal still starts.
    pub fn variables(&self, address: &str) -> Vec<(String, String)> {
        let name = |key: &SendKey| match key {
            SendKey::IdempotencyKey => "idempotencyKey",
            SendKey::MessageId => "messageId",
        };
        let variables = [
            ("KYNOMESH_JOURNAL", address.to_owned()),
            ("KYNOMESH_CREDENTIAL_HEADERS", self.credential_headers.join(",")),
            ("KYNOMESH_DEDUPLICATE", Vec::from_iter(self.deduplicate.iter().map(name)).join(",")),
        ];
        let given = variables.into_iter().filter(|(_, value)| !value.is_empty());
        given.map(|(name, value)| (name.to_owned(), value)).collect()
    }
}
