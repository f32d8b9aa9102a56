//! The cards of agents that sleep, which are saved across restarts of the daemon.

use std::collections::BTreeMap;

use kynomesh_proto::daemon::KnownCard;
use serde::{Deserialize, Serialize};
use tower::BoxError;
use tracing::warn;

use super::Backend;
use crate::autoscaler::sleep::LastCard;

const FILE: &str = "cards.json";
const VERSION: u32 = 1;
/// All cards together. They share a ConfigMap, which holds 1 MiB, with the autoscaler's state.
const BUDGET_BYTES: usize = 512 << 10;

/// By the agent's short name.
pub(crate) type SavedCards = BTreeMap<String, LastCard>;

#[derive(Deserialize, Serialize)]
struct CardsFile {
    version: u32,
    agents: BTreeMap<String, Entry>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    replica_version: String,
    json: String,
    path: String,
    has_sdk: bool,
    serves_prefix: bool,
}

/// Nothing is lost with a file that cannot be used: an agent with no card is woken to give it again.
pub(crate) async fn load(backend: &impl Backend) -> Result<SavedCards, BoxError> {
    let Some(bytes) = backend.load(FILE).await? else { return Ok(SavedCards::new()) };
    Ok(decode(&bytes).unwrap_or_else(|cause| {
        warn!(%cause, "{FILE} cannot be used; sleeping agents are woken for their cards");
        SavedCards::new()
    }))
}

pub(crate) async fn store(backend: &impl Backend, cards: &SavedCards) -> Result<(), BoxError> {
    backend.store(FILE, &encode(cards)?).await
}

fn decode(bytes: &[u8]) -> Result<SavedCards, BoxError> {
    let CardsFile { version, agents } = serde_json::from_slice(bytes)?;
    if version != VERSION {
        return Err(format!("it has version {version}, and this release reads {VERSION}").into());
    }
    let card = |Entry { replica_version: version, json, path, has_sdk, serves_prefix }| LastCard {
        version,
        card: KnownCard { json, path, has_sdk, serves_prefix },
    };
    Ok(agents.into_iter().map(|(name, entry)| (name, card(entry))).collect())
}

/// The cards that do not fit in the budget are left out.
fn encode(cards: &SavedCards) -> serde_json::Result<Vec<u8>> {
    let (mut agents, mut room) = (BTreeMap::new(), BUDGET_BYTES);
    for (name, LastCard { version: replica_version, card }) in cards.clone() {
        let KnownCard { json, path, has_sdk, serves_prefix } = card;
        let entry = Entry { replica_version, json, path, has_sdk, serves_prefix };
        if let Some(left) = room.checked_sub(serde_json::to_vec(&entry)?.len()) {
            room = left;
            agents.insert(name, entry);
        }
    }
    serde_json::to_vec(&CardsFile { version: VERSION, agents })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens_whole_and_no_more_is_saved_than_fits() {
        let stored = include_bytes!("../../testdata/cards-v1.json").trim_ascii();
        let mut cards = decode(stored).unwrap();
        assert_eq!(cards["worker"].card.json, r#"{"name":"worker"}"#);
        let mut large = cards["worker"].clone();
        large.card.json = "x".repeat(BUDGET_BYTES);
        cards.insert("large".into(), large);
        assert_eq!(encode(&cards).unwrap(), stored);
    }
}
