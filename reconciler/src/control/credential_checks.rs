//! Remembers which credentials have been found good. A check takes several signatures, and each
//! event of a set would otherwise repeat all of them.

use std::{cell::RefCell, collections::HashSet, time::SystemTime};

use kynomesh_api::fingerprint;
use kynomesh_trust::{self as trust, Credential};

use crate::render::credentials::CertificateSpec;

/// The fingerprint of all that each passed check has depended on, but for the time.
#[derive(Default)]
pub(super) struct CredentialChecks(RefCell<HashSet<String>>);

impl CredentialChecks {
    pub(super) fn is_authority(&self, authority: &Credential) -> bool {
        self.check(fingerprint(&[&authority.cert, &authority.key]), || {
            trust::is_authority(authority)
        })
    }

    pub(super) fn accepts(
        &self,
        wanted: &CertificateSpec,
        own: &Credential,
        authority: &Credential,
        now: SystemTime,
    ) -> bool {
        let inputs = fingerprint(&(&wanted.names, &own.cert, &own.key, &authority.cert));
        self.check(inputs, || wanted.accepts(own, authority, now))
    }

    /// Call it often, so that a certificate is seen to grow old.
    pub(super) fn forget(&self) {
        self.0.take();
    }

    fn check(&self, inputs: String, is_good: impl FnOnce() -> bool) -> bool {
        let mut passed = self.0.borrow_mut();
        passed.contains(&inputs) || is_good() && passed.insert(inputs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::render::{
        credentials::{SHORT_LIFETIME, daemon_identity, journal_identity},
        meta::Scope,
    };

    #[test]
    fn a_check_that_has_passed_vouches_for_nothing_else_and_only_until_it_is_forgotten() {
        let (checks, now) = (CredentialChecks::default(), SystemTime::now());
        let scope = Scope { namespace: "n".into(), prefix: "s".into(), set: None };
        let [authority, other] = [(); 2].map(|()| trust::new_authority(now).unwrap());
        let wanted = daemon_identity(&scope);
        let own = wanted.issue(&authority, now).unwrap();
        assert!(checks.is_authority(&authority) && checks.accepts(&wanted, &own, &authority, now));

        let with_other_key = |it: &Credential| Credential { key: other.key.clone(), ..it.clone() };
        assert!(!checks.is_authority(&with_other_key(&authority)));
        assert!(!checks.accepts(&wanted, &with_other_key(&own), &authority, now));
        assert!(!checks.accepts(&wanted, &own, &other, now));
        assert!(!checks.accepts(&journal_identity(&scope), &own, &authority, now));

        assert!(checks.accepts(&wanted, &own, &authority, now + SHORT_LIFETIME));
        checks.forget();
        assert!(!checks.accepts(&wanted, &own, &authority, now + SHORT_LIFETIME));
    }
}
