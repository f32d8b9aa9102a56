//! The Secrets that hold certificates, and when each has to be renewed.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Secret, SecretVolumeSource, Volume},
};
use kube::ResourceExt;
use kynomesh_api::names;
use kynomesh_trust::{
    self as trust, CA_FILE, CERT_FILE, Credential, KEY_FILE, LONG_LIFETIME, Purpose,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    agent::AgentRenderer,
    build::build,
    meta::{self, Labels, Scope},
};

/// The version of our Secrets' layout: PEM under `tls.crt`, `tls.key` and `ca.crt`, or the journal's
/// key under `key`.
pub(crate) const FORMAT: (&str, &str) = ("kynomesh.kyno.sh/format", "1");
const DAY: Duration = Duration::from_secs(24 * 3600);
/// The lifetime of certificates that can be renewed without a restart.
pub(crate) const SHORT_LIFETIME: Duration = DAY.saturating_mul(90);
/// A certificate is renewed when it has less than this left.
pub(crate) const RENEWAL_MARGIN: Duration = DAY.saturating_mul(30);

/// A certificate that should exist.
pub(crate) struct CertificateSpec {
    /// Its Secret, with no data.
    pub(crate) empty_secret: Secret,
    purpose: Purpose,
    pub(crate) names: Vec<String>,
}

pub(crate) fn authority_name(scope: &Scope) -> String {
    scope.name("ca")
}

pub(crate) fn empty_authority_secret(scope: &Scope) -> Secret {
    empty_secret(scope, &authority_name(scope), scope.labels(&[]))
}

/// The ConfigMap with the authority's certificate, for clients that verify a broker.
pub(crate) fn ca_config_map(scope: &Scope, authority: Option<&Credential>) -> Value {
    let data = authority.map(|it| BTreeMap::from([(CA_FILE.to_owned(), it.cert.clone())]));
    scope.object(&authority_name(scope), scope.labels(&[]), build!(ConfigMap { data }))
}

pub(crate) fn daemon_identity(scope: &Scope) -> CertificateSpec {
    identity(scope, &scope.name(names::DAEMON), names::DAEMON, trust::DAEMON_NAME)
}

pub(crate) fn journal_identity(scope: &Scope) -> CertificateSpec {
    identity(scope, &scope.journal_name(), names::JOURNAL, trust::JOURNAL_NAME)
}

/// No pod mounts it. Whoever may read it can read all of the set's tasks.
pub(crate) fn operator_identity(scope: &Scope) -> CertificateSpec {
    let labels = scope.labels(&[(meta::COMPONENT, names::JOURNAL)]);
    CertificateSpec {
        empty_secret: empty_secret(scope, &names::operator_secret_name(&scope.prefix), labels),
        purpose: Purpose::Identity,
        names: vec![trust::OPERATOR_NAME.to_owned()],
    }
}

fn identity(scope: &Scope, workload: &str, component: &str, name: &str) -> CertificateSpec {
    let labels = scope.labels(&[(meta::COMPONENT, component)]);
    CertificateSpec {
        empty_secret: empty_secret(scope, &names::child_name(workload, "identity"), labels),
        purpose: Purpose::Identity,
        names: vec![name.to_owned()],
    }
}

pub(crate) fn broker_identity(renderer: &AgentRenderer) -> CertificateSpec {
    let names = vec![trust::broker_name(&renderer.deploy.spec.agent.name)];
    CertificateSpec {
        empty_secret: empty_agent_secret(renderer, "identity"),
        purpose: Purpose::Identity,
        names,
    }
}

pub(crate) fn serving(renderer: &AgentRenderer) -> CertificateSpec {
    let names =
        [renderer.service_names(), ["localhost", "127.0.0.1", "::1"].map(String::from).into()];
    // A name such as `service.2024` is not valid in TLS. A certificate with it would never verify,
    // and would be reissued for ever.
    let names = names.into_iter().flatten().filter(|name| trust::is_name(name)).collect();
    CertificateSpec {
        empty_secret: empty_agent_secret(renderer, "tls"),
        purpose: Purpose::Serving,
        names,
    }
}

fn empty_agent_secret(renderer: &AgentRenderer, suffix: &str) -> Secret {
    let name = names::child_name(&renderer.deploy.name_any(), suffix);
    empty_secret(&renderer.scope(), &name, renderer.labels(&[]))
}

fn empty_secret(scope: &Scope, name: &str, labels: Labels) -> Secret {
    let mut metadata = scope.metadata(name, labels);
    metadata.annotations = Some(meta::labels(&[FORMAT]));
    build!(Secret { metadata, type_: "kubernetes.io/tls" })
}

/// The certificate and the key in a Secret's data.
pub(crate) fn read_credential(data: &Value) -> Option<Credential> {
    unpack(&Files::deserialize(data).ok()?, CERT_FILE, KEY_FILE)
}

/// The data of a Secret.
pub(crate) type Files = BTreeMap<String, ByteString>;

pub(crate) fn pack<const N: usize>(files: [(&str, &String); N]) -> Files {
    files.map(|(file, pem)| (file.to_owned(), ByteString(pem.clone().into()))).into()
}

pub(crate) fn unpack(files: &Files, cert: &str, key: &str) -> Option<Credential> {
    let text = |file| String::from_utf8(files.get(file)?.0.clone()).ok();
    Some(Credential { cert: text(cert)?, key: text(key)? })
}

pub(crate) fn with_credential(empty: &Secret, own: &Credential, authority: &Credential) -> Value {
    let files = [(CERT_FILE, &own.cert), (KEY_FILE, &own.key), (CA_FILE, &authority.cert)];
    json!(build!(Secret { data: pack(files), ..empty.clone() }))
}

impl CertificateSpec {
    pub(super) fn volume(&self, name: &str) -> Volume {
        let secret = build!(SecretVolumeSource { secret_name: self.empty_secret.name_any() });
        build!(Volume { name, secret })
    }

    pub(crate) fn accepts(
        &self,
        own: &Credential,
        authority: &Credential,
        now: SystemTime,
    ) -> bool {
        trust::is_valid(own, authority, &self.names, now + RENEWAL_MARGIN)
    }

    pub(crate) fn issue(
        &self,
        authority: &Credential,
        now: SystemTime,
    ) -> Result<Credential, rcgen::Error> {
        let lifetime =
            if self.purpose == Purpose::Identity { SHORT_LIFETIME } else { LONG_LIFETIME };
        trust::issue(authority, self.purpose, &self.names, now, lifetime)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_certificate_is_good_in_a_namespace_of_digits() {
        let (now, mut deploy) =
            (SystemTime::now(), kynomesh_api::AgentDeploy::new("a", Default::default()));
        deploy.metadata.namespace = Some("2024".into());
        let (wanted, authority) = (
            serving(&AgentRenderer { deploy: &deploy, is_in_set: false }),
            trust::new_authority(now).unwrap(),
        );
        assert!(wanted.accepts(&wanted.issue(&authority, now).unwrap(), &authority, now));
    }

    #[test]
    fn a_certificate_is_kept_until_it_is_old_or_wrong() {
        let now = SystemTime::now();
        let [authority, other_authority] = [(); 2].map(|()| trust::new_authority(now).unwrap());
        let wanted =
            daemon_identity(&Scope { namespace: "n".into(), prefix: "s".into(), set: None });
        let issued = wanted.issue(&authority, now).unwrap();
        let own =
            read_credential(&with_credential(&wanted.empty_secret, &issued, &authority)["data"])
                .unwrap();

        assert!(wanted.accepts(&own, &authority, now + 59 * DAY));
        assert!(!wanted.accepts(&own, &authority, now + 61 * DAY));
        assert!(!wanted.accepts(&own, &other_authority, now));
        assert!(!wanted.accepts(
            &Credential { key: other_authority.key.clone(), ..own.clone() },
            &authority,
            now
        ));
        assert!(
            !CertificateSpec { names: vec!["other".into()], ..wanted }
                .accepts(&own, &authority, now)
        );
        assert!(trust::is_authority(&authority));
        assert!(!trust::is_authority(&Credential { key: other_authority.key, ..authority }));
    }
}
