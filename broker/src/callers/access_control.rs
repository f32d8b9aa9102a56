//! Decides who makes a request from its head, and then whether that caller may make it.

use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue, header};
use kynomesh_a2a::{CallInfo, Caller};
use kynomesh_proto::security::TopologyMode;
use tokio::task;

use super::{api_keys::ApiKeys, permissions::Permissions, tokens::Tokens};
use crate::{
    config::Security,
    net::Fault,
    telemetry::{CallerCounts, Decision},
};

const API_KEY: HeaderName = HeaderName::from_static("x-api-key");
/// Some servers route by these, in place of the path or the method that has been checked.
const ROUTE_OVERRIDES: [&str; 5] = [
    "x-original-url",
    "x-rewrite-url",
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
];

/// All workers share it.
pub(crate) struct AccessControl {
    security: Security,
    keys: Option<Arc<ApiKeys>>,
    tokens: Option<Tokens>,
    counts: Arc<CallerCounts>,
}

/// What the head of a request has shown.
pub(crate) struct Access {
    pub(crate) caller: Option<Arc<Caller>>,
    pub(crate) refusal: Option<Fault>,
    permissions: Permissions,
    /// Absent if the request is not counted here.
    decision: Option<Decision>,
}

impl Access {
    /// For a request that is not checked.
    pub(crate) fn granted_to(caller: Option<Arc<Caller>>) -> Self {
        Self { caller, refusal: None, permissions: Permissions::ALL, decision: None }
    }

    /// Whether the caller is let in, but not for everything.
    pub(crate) fn depends_on_operation(&self) -> bool {
        self.refusal.is_none() && self.permissions != Permissions::ALL
    }
}

/// Who may make a request.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Audience {
    Callers,
    /// Anyone may fetch the public card, or send a preflight.
    Public,
    /// Anyone may use an open path too, and may have a credential that is the agent's to check.
    OpenPath,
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
            tokens: Tokens::new(security),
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

    /// Whether the operator has opened this path.
    pub(crate) fn is_open_path(&self, path: &str) -> bool {
        self.security.open_paths.iter().any(|open| open.matches(path))
    }

    /// `known` is the caller if a broker has vouched for it. Our API keys are taken out of `headers`.
    /// Call [`Self::conclude`] once the request has been read.
    pub(crate) async fn check(
        &self,
        known: Option<Arc<Caller>>,
        headers: &mut HeaderMap,
        audience: Audience,
        source: Source,
    ) -> Access {
        let (caller, permissions, unproven) = match self.identify(known, headers).await {
            Ok((caller, permissions)) => (caller, permissions, None),
            Err(fault) => (None, Permissions::NONE, Some(fault)),
        };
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
        if audience == Audience::OpenPath || permissions != Permissions::ALL {
            ROUTE_OVERRIDES.iter().for_each(|name| _ = headers.remove(*name));
        }
        match audience {
            Audience::Callers => {
                let decision = (source == Source::Caller).then_some(decision);
                return Access { caller, refusal, permissions, decision };
            }
            // They may hold a key of ours that this broker does not know.
            Audience::Public if refusal.is_some() => {
                headers.remove(API_KEY);
                headers.remove(header::AUTHORIZATION);
            }
            Audience::Public | Audience::OpenPath => {}
        }
        Access::granted_to(caller)
    }

    /// Counts the request, and returns its refusal. With no `call`, only a caller who may do
    /// nothing at all is outside the rules.
    pub(crate) fn conclude(&self, access: &Access, call: Option<&CallInfo>) -> Option<Fault> {
        let is_covered =
            call.map_or(access.permissions != Permissions::NONE, |it| access.permissions.cover(it));
        let is_outside_rules = access.refusal.is_none() && !is_covered;
        if let Some(decision) = access.decision {
            let decision = if is_outside_rules { Decision::Denied } else { decision };
            self.counts.count(access.caller.as_deref(), decision);
        }
        access.refusal.or(is_outside_rules.then_some(Fault::NotInRules))
    }

    async fn identify(
        &self,
        known: Option<Arc<Caller>>,
        headers: &mut HeaderMap,
    ) -> Result<(Option<Arc<Caller>>, Permissions), Fault> {
        let rules = &self.security.rules;
        // A sibling passes on a token's name, and the rules may ask for its other claims.
        let known =
            known.filter(|it| !it.has_token() || rules.iter().all(|it| it.require.is_none()));
        if known.is_none() && self.needs_credential() {
            let (caller, permissions) = self.authenticate(headers).await?;
            return Ok((Some(caller), permissions));
        }
        let permissions = Permissions::of_name(rules, known.as_deref());
        Ok((known, permissions))
    }

    fn needs_credential(&self) -> bool {
        self.keys.is_some() || self.tokens.is_some()
    }

    /// A key comes before a token, which may be meant for the agent.
    async fn authenticate(
        &self,
        headers: &mut HeaderMap,
    ) -> Result<(Arc<Caller>, Permissions), Fault> {
        if let Some(keys) = &self.keys {
            let in_own_header = take_key(keys, headers, API_KEY, |value| Some(value.as_bytes()));
            let as_bearer = take_key(keys, headers, header::AUTHORIZATION, bearer_token);
            if let Some(caller) = in_own_header.or(as_bearer) {
                let permissions = Permissions::of_name(&self.security.rules, Some(&caller));
                return Ok((caller, permissions));
            }
        }
        let mut authorizations = headers.get_all(header::AUTHORIZATION).iter();
        let token = authorizations.next().and_then(bearer_token);
        let fault = match (token, &self.tokens) {
            // The agent might believe the other one.
            _ if authorizations.next().is_some() => Fault::BadCredential,
            (Some(token), Some(tokens)) => match tokens.verify(token).await {
                Ok(holder) => return Ok(holder),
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
