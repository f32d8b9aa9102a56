//! Who stands behind a host's request, where many people share one bridge.

use http::{HeaderMap, HeaderName, header::AUTHORIZATION, request::Parts};

/// The headers of a host's request that `--pass-credentials` passes on.
pub const PASSED_HEADERS: [HeaderName; 2] = [AUTHORIZATION, HeaderName::from_static("x-api-key")];

/// The bridge cannot check a credential, so it knows a user only by those very bytes. With the
/// default, all hosts act as the one who has started it.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct User(HeaderMap);

impl User {
    pub(crate) fn of(request: &Parts) -> Self {
        let passed = request.headers.iter().filter(|(name, _)| PASSED_HEADERS.contains(name));
        Self(passed.map(|(name, value)| (name.clone(), value.clone())).collect())
    }

    pub(crate) fn credentials(&self) -> HeaderMap {
        self.0.clone()
    }
}
