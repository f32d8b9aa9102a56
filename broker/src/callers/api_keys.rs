//! The API keys in a directory. Each file is named after a caller, and has a key on each line.

use std::{
    collections::{BTreeMap, HashMap},
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use kynomesh_a2a::Caller;
use kynomesh_os::file::read_text;
use parking_lot::RwLock;
use tokio::time::sleep;
use tracing::{info, warn};

use crate::config::limits::KEY_FILE_KIB;

const RELOAD_PERIOD: Duration = Duration::from_secs(1);
/// A change counts once the files have stayed the same for so long. An editor may empty a file
/// before it writes it.
const SETTLE_TIME: Duration = Duration::from_millis(100);
/// No key is longer, so a longer value, such as a token, is not even looked up.
const KEY_BYTES: usize = 256;

type Holders = HashMap<Box<[u8]>, Arc<Caller>>;
/// By its name, each file's text or why it cannot be read.
type Files = BTreeMap<String, Result<String, String>>;

pub(super) struct ApiKeys {
    directory: PathBuf,
    /// Each key's holder, or why there are no keys.
    holders: RwLock<Result<Holders, String>>,
}

impl ApiKeys {
    pub(super) fn new(directory: PathBuf) -> Self {
        Self { directory, holders: RwLock::new(Err("they have yet to be read".to_owned())) }
    }

    /// The table's hash has a random seed, so the time of a lookup tells nothing of any key.
    pub(super) fn holder_of(&self, key: &[u8]) -> Option<Arc<Caller>> {
        self.holders.read().as_ref().ok().filter(|_| key.len() <= KEY_BYTES)?.get(key).cloned()
    }

    pub(super) fn check_loaded(&self) -> Result<(), String> {
        let describe =
            |cause: &String| format!("no API keys in {}: {cause}", self.directory.display());
        self.holders.read().as_ref().map(drop).map_err(describe)
    }

    /// Runs for the life of the broker.
    pub(super) async fn keep_loaded(self: Arc<Self>) {
        let read = || read_files(&self.directory).map_err(|error| error.to_string());
        let mut loaded = read();
        self.load(&loaded);
        loop {
            sleep(RELOAD_PERIOD).await;
            let files = read();
            if files != loaded {
                sleep(SETTLE_TIME).await;
                if files == read() {
                    self.load(&files);
                    loaded = files;
                }
            }
        }
    }

    fn load(&self, files: &Result<Files, String>) {
        let holders = files.as_ref().map_err(String::clone).map(holders_in).and_then(|holders| {
            if holders.is_empty() {
                Err("no file there holds a key".to_owned())
            } else {
                Ok(holders)
            }
        });
        let keys = holders.as_ref().map_or(0, HashMap::len);
        *self.holders.write() = holders;
        match self.check_loaded() {
            Ok(()) => info!(keys, "loaded the API keys"),
            Err(cause) => warn!("{cause}; the broker is unready until there are"),
        }
    }
}

/// Hidden files are left out, which covers the links that Kubernetes keeps in a mounted Secret.
fn read_files(directory: &Path) -> io::Result<Files> {
    let mut files = Files::new();
    for entry in fs::read_dir(directory)? {
        let (name, path) = entry.map(|it| (it.file_name().display().to_string(), it.path()))?;
        if !name.starts_with('.') && !name.ends_with('~') && path.is_file() {
            files.insert(name, read_text(&path, KEY_FILE_KIB).map_err(|error| error.to_string()));
        }
    }
    Ok(files)
}

/// Warns of each line that cannot serve as a key, and never quotes one.
fn holders_in(files: &Files) -> Holders {
    let (mut holders, mut shared) = (Holders::new(), Vec::new());
    for (file, text) in files {
        let caller = Arc::new(Caller::of_key(file));
        let text =
            text.as_deref().inspect_err(|cause| warn!(file, "cannot read these API keys: {cause}"));
        let lines = text.unwrap_or_default().lines().flat_map(|line| line.split('\r'));
        for (line, key) in (1..).zip(lines.map(str::trim)) {
            if key.is_empty() || key.starts_with('#') {
                continue;
            }
            if key.len() > KEY_BYTES || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
                warn!(
                    file,
                    line, "this is no API key; write up to 256 characters of ASCII, with no space"
                );
            } else if holders
                .insert(key.as_bytes().into(), caller.clone())
                .is_some_and(|it| it != caller)
            {
                warn!(file, line, "another caller has this API key too, so it lets neither in");
                shared.push(key);
            }
        }
    }
    shared.into_iter().for_each(|key| _ = holders.remove(key.as_bytes()));
    holders
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_read_however_their_files_were_saved_and_a_doubtful_one_is_not() {
        let directory = tempfile::tempdir().unwrap();
        let utf16: Vec<_> = "\u{feff}c1\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for (name, contents) in [
            ("alice", &b"a1\n\n# the next\r  a2\t\nboth\nnot one"[..]),
            ("bob", b"\xef\xbb\xbfb1\r\nboth"),
            ("carol", &utf16),
            ("empty", b"\n"),
            (".alice.swp", b"hidden"),
        ] {
            fs::write(directory.path().join(name), contents).unwrap();
        }
        let holders = holders_in(&read_files(directory.path()).unwrap());
        let names: BTreeMap<_, _> =
            holders.iter().map(|(key, it)| (str::from_utf8(key).unwrap(), it.name())).collect();
        assert_eq!(
            names,
            [("a1", "key:alice"), ("a2", "key:alice"), ("b1", "key:bob"), ("c1", "key:carol")]
                .into()
        );
    }
}
