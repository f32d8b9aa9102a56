//! The public items of `kynomesh_init_peers`.

use std::{error::Error, path::Path};

use kynomesh_init_peers::*;
use kynomesh_proto::topology::Topology;

const _: fn(&Path, &Topology, Option<&Path>) -> Result<(), PrepareError> = prepare;

implements!(PrepareError: Error, Send, Sync);
