//! A call that asks for a slot: whose it is, how long it may wait, and why it may get none.

use std::{net::IpAddr, time::Duration};

use kynomesh_a2a::CallInfo;
use siphasher::sip::SipHasher13;
use tokio::time::Instant;

/// The most by which a refusal comes before the caller's own deadline, so that the caller gets it.
const DEADLINE_MARGIN: Duration = Duration::from_millis(100);

/// The hash of a caller's name. Slots are shared and limited by it.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CallerKey(pub(crate) u64);

impl CallerKey {
    /// For a slot that is counted against no caller.
    pub(crate) const NOBODY: Self = Self(0);

    /// The verified caller, or else the A2A tenant, or else the address. Brokers of different
    /// releases have to agree on this.
    pub(crate) fn of(call: &CallInfo, address: impl FnOnce() -> Option<IpAddr>) -> Self {
        let hash = |kind, name: &[u8]| Self(SipHasher13::new_with_keys(kind, 0).hash(name).max(1));
        match &call.identity {
            Some(caller) => hash(0, caller.name().as_bytes()),
            None if !call.tenant.is_empty() => hash(1, &call.tenant),
            None => match address() {
                Some(IpAddr::V4(ip)) => hash(2, &ip.octets()),
                Some(IpAddr::V6(ip)) => hash(2, &ip.octets()),
                None => hash(2, &[]),
            },
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Applicant {
    pub(crate) caller: CallerKey,
    /// When it began to wait, at this broker or at another.
    pub(crate) since: Instant,
    /// When it gives up.
    pub(crate) until: Instant,
}

impl Applicant {
    /// `timeout` is the caller's own, from now on.
    pub(crate) fn new(
        caller: CallerKey,
        waited: Duration,
        max_wait: Duration,
        timeout: Option<Duration>,
    ) -> Self {
        let (now, waited) = (Instant::now(), waited.min(max_wait));
        let own = timeout.map_or(Duration::MAX, |it| it - DEADLINE_MARGIN.min(it / 10));
        let since = now.checked_sub(waited).unwrap_or(now);
        Self { caller, since, until: now + own.min(max_wait - waited) }
    }
}

/// Why a call gets no permit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Refusal {
    /// Every slot is in use, and there is no queue.
    CapReached,
    /// The queue is full, or the call's time in it is over.
    NoTurn { retry_seconds: u16 },
    /// Its caller holds as many slots as one caller may.
    CallerAtLimit { retry_seconds: u16 },
}

#[cfg(test)]
mod tests {
    use kynomesh_a2a::Caller;

    use super::*;

    #[test]
    fn a_verified_name_counts_before_a_tenant_and_a_tenant_before_an_address() {
        let key = |name: Option<&str>, tenant: &str, host: u8| {
            let identity = name.map(|it| Caller::of_key(it).into());
            let call = CallInfo { identity, tenant: tenant.into(), ..CallInfo::default() };
            CallerKey::of(&call, || Some([10, 0, 0, host].into()))
        };
        assert_eq!(key(Some("a"), "t", 1), key(Some("a"), "u", 2));
        assert_eq!(key(None, "t", 1), key(None, "t", 2));
        assert_ne!(key(None, "", 1), key(None, "", 2));
        assert_ne!(key(None, "key:a", 1), key(Some("a"), "", 1));
    }
}
