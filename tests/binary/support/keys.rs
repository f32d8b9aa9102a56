//! API keys for two callers.

use std::fs;

use tempfile::TempDir;

pub(crate) const ALICE: &str = "alices-key";
pub(crate) const BOB: &str = "bobs-key";

pub(crate) struct Keys(pub(crate) TempDir);

impl Keys {
    pub(crate) fn new() -> Self {
        let keys = Self(TempDir::new().unwrap());
        keys.write("alice", ALICE);
        keys.write("bob", BOB);
        keys
    }

    pub(crate) fn write(&self, caller: &str, keys: &str) {
        fs::write(self.0.path().join(caller), format!("{keys}\n")).unwrap();
    }

    pub(crate) fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    pub(crate) fn flag(&self) -> String {
        format!("--api-keys-dir={}", self.path())
    }

    /// The same as [`Self::flag`].
    pub(crate) fn variable(&self) -> [(&str, &str); 1] {
        [("KYNOMESH_API_KEYS_DIR", self.path())]
    }
}
