//! The settings about callers that a set's spec and a broker's flags have in common.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a broker does with a call that the set's pattern does not provide for.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Eq, Serialize)]
pub enum TopologyMode {
    /// It serves it.
    #[default]
    Off,
    /// It serves it, counts it and logs it.
    Audit,
    /// It refuses it.
    Enforce,
}

/// An issuer whose tokens let a caller in.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct JwtIssuer {
    /// Its URL, exactly as its tokens have it in `iss`.
    pub issuer: String,
    /// A token has to be meant for one of these.
    pub audiences: Vec<String>,
    /// Where its public keys are. The default is what its OpenID configuration says.
    #[serde(rename = "jwksURL", skip_serializing_if = "Option::is_none")]
    pub jwks_url: Option<String>,
    /// The claim that names the caller. The default is `sub`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<String>,
}

/// What stands for the name of a caller who has proved none.
pub const ANONYMOUS: &str = "anonymous";
