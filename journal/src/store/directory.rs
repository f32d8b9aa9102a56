//! The directory of an embedded store.

use std::{
    fs::{self, File, OpenOptions, Permissions, TryLockError},
    io::{self, ErrorKind, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use tempfile::NamedTempFile;

use crate::{error::StartError, sql::sqlite};

const STORE_FILE: &str = "journal.db";
const LOCK_FILE: &str = "journal.lock";

/// A directory that no other journal can use while this is held.
pub(crate) struct Directory {
    pub(crate) path: PathBuf,
    /// Held while a connection is opened, since SQLite does not wait for another to set a file up.
    pub(crate) opening: Mutex<()>,
    _lock: File,
}

impl Directory {
    pub(crate) fn lock(path: &Path) -> Result<Self, StartError> {
        let fail = |cause| StartError::Directory(path.into(), cause);
        fs::create_dir_all(path).map_err(fail)?;
        // One with other files is not ours to close. A volume's root may belong to another user.
        if fs::read_dir(path).map_err(fail)?.next().is_none() {
            let _ = fs::set_permissions(path, Permissions::from_mode(0o700));
        }
        let lock = private().create(true).open(path.join(LOCK_FILE)).map_err(fail)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.into(), opening: Mutex::new(()), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(StartError::InUse(path.into())),
            Err(TryLockError::Error(cause)) => Err(fail(cause)),
        }
    }

    /// The store's file. If there is none, this makes an empty one, and a key unless there is one.
    pub(crate) fn store_file(&self, key_file: &Path) -> io::Result<PathBuf> {
        let store = self.path.join(STORE_FILE);
        if !store.try_exists()? {
            if !key_file.try_exists()? {
                make_key(key_file).map_err(|cause| {
                    io::Error::other(format!("cannot make {}: {cause}", key_file.display()))
                })?;
            }
            // SQLite gives its other files the mode of this one.
            private().create_new(true).open(&store)?;
        }
        Ok(store)
    }
}

/// Copies the store in `directory`, which may be in use, to the new file `to`.
pub fn back_up(directory: &Path, to: &Path) -> Result<(), StartError> {
    let fail = |cause: String| StartError::Backup(directory.into(), to.into(), cause);
    let store = directory.join(STORE_FILE);
    let name = to.to_str().ok_or_else(|| fail("the name is not UTF-8".into()))?;
    store.metadata().map_err(|cause| fail(format!("{STORE_FILE}: {cause}")))?;
    let copy = private().create_new(true).open(to).map_err(|cause| match cause.kind() {
        ErrorKind::AlreadyExists => fail("that file exists; name a new one".into()),
        _ => fail(cause.to_string()),
    })?;
    if let Err(cause) = sqlite::copy(&store, name) {
        let _ = fs::remove_file(to);
        return Err(fail(cause.to_string()));
    }
    copy.sync_all().map_err(|cause| fail(cause.to_string()))
}

/// The key is on the disk before anything is encrypted with it.
fn make_key(path: &Path) -> io::Result<()> {
    let mut secret = [0; 32];
    aws_lc_rs::rand::fill(&mut secret).map_err(io::Error::other)?;
    let path = std::path::absolute(path)?;
    let directory = path.parent().unwrap_or(&path);
    let mut file = NamedTempFile::new_in(directory)?;
    file.write_all(hex::encode(secret).as_bytes())?;
    file.as_file().sync_all()?;
    file.persist_noclobber(&path)?;
    File::open(directory)?.sync_all()
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).mode(0o600);
    options
}
