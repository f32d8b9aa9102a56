//! Checks the protocol version that a request asks for (§3.6).

use a2a::{A2AError, SVC_PARAM_VERSION, VERSION, error_code};
use axum::{extract::Query, http::request::Parts};

/// What a request that names no version asks for.
const IMPLIED_VERSION: &str = "0.3";

/// The version is in a header or in the query. Its major and minor numbers both have to match.
pub(super) fn check(head: &Parts) -> Result<(), A2AError> {
    let header = head.headers.get(SVC_PARAM_VERSION).filter(|value| !value.is_empty());
    let header = header.map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
    let requested = header.or_else(|| from_query(head));
    let requested = requested.as_deref().unwrap_or(IMPLIED_VERSION);
    if requested.split('.').take(2).eq(VERSION.split('.')) {
        return Ok(());
    }
    let text = format!("A2A {requested} is not supported; send {SVC_PARAM_VERSION}: {VERSION}");
    Err(A2AError::new(error_code::VERSION_NOT_SUPPORTED, text))
}

fn from_query(head: &Parts) -> Option<String> {
    let Query(pairs) = Query::<Vec<(String, String)>>::try_from_uri(&head.uri).ok()?;
    let (_, version) =
        pairs.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(SVC_PARAM_VERSION))?;
    (!version.is_empty()).then_some(version)
}
