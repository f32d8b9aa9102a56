//! The directory that stands for the mounted Secret of API keys. Running brokers notice changes.
//!
//! Keys are revoked in a step of their own, which needs no free space and no valid set.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use kynomesh_os::file;

/// Makes the directory hold just these files.
pub(crate) fn write(directory: &Path, by_caller: &BTreeMap<String, String>) -> io::Result<()> {
    fs::create_dir_all(directory)?;
    for (caller, keys) in by_caller {
        let path = directory.join(caller);
        if fs::read(&path).ok().as_deref() != Some(keys.as_bytes()) {
            file::replace(&path, keys.as_bytes())?;
        }
    }
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if !by_caller.contains_key(&*entry.file_name().to_string_lossy()) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

/// Revokes each key for which `is_kept(caller, key)` is false. An error for one caller does not
/// stop the others.
pub(crate) fn revoke(directory: &Path, is_kept: impl Fn(&str, &str) -> bool) -> io::Result<()> {
    if !directory.try_exists()? {
        return Ok(());
    }
    let mut outcome = Ok(());
    for entry in fs::read_dir(directory)? {
        let (caller, path) = entry.map(|it| (it.file_name().display().to_string(), it.path()))?;
        // If not even that can be written, the caller loses its other keys too, for now.
        let revoked = blank_lines(&path, |key| is_kept(&caller, key));
        outcome = outcome.and(revoked.or_else(|_| fs::remove_file(&path)));
    }
    outcome
}

/// Overwrites lines with spaces. The file keeps its length, so no reader sees a part of a key.
fn blank_lines(path: &Path, is_kept: impl Fn(&str) -> bool) -> io::Result<()> {
    let old = fs::read_to_string(path)?;
    let blank = |line: &str| match line.trim() {
        key if key.is_empty() || is_kept(key) => line.to_owned(),
        key => line.replace(key, &" ".repeat(key.len())),
    };
    let new: String = old.split_inclusive(['\n', '\r']).map(blank).collect();
    if new != old {
        File::options().write(true).open(path)?.write_all(new.as_bytes())?;
    }
    Ok(())
}
