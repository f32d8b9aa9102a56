//! The hashes that an agent on a Kynomesh SDK has recorded of its peers' cards.

use std::{collections::HashMap, fs, path::Path};

use kynomesh_proto::sdk;
use serde::Deserialize;

use crate::{AgentAddress, limits};

#[derive(Deserialize)]
struct Record {
    hash: String,
}

/// By the peer's name. No file, or one that cannot be read, is no record.
pub(super) fn recorded(agent: &AgentAddress) -> HashMap<String, String> {
    let path = match agent {
        AgentAddress::Unix(socket) => socket.with_file_name(sdk::PEER_HASHES_FILE),
        AgentAddress::Tcp { .. } => Path::new(sdk::RUN_DIRECTORY).join(sdk::PEER_HASHES_FILE),
    };
    let read = || {
        fs::metadata(&path)
            .ok()
            .filter(|it| it.is_file() && it.len() <= limits::PEER_HASHES_BYTES)?;
        serde_json::from_slice::<HashMap<String, Record>>(&fs::read(&path).ok()?).ok()
    };
    read().into_iter().flatten().map(|(peer, record)| (peer, record.hash)).collect()
}
