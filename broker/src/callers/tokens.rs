//! Checks bearer tokens, and remembers the good ones, since a signature costs more than a call.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jsonwebtoken::{dangerous::insecure_decode_claims, decode_header, get_current_timestamp};
use kynomesh_a2a::Caller;
use kynomesh_proto::rules::Rule;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use serde_json::Value;
use tokio::{task, time::Instant};
use tracing::{debug, info};

use super::{
    issuer::Issuer,
    permissions::Permissions,
    signing_keys::{ALGORITHMS, SigningKeys},
};
use crate::{
    config::{Security, limits::TOKEN_BYTES},
    net::Fault,
};

/// Past this many, those that are used least are forgotten.
const REMEMBERED_TOKENS: usize = 2048;
const LOG_PERIOD: Duration = Duration::from_secs(60);

pub(super) struct Tokens {
    issuers: Vec<Arc<Issuer>>,
    rules: Vec<Rule>,
    /// By the end of the signature, which is quicker to hash than the whole token.
    remembered: Cache<[u8; 16], Arc<GoodToken>>,
    /// When each cause of a refusal was last logged. Those are few, and hold nothing of a token.
    logged: Mutex<HashMap<String, Instant>>,
}

/// It stays good until it expires, or until its issuer's keys change.
struct GoodToken {
    token: Box<[u8]>,
    holder: (Arc<Caller>, Permissions),
    expires_at: u64,
    issuer: Arc<Issuer>,
    keys: Arc<SigningKeys>,
}

impl Tokens {
    pub(super) fn new(security: &Security) -> Option<Self> {
        let issuers: Vec<_> =
            security.jwt_issuers.iter().cloned().map(Issuer::new).map(Arc::new).collect();
        (!issuers.is_empty()).then(|| Self {
            issuers,
            rules: security.rules.clone(),
            remembered: Cache::new(REMEMBERED_TOKENS),
            logged: Mutex::default(),
        })
    }

    pub(super) fn start_fetching_keys(&self) {
        self.issuers
            .iter()
            .for_each(|issuer| _ = task::spawn_local(issuer.clone().keep_fetching()));
    }

    pub(super) fn check_keys_are_loaded(&self) -> Result<(), String> {
        self.issuers.iter().find(|issuer| issuer.latest().keys.is_none()).map_or(Ok(()), |issuer| {
            let cause = issuer.latest().failure.clone().unwrap_or("they have yet to come".into());
            Err(format!("no keys of {}: {cause}", issuer.settings.issuer))
        })
    }

    pub(super) async fn verify(&self, token: &[u8]) -> Result<(Arc<Caller>, Permissions), Fault> {
        let end = token
            .last_chunk()
            .filter(|_| token.len() <= TOKEN_BYTES)
            .ok_or(Fault::BadCredential)?;
        if let Some(good) = self.remembered.get(end).filter(|it| it.stands_for(token)) {
            return Ok(good.holder.clone());
        }
        let good = Arc::new(Box::pin(self.verify_anew(token)).await?);
        self.remembered.insert(*end, good.clone());
        Ok(good.holder.clone())
    }

    /// Anyone can send tokens, so each cause is logged only now and then.
    fn log_refusal(&self, cause: &str) {
        let mut logged = self.logged.lock();
        if logged.get(cause).is_some_and(|at| at.elapsed() < LOG_PERIOD) {
            return debug!(cause, "refused a token");
        }
        logged.insert(cause.to_owned(), Instant::now());
        info!(cause, "refused a token");
    }

    async fn verify_anew(&self, token: &[u8]) -> Result<GoodToken, Fault> {
        let refuse = |cause: &str| {
            self.log_refusal(cause);
            Fault::BadCredential
        };
        let header = decode_header(token).ok().filter(|header| ALGORITHMS.contains(&header.alg));
        let header = header.ok_or_else(|| refuse("it is no JWT with an accepted algorithm"))?;
        // The unverified claim only chooses whose keys have to verify it.
        let claims: Value = insecure_decode_claims(token).unwrap_or_default();
        let issuer = self.issuers.iter().find(|it| claims["iss"] == it.settings.issuer);
        let issuer = issuer.ok_or_else(|| refuse("its issuer is not listed"))?.clone();
        let keys_for_it =
            || issuer.latest().keys.clone().filter(|it| it.for_header(&header).next().is_some());
        // A token with no key id does not show that the issuer has a new key, other than by failing.
        let is_signed_by =
            |keys: &Arc<SigningKeys>| keys.verify(token, &header, &issuer.settings).is_ok();
        if keys_for_it().is_none_or(|keys| header.kid.is_none() && !is_signed_by(&keys)) {
            issuer.refresh().await;
        }
        let Some(keys) = keys_for_it() else {
            let has_failed = issuer.latest().failure.is_some();
            return Err(if has_failed {
                Fault::KeysUnavailable
            } else {
                refuse("its key id is unknown")
            });
        };
        let verified = keys.verify(token, &header, &issuer.settings).map_err(|it| refuse(&it))?;
        let holder =
            (verified.caller.into(), Permissions::of_claims(&self.rules, &verified.claims));
        Ok(GoodToken { token: token.into(), holder, expires_at: verified.expires_at, issuer, keys })
    }
}

impl GoodToken {
    fn stands_for(&self, token: &[u8]) -> bool {
        *self.token == *token
            && get_current_timestamp() < self.expires_at
            && self.issuer.latest().keys.as_ref().is_some_and(|keys| Arc::ptr_eq(keys, &self.keys))
    }
}
