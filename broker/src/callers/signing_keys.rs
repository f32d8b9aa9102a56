//! An issuer's public keys, and the check of one token against them.

use jsonwebtoken::{
    Algorithm::{self, *},
    DecodingKey, Header, Validation, decode,
    errors::ErrorKind,
    jwk::{Jwk, PublicKeyUse},
};
use kynomesh_a2a::Caller;
use kynomesh_proto::security::JwtIssuer;
use serde::Deserialize;
use serde_json::Value;

use super::claims::{first_missing, has_any};
use crate::config::limits::SUBJECT_BYTES;

/// None of these has a shared secret, so a public key can never be used to sign.
pub(super) const ALGORITHMS: [Algorithm; 9] =
    [RS256, RS384, RS512, PS256, PS384, PS512, ES256, ES384, EdDSA];
/// How far the issuer's clock may be ahead of ours, and how long a token is taken after its end.
const EARLY_SECONDS: u64 = 60;
const LATE_SECONDS: u64 = 5;

#[derive(PartialEq)]
pub(super) struct SigningKeys(Vec<Jwk>);

pub(super) struct Verified {
    pub(super) caller: Caller,
    /// In seconds since 1970.
    pub(super) expires_at: u64,
    pub(super) claims: Value,
}

impl SigningKeys {
    /// Reads a JSON Web Key Set. A key of a kind that is not known here spoils none of the others.
    pub(super) fn read(set: &Value) -> Result<Self, String> {
        let all = set["keys"].as_array().into_iter().flatten().filter(|key| key["kty"] != "oct");
        let is_for_signing = |key: &Jwk| {
            key.common.public_key_use.as_ref().is_none_or(|it| *it == PublicKeyUse::Signature)
        };
        let keys: Vec<_> = all.flat_map(Jwk::deserialize).filter(is_for_signing).collect();
        if keys.is_empty() {
            Err("it lists no public key for signatures".into())
        } else {
            Ok(Self(keys))
        }
    }

    /// Those that could have signed a token with this header.
    pub(super) fn for_header(&self, header: &Header) -> impl Iterator<Item = &Jwk> {
        self.0.iter().filter(|key| header.kid.is_none() || key.common.key_id == header.kid)
    }

    /// The error says why the token is refused, and holds none of it.
    pub(super) fn verify(
        &self,
        token: &[u8],
        header: &Header,
        issuer: &JwtIssuer,
    ) -> Result<Verified, String> {
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "iss"]);
        validation.set_issuer(&[&issuer.issuer]);
        (validation.leeway, validation.validate_nbf, validation.validate_aud) =
            (EARLY_SECONDS, true, false);
        validation.reject_tokens_expiring_in_less_than = EARLY_SECONDS - LATE_SECONDS;
        let mut claims = Err("the issuer has no key for its id and its algorithm".to_owned());
        let allows_algorithm =
            |key: &&Jwk| key.common.key_algorithm.is_none_or(|it| it == header.alg.into());
        for key in self.for_header(header).filter(allows_algorithm).flat_map(DecodingKey::from_jwk)
        {
            let decode = || decode::<Value>(token, &key, &validation).map(|it| it.claims);
            claims = claims.or_else(|_| decode().map_err(|error| in_words(error.kind())));
        }
        let (claims, claim) = (claims?, issuer.claim.as_deref().unwrap_or("sub"));
        // Cognito's access tokens have no `aud`.
        let audience = if claims.get("aud").is_none() { "client_id" } else { "aud" };
        if !has_any(&claims, audience, &issuer.audiences) {
            return Err("its audience is not listed".to_owned());
        }
        if let Some(name) = first_missing(&claims, &issuer.require) {
            return Err(format!("its {name} has none of the required values"));
        }
        let subject = claims[claim].as_str().filter(|it| (1..=SUBJECT_BYTES).contains(&it.len()));
        let subject = subject
            .ok_or_else(|| format!("its {claim} is no text of 1 to {SUBJECT_BYTES} bytes"))?;
        let expires_at = claims["exp"].as_f64().unwrap_or_default() as u64;
        Ok(Verified { caller: Caller::of_token(&issuer.issuer, subject), expires_at, claims })
    }
}

/// The library's own texts may quote the token.
fn in_words(error: &ErrorKind) -> String {
    match error {
        ErrorKind::ExpiredSignature => "it has expired".to_owned(),
        ErrorKind::ImmatureSignature => "its nbf is yet to come; check the clocks".to_owned(),
        ErrorKind::InvalidSignature => "its signature is wrong".to_owned(),
        ErrorKind::MissingRequiredClaim(name) => format!("it has no {name}"),
        _ => "it is malformed, or does not fit its key".to_owned(),
    }
}
