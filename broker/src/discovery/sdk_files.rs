//! The files that a Kynomesh SDK writes for the broker. One that cannot be read counts as absent.

use std::{collections::HashMap, fs, path::Path};

use kynomesh_proto::sdk::{self, ServerInfo};
use serde::{Deserialize, de::DeserializeOwned};

use crate::config::{AgentAddress, limits::SDK_FILE_BYTES};

/// The SDK's description of itself, if the agent is built on one.
pub(super) fn server_info(agent: &AgentAddress) -> Option<ServerInfo> {
    let AgentAddress::Unix(socket) = agent else { return None };
    read_json(&socket.with_file_name(sdk::SERVER_INFO_FILE))
}

/// The hashes that the agent has recorded of its peers' cards, by the peer's name.
pub(crate) fn peer_card_hashes(agent: &AgentAddress) -> HashMap<String, String> {
    #[derive(Deserialize)]
    struct Record {
        hash: String,
    }
    let path = match agent {
        AgentAddress::Unix(socket) => socket.with_file_name(sdk::PEER_HASHES_FILE),
        AgentAddress::Tcp { .. } => Path::new(sdk::RUN_DIRECTORY).join(sdk::PEER_HASHES_FILE),
    };
    let records: HashMap<String, Record> = read_json(&path).unwrap_or_default();
    records.into_iter().map(|(peer, record)| (peer, record.hash)).collect()
}

/// The file is small and, in a pod, in memory, so reading it needs no other thread.
fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    fs::metadata(path).ok().filter(|it| it.is_file() && it.len() <= SDK_FILE_BYTES)?;
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}
