//! Encrypts what is stored, and hashes what is looked up.
//!
//! Stores depend on every label and layout here, so none may change.

use std::{fs::File, io::Read, path::Path};

use aws_lc_rs::{
    aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    error::Unspecified,
    hkdf, hmac, rand,
};
use bytes::Bytes;
use prost::Message;

use crate::error::{Result, StoreError};

const MIN_KEY_BYTES: usize = 32;
const MAX_KEY_BYTES: u64 = 64 << 10;

/// A keyed hash. It stands for an id or a name wherever rows are found by one.
pub(crate) type Hash = [u8; 16];

pub(crate) struct Keys {
    /// The key is never rotated, and GCM-SIV stays safe for far more random nonces than GCM.
    cipher: LessSafeKey,
    hasher: hmac::Key,
}

impl Keys {
    /// Derives the keys from all the bytes of a file.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let fail = |cause: String| {
            StoreError::Failed(format!("cannot use the key file {}: {cause}", path.display()))
        };
        let mut secret = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_KEY_BYTES).read_to_end(&mut secret))
            .map_err(|cause| fail(format!("{cause}; a store can be read only with its own key")))?;
        if secret.len() < MIN_KEY_BYTES {
            return Err(fail(format!("it has {} bytes; give at least 32", secret.len())));
        }
        Self::derive(&secret).map_err(|cause| fail(cause.to_string()))
    }

    fn derive(secret: &[u8]) -> Result<Self, Unspecified> {
        let root = hkdf::Salt::new(hkdf::HKDF_SHA256, b"kynomesh journal").extract(secret);
        let cipher = UnboundKey::from(root.expand(&[b"cipher"], &AES_256_GCM_SIV)?);
        let hasher = root.expand(&[b"hasher"], hmac::HMAC_SHA256)?.into();
        Ok(Self { cipher: LessSafeKey::new(cipher), hasher })
    }

    /// Hashes the `parts` of a `kind` of thing. No two lists of parts give the same input.
    pub(crate) fn hash(&self, kind: &str, parts: &[&[u8]]) -> Hash {
        let mut context = hmac::Context::with_key(&self.hasher);
        for part in [kind.as_bytes()].iter().chain(parts) {
            context.update(&(part.len() as u32).to_be_bytes());
            context.update(part);
        }
        let tag = context.sign();
        std::array::from_fn(|at| tag.as_ref()[at])
    }

    pub(crate) fn task(&self, agent: &str, id: &[u8]) -> Hash {
        self.hash("task", &[agent.as_bytes(), id])
    }

    pub(crate) fn scope(&self, agent: &str, scope: &[u8]) -> Hash {
        self.hash("scope", &[agent.as_bytes(), scope])
    }

    /// Its first half stands for the id, and its second for the scope. So an operator finds a context
    /// in all scopes as one range.
    pub(crate) fn context(&self, scope: &Hash, id: &[u8]) -> Hash {
        let of_id = self.hash("context", &[id]);
        std::array::from_fn(|at| if at < of_id.len() / 2 { of_id[at] } else { scope[at] })
    }

    /// The least and the greatest hash that a context with this id can have.
    pub(crate) fn context_range(&self, id: &[u8]) -> [Hash; 2] {
        [u8::MIN, u8::MAX].map(|byte| self.context(&[byte; _], id))
    }

    /// Whose share of the store something counts in: the verified caller's, or else the scope's.
    pub(crate) fn holder(&self, agent: &str, scope: &[u8], caller: &str) -> Hash {
        if caller.is_empty() { self.scope(agent, scope) } else { self.caller(caller) }
    }

    pub(crate) fn caller(&self, name: &str) -> Hash {
        self.hash("caller", &[name.as_bytes()])
    }

    pub(crate) fn replica(&self, agent: &str, name: &str) -> i64 {
        let hash = self.hash("replica", &[agent.as_bytes(), name.as_bytes()]);
        i128::from_be_bytes(hash) as i64
    }

    /// Encrypts `text`, so that it opens only at the same `place`.
    pub(crate) fn seal(&self, place: &[u8], mut text: Vec<u8>) -> Result<Vec<u8>> {
        let mut seal = || {
            let mut nonce = [0; NONCE_LEN];
            rand::fill(&mut nonce)?;
            text.reserve_exact(AES_256_GCM_SIV.tag_len() + NONCE_LEN);
            let unique = Nonce::assume_unique_for_key(nonce);
            self.cipher.seal_in_place_append_tag(unique, Aad::from(place), &mut text)?;
            text.extend(nonce);
            Ok(())
        };
        seal().map_err(|Unspecified| StoreError::Failed("cannot encrypt a record".into()))?;
        Ok(text)
    }

    pub(crate) fn open(&self, place: &[u8], mut sealed: Vec<u8>) -> Result<Vec<u8>> {
        let mut open = || {
            let (text, nonce) = sealed.split_last_chunk_mut()?;
            let nonce = Nonce::assume_unique_for_key(*nonce);
            Some(self.cipher.open_in_place(nonce, Aad::from(place), text).ok()?.len())
        };
        let length = open().ok_or_else(|| StoreError::Damaged("a record was altered".into()))?;
        sealed.truncate(length);
        Ok(sealed)
    }

    pub(crate) fn open_message<T: Message + Default>(
        &self,
        place: &[u8],
        sealed: Vec<u8>,
    ) -> Result<T> {
        let text = Bytes::from(self.open(place, sealed)?);
        T::decode(text).map_err(|cause| StoreError::Damaged(cause.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_opens_only_unaltered_at_its_place_and_with_its_key() {
        let [keys, others] = [[1; 32], [2; 32]].map(|secret| Keys::derive(&secret).unwrap());
        let sealed = keys.seal(b"here", b"text".to_vec()).unwrap();
        assert_eq!(keys.open(b"here", sealed.clone()).unwrap(), b"text");
        assert_ne!(keys.seal(b"here", b"text".to_vec()).unwrap(), sealed);
        assert!(keys.open(b"there", sealed.clone()).is_err());
        assert!(others.open(b"here", sealed.clone()).is_err());
        assert!((1..=sealed.len()).all(|cut| keys.open(b"here", sealed[cut..].to_vec()).is_err()));
        assert_ne!(keys.task("ab", b"c"), keys.task("a", b"bc"));
        assert_ne!(keys.task("a", b"b"), others.task("a", b"b"));
    }
}
