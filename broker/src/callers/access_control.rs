//! Decides from a request's head who makes it, and whether that caller may.

use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue, header};
use kynomesh_a2a::Caller;
use kynomesh_proto::security::TopologyMode;
use tokio::task;

use super::{api_keys::ApiKeys, tokens::Tokens};
use crate::{
    config::Security,
    net::Fault,
    telemetry::{CallerCounts, Decision},
};

const API_KEY: HeaderName = HeaderName::from_static("x-api-key");

/// All workers share it.
pub(crate) struct AccessControl {
    security: Security,
    keys: Option<Arc<ApiKeys>>,
    tokens: Option<Tokens>,
    counts: Arc<CallerCounts>,
}

pub(crate) struct Access {
    pub(crate) caller: Option<Arc<Caller>>,
    pub(crate) refusal: Option<Fault>,
}

/// Where a request has come from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Source {
    Caller,
    /// That one has counted it already.
    Sibling,
}

impl AccessControl {
    /// Returns nothing if anyone may call.
    pub(crate) fn new(security: &Security, counts: &Arc<CallerCounts>) -> Option<Self> {
        security.checks_callers().then(|| Self {
            keys: security.api_keys_dir.clone().map(ApiKeys::new).map(Arc::new),
            tokens: Tokens::new(&security.jwt_issuers),
            security: security.clone(),
            counts: counts.clone(),
        })
    }

    /// Starts, on this thread, the tasks that load the keys and keep them up to date.
    pub(crate) fn start_loading_keys(&self) {
        self.keys.iter().for_each(|keys| _ = task::spawn_local(keys.clone().keep_loaded()));
        self.tokens.iter().for_each(Tokens::start_fetching_keys);
    }

    /// Says which keys are missing, and why.
    pub(crate) fn check_keys_are_loaded(&self) -> Result<(), String> {
        self.keys.iter().try_for_each(|keys| keys.check_loaded())?;
        self.tokens.iter().try_for_each(Tokens::check_keys_are_loaded)
    }

    /// `known` is the caller if a broker has vouched for it. Anyone may make a request that `is_public`.
    /// Our API keys are taken out of `headers`.
    pub(crate) async fn check(
        &self,
        known: Option<Arc<Caller>>,
        headers: &mut HeaderMap,
        is_public: bool,
        source: Source,
    ) -> Access {
        let identified = match known {
            Some(caller) => Ok(Some(caller)),
            None if self.needs_credential() => self.authenticate(headers).await.map(Some),
            None => Ok(None),
        };
        let (caller, unproven) = (identified.clone().unwrap_or_default(), identified.err());
        let is_declared = match caller.as_deref().and_then(Caller::agent) {
            Some(agent) => self.security.called_by.iter().any(|name| name == agent),
            None => self.security.is_entry,
        };
        let (decision, refusal) = match self.security.topology {
            TopologyMode::Enforce if !is_declared => (Decision::Denied, Some(Fault::Forbidden)),
            _ if unproven.is_some() => (Decision::Denied, unproven),
            TopologyMode::Audit if !is_declared => (Decision::Audited, None),
            _ => (Decision::Allowed, None),
        };
        if !is_public && source == Source::Caller {
            self.counts.count(caller.as_deref(), decision);
        }
        if is_public && refusal.is_some() {
            // They may hold a key of ours that this broker does not know.
            headers.remove(API_KEY);
            headers.remove(header::AUTHORIZATION);
        }
        Access { caller, refusal: refusal.filter(|_| !is_public) }
    }

    fn needs_credential(&self) -> bool {
        self.keys.is_some() || self.tokens.is_some()
    }

    /// A key comes before a token, which may be meant for the agent.
    async fn authenticate(&self, headers: &mut HeaderMap) -> Result<Arc<Caller>, Fault> {
        if let Some(keys) = &self.keys {
            let in_own_header = take_key(keys, headers, API_KEY, |value| Some(value.as_bytes()));
            let as_bearer = take_key(keys, headers, header::AUTHORIZATION, bearer_token);
            if let Some(caller) = in_own_header.or(as_bearer) {
                return Ok(caller);
            }
        }
        let mut authorizations = headers.get_all(header::AUTHORIZATION).iter();
        let token = authorizations.next().and_then(bearer_token);
        let fault = match (token, &self.tokens) {
            // The agent might believe the other one.
            _ if authorizations.next().is_some() => Fault::BadCredential,
            (Some(token), Some(tokens)) => match tokens.verify(token).await {
                Ok(caller) => return Ok(caller),
                Err(fault) => fault,
            },
            (None, _) if !headers.contains_key(API_KEY) => return Err(Fault::NoCredential),
            _ => Fault::BadCredential,
        };
        let lacks_keys = self.keys.as_ref().is_some_and(|keys| keys.check_loaded().is_err());
        Err(if lacks_keys { Fault::KeysUnavailable } else { fault })
    }
}

/// If a header of this name holds one of our keys, removes it and returns the key's holder.
fn take_key(
    keys: &ApiKeys,
    headers: &mut HeaderMap,
    name: HeaderName,
    key_in: fn(&HeaderValue) -> Option<&[u8]>,
) -> Option<Arc<Caller>> {
    let holder =
        headers.get_all(&name).iter().filter_map(key_in).find_map(|key| keys.holder_of(key))?;
    headers.remove(name);
    Some(holder)
}

fn bearer_token(authorization: &HeaderValue) -> Option<&[u8]> {
    let (scheme, token) = authorization.as_bytes().split_at_checked("bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"bearer ").then(|| token.trim_ascii())
}
