//! The state that is saved across restarts of the daemon, and its file format.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use tower::BoxError;
use tracing::warn;

use super::Backend;
use crate::autoscaler::{cordon::SavedCordons, knee::KneePenalties, returns::CallerReturns};

const FILE: &str = "autoscaler.json";
const DAMAGED_FILE: &str = "autoscaler.json.damaged";
/// The format's version. A change to the candidates in `autoscaler/knee.rs` needs a new version too.
const VERSION: u32 = 1;

/// The saved state of each agent, by its short name.
pub(crate) type SavedState = BTreeMap<String, SavedAgent>;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SavedAgent {
    /// The fingerprint of the container that this was learned from.
    pub(crate) container: String,
    #[serde(rename = "doubts")]
    pub(crate) penalties: KneePenalties,
    /// The time of the last scaling, since 1970. It is saved so that a restart does not end a
    /// cooldown early.
    pub(crate) last_scaled_millis: Option<u64>,
    #[serde(default)]
    pub(crate) returns: CallerReturns,
    #[serde(default)]
    pub(crate) cordons: SavedCordons,
}

impl SavedAgent {
    pub(crate) fn last_scaled(&self) -> Option<Duration> {
        self.last_scaled_millis.map(Duration::from_millis)
    }
}

#[derive(Deserialize, Serialize)]
struct StateFile<T> {
    version: u32,
    agents: T,
}

/// Loads the saved state. A file that cannot be parsed is kept under another name, and learning
/// starts again.
pub(crate) async fn load(backend: &impl Backend) -> Result<SavedState, BoxError> {
    let Some(bytes) = backend.load(FILE).await? else {
        return Ok(SavedState::new());
    };
    match decode(&bytes) {
        Ok(state) => Ok(state),
        Err(cause) => {
            backend.store(DAMAGED_FILE, &bytes).await?;
            store(backend, &SavedState::new()).await?;
            warn!(%cause, "{FILE} cannot be used, and is set aside as {DAMAGED_FILE}; learning starts again");
            Ok(SavedState::new())
        }
    }
}

pub(crate) async fn store(backend: &impl Backend, agents: &SavedState) -> Result<(), BoxError> {
    backend.store(FILE, &serde_json::to_vec(&StateFile { version: VERSION, agents })?).await
}

fn decode(bytes: &[u8]) -> Result<SavedState, BoxError> {
    let stored: StateFile<serde_json::Value> = serde_json::from_slice(bytes)?;
    match stored.version {
        VERSION => Ok(serde_json::from_value(stored.agents)?),
        other => Err(format!("it has version {other}, and this release reads {VERSION}").into()),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::{KneeBasis, LocalBackend};

    /// Every later release has to read this.
    const VERSION_1: &str = include_str!("../../testdata/state-v1.json");

    fn backend_with(contents: &str) -> (LocalBackend, tempfile::TempDir) {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join(FILE), contents).unwrap();
        (LocalBackend { run: directory.path().into(), state: directory.path().into() }, directory)
    }

    #[tokio::test]
    async fn version_1_opens_whole() {
        let (backend, _directory) = backend_with(VERSION_1);
        let state = load(&backend).await.unwrap();
        let knee = state["worker"].penalties.knee(Default::default());
        assert_eq!((knee.calls, knee.basis), (16.0, KneeBasis::Learned));
        assert_eq!(state["worker"].last_scaled(), Some(Duration::from_secs(1_700_000_000)));
        store(&backend, &state).await.unwrap();
        assert_eq!(load(&backend).await.unwrap(), state);
    }

    #[tokio::test]
    async fn a_damaged_or_newer_file_is_set_aside() {
        let newer = VERSION_1.replace("\"version\":1", "\"version\":2");
        for contents in ["", &VERSION_1[..100], &VERSION_1.replace(",0.0,", ","), &newer] {
            let (backend, _directory) = backend_with(contents);
            assert_eq!(load(&backend).await.unwrap(), SavedState::new());
            assert_eq!(backend.load(DAMAGED_FILE).await.unwrap().unwrap(), contents.as_bytes());
        }
    }
}
