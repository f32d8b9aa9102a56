//! The files of JSON that a Kynomesh SDK leaves for the broker.

use std::{fs, path::Path};

use serde::de::DeserializeOwned;

use crate::limits::NOTE_BYTES;

/// It is small and, in a pod, in memory, so reading it needs no other thread.
pub(crate) fn read_note<T: DeserializeOwned>(path: &Path) -> Option<T> {
    fs::metadata(path).ok().filter(|it| it.is_file() && it.len() <= NOTE_BYTES)?;
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}
