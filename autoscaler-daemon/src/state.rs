//! What outlives a daemon.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use tower::BoxError;
use tracing::warn;

use crate::{Fleet, knee::Doubts};

const FILE: &str = "autoscaler.json";
const DAMAGED_FILE: &str = "autoscaler.json.damaged";
/// A change to the candidates in `knee.rs` needs a new version too.
const VERSION: u32 = 1;

/// By each agent's short name.
pub(crate) type State = BTreeMap<String, Memory>;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Memory {
    /// The fingerprint of the container that this was learned from.
    pub(crate) container: String,
    pub(crate) doubts: Doubts,
    /// Since 1970, so that a restart cuts no cooldown short.
    pub(crate) last_scaled_millis: Option<u64>,
}

impl Memory {
    pub(crate) fn last_scaled(&self) -> Option<Duration> {
        self.last_scaled_millis.map(Duration::from_millis)
    }
}

#[derive(Deserialize, Serialize)]
struct Stored<T> {
    version: u32,
    agents: T,
}

/// A file that cannot be understood is kept under another name, and learning starts again.
pub(crate) async fn load(fleet: &impl Fleet) -> Result<State, BoxError> {
    let Some(bytes) = fleet.load(FILE).await? else {
        return Ok(State::new());
    };
    match decode(&bytes) {
        Ok(state) => Ok(state),
        Err(cause) => {
            fleet.store(DAMAGED_FILE, &bytes).await?;
            store(fleet, &State::new()).await?;
            warn!(%cause, "{FILE} cannot be used, and is set aside as {DAMAGED_FILE}; learning starts again");
            Ok(State::new())
        }
    }
}

pub(crate) async fn store(fleet: &impl Fleet, agents: &State) -> Result<(), BoxError> {
    fleet.store(FILE, &serde_json::to_vec(&Stored { version: VERSION, agents })?).await
}

fn decode(bytes: &[u8]) -> Result<State, BoxError> {
    let stored: Stored<serde_json::Value> = serde_json::from_slice(bytes)?;
    match stored.version {
        VERSION => Ok(serde_json::from_value(stored.agents)?),
        other => Err(format!("it has version {other}, and this release reads {VERSION}").into()),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::{Basis, Directory};

    /// Every later release has to read this.
    const VERSION_1: &str = include_str!("../testdata/state-v1.json");

    fn fleet_with(contents: &str) -> (Directory, tempfile::TempDir) {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join(FILE), contents).unwrap();
        (Directory { run: directory.path().into(), state: directory.path().into() }, directory)
    }

    #[tokio::test]
    async fn version_1_opens_whole() {
        let (fleet, _directory) = fleet_with(VERSION_1);
        let state = load(&fleet).await.unwrap();
        let knee = state["worker"].doubts.knee();
        assert_eq!((knee.calls, knee.basis), (16.0, Basis::Learned));
        assert_eq!(state["worker"].last_scaled(), Some(Duration::from_secs(1_700_000_000)));
        store(&fleet, &state).await.unwrap();
        assert_eq!(load(&fleet).await.unwrap(), state);
    }

    #[tokio::test]
    async fn a_damaged_or_newer_file_is_set_aside() {
        let newer = VERSION_1.replace("\"version\":1", "\"version\":2");
        for contents in ["", &VERSION_1[..100], &VERSION_1.replace(",0.0,", ","), &newer] {
            let (fleet, _directory) = fleet_with(contents);
            assert_eq!(load(&fleet).await.unwrap(), State::new());
            assert_eq!(fleet.load(DAMAGED_FILE).await.unwrap().unwrap(), contents.as_bytes());
        }
    }
}
