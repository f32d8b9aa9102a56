//! Who makes a call, and whether they may. `docs/security.md` says what that stops.

mod access_control;
mod api_keys;
mod claims;
mod issuer;
mod permissions;
mod signing_keys;
mod tokens;

pub(crate) use self::access_control::{Access, AccessControl, Audience, Source};
