//! Merges an agent's own settings with those of a template.

use std::collections::BTreeMap;

/// Whichever is set, or `merge` of both.
pub(crate) fn merge_options<T>(
    own: Option<T>,
    fallback: Option<T>,
    merge: fn(T, T) -> T,
) -> Option<T> {
    match (own, fallback) {
        (Some(own), Some(fallback)) => Some(merge(own, fallback)),
        (own, fallback) => own.or(fallback),
    }
}

type Map<V> = Option<BTreeMap<String, V>>;

/// The entries of both maps. For a key that both have, `own` wins.
pub(crate) fn merge_maps<V>(own: Map<V>, fallback: Map<V>) -> Map<V> {
    merge_options(own, fallback, |own, fallback| fallback.into_iter().chain(own).collect())
}
