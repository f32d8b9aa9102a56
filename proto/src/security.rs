//! The settings about callers that a set's spec and a broker's flags have in common.

use std::{collections::BTreeMap, path::PathBuf};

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
    /// Each of these claims has to have one of its values. `scope` and `scp` are split at spaces.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub require: RequiredClaims,
    /// A Secret whose `ca.crt` is the private authority of the server that has its keys.
    #[serde(rename = "caSecretName", skip_serializing_if = "Option::is_none")]
    pub ca_secret_name: Option<String>,
}

/// Claims, each with the values of which a token has to have one.
pub type RequiredClaims = BTreeMap<String, Vec<String>>;

/// What a broker reads each time that it fetches an issuer's keys.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct IssuerFiles {
    /// The certificates of a private authority, which are trusted in place of the system's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_file: Option<PathBuf>,
    /// A bearer token for the server that has the keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_file: Option<PathBuf>,
}

/// Fails if no token could have these claims.
pub fn check_claims(require: &RequiredClaims) -> Result<(), String> {
    for (claim, values) in require {
        if claim.is_empty() || values.is_empty() || values.iter().any(String::is_empty) {
            return Err(format!("no token could have {claim:?}; name a claim and its values"));
        }
    }
    Ok(())
}

/// Issuers at which anyone can get a token for any audience, each with a claim that tells whose
/// token it is.
const PUBLIC_ISSUERS: [(&str, &str); 5] = [
    ("token.actions.githubusercontent.com", "repository_owner_id"),
    ("accounts.google.com", "hd or email"),
    ("gitlab.com", "namespace_id"),
    ("agent.buildkite.com", "organization_slug"),
    ("app.terraform.io", "terraform_organization_id"),
];
/// A stranger's token from such an issuer can have any value of these too.
const CLAIMS_OF_ANYONE: [&str; 3] = ["iss", "aud", "email_verified"];

impl JwtIssuer {
    /// Fails if `require` lets nobody in, or lets in everybody who has an account at a public issuer.
    pub fn check_require(&self) -> Result<(), String> {
        check_claims(&self.require)?;
        let host = self.issuer.trim_start_matches("https://").trim_end_matches('/');
        let is_restricted = self.require.keys().any(|it| !CLAIMS_OF_ANYONE.contains(&it.as_str()));
        match PUBLIC_ISSUERS.iter().find(|(public, _)| host.eq_ignore_ascii_case(public)) {
            Some((host, claim)) if !is_restricted => Err(format!(
                "{host} gives a token to anyone, for any audience; require a claim such as {claim}"
            )),
            _ => Ok(()),
        }
    }
}

/// What stands for the name of a caller who has proved none.
pub const ANONYMOUS: &str = "anonymous";
