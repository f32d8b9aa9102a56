//! Prepares a replica's run directory: its topology file, and the set's CA certificate.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use kynomesh_os::file;
use kynomesh_proto::{sdk::TOPOLOGY_FILE, topology::Topology};
use kynomesh_trust::CA_FILE;

/// Writable by all, since the agent may run as any user. Setgid gives its sockets the directory's
/// group, which is the broker's.
const SHARED_WITH_GROUP: u32 = 0o2777;

/// Why a run directory could not be prepared.
#[derive(Debug, thiserror::Error)]
#[error("cannot prepare {}: {cause}", path.display())]
pub struct PrepareError {
    path: PathBuf,
    cause: io::Error,
}

/// Creates `directory` if it is absent, and writes its files. It is idempotent.
pub fn prepare(
    directory: &Path,
    topology: &Topology,
    ca: Option<&Path>,
) -> Result<(), PrepareError> {
    let at = |path: &Path| {
        let path = path.to_owned();
        |cause| PrepareError { path, cause }
    };
    if !directory.exists() {
        fs::create_dir_all(directory)
            .and_then(|()| {
                fs::set_permissions(directory, Permissions::from_mode(SHARED_WITH_GROUP))
            })
            .map_err(at(directory))?;
    }
    if let Some(ca) = ca {
        let copy = directory.join(CA_FILE);
        file::replace(&copy, &fs::read(ca).map_err(at(ca))?).map_err(at(&copy))?;
    }
    let path = directory.join(TOPOLOGY_FILE);
    let json = serde_json::to_vec(topology).map_err(io::Error::from);
    json.and_then(|json| file::replace(&path, &json)).map_err(at(&path))
}
