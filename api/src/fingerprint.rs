//! A short hash that tells whether a part of a spec has changed.

use aws_lc_rs::digest::{SHA256, digest};
use serde::Serialize;

/// Sixteen hex digits of SHA-256 over the value's JSON, with its keys sorted.
///
/// Saved state holds these hashes, so the result for a given value must never change.
pub fn fingerprint(value: &impl Serialize) -> String {
    let mut json = serde_json::to_value(value).unwrap_or_default();
    json.sort_all_objects();
    let hash = digest(&SHA256, json.to_string().as_bytes());
    hex::encode(&hash.as_ref()[..8])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Container;

    #[test]
    fn unset_fields_play_no_part() {
        let container = Container { image: Some("a".into()), ..Container::default() };
        // printf '{"image":"a"}' | sha256sum
        assert_eq!(fingerprint(&container), "a4db6e5b124155fd");
    }
}
