//! The hashes that an agent on a Kynomesh SDK has recorded of its peers' cards.

use std::{collections::HashMap, path::Path};

use kynomesh_proto::sdk;
use serde::Deserialize;

use crate::{AgentAddress, agent::read_note};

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
    let records: HashMap<String, Record> = read_note(&path).unwrap_or_default();
    records.into_iter().map(|(peer, record)| (peer, record.hash)).collect()
}
