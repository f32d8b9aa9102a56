//! The Secrets that hold certificates, and when each has to be made anew.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use k8s_openapi::ByteString;
use kube::ResourceExt;
use kynomesh_api::names;
use kynomesh_proto::trust::{self, CA_FILE, CERT_FILE, Credential, KEY_FILE, LONG_LIFE, Purpose};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Member,
    meta::{self, Kind, Scope},
    overlay,
};

/// The version of these Secrets' layout: PEM under `tls.crt`, `tls.key` and `ca.crt`.
pub(crate) const FORMAT: (&str, &str) = ("kynomesh.kyno.sh/format", "1");
const DAY: Duration = Duration::from_secs(24 * 3600);
/// For certificates that renew with no restart.
pub(crate) const SHORT_LIFE: Duration = DAY.saturating_mul(90);
/// A certificate is renewed when it has less than this left.
pub(crate) const MARGIN: Duration = DAY.saturating_mul(30);

/// A certificate that should exist.
pub(crate) struct Wanted {
    /// Its Secret, with no data.
    pub(crate) shell: Value,
    purpose: Purpose,
    names: Vec<String>,
}

pub(crate) fn authority_name(scope: &Scope) -> String {
    scope.name("ca")
}

pub(crate) fn authority_shell(scope: &Scope) -> Value {
    shell(scope, &authority_name(scope), scope.labels(json!({})))
}

/// The authority's certificate, for whoever wants to verify a broker.
pub(crate) fn published(scope: &Scope, authority: Option<&Credential>) -> Value {
    let data = json!({"data": authority.map(|it| json!({CA_FILE: it.cert}))});
    scope.object(Kind::ConfigMap, &authority_name(scope), scope.labels(json!({})), data)
}

pub(crate) fn daemon_identity(scope: &Scope) -> Wanted {
    let name = format!("{}-identity", scope.name(names::DAEMON));
    let shell = shell(scope, &name, scope.labels(json!({meta::COMPONENT: names::DAEMON})));
    Wanted { shell, purpose: Purpose::Identity, names: vec![trust::DAEMON_NAME.to_owned()] }
}

pub(crate) fn broker_identity(member: &Member) -> Wanted {
    let names = vec![trust::broker_name(&member.deploy.spec.agent.name)];
    Wanted { shell: member_shell(member, "identity"), purpose: Purpose::Identity, names }
}

pub(crate) fn serving(member: &Member) -> Wanted {
    let names =
        [member.service_names(), ["localhost", "127.0.0.1", "::1"].map(String::from).into()];
    // `service.2024` is no name to TLS, so a certificate with it would never count as valid.
    let names = names.into_iter().flatten().filter(|name| trust::is_name(name)).collect();
    Wanted { shell: member_shell(member, "tls"), purpose: Purpose::Serving, names }
}

fn member_shell(member: &Member, suffix: &str) -> Value {
    shell(
        &member.scope(),
        &names::within(&member.deploy.name_any(), suffix),
        member.labels(json!({})),
    )
}

fn shell(scope: &Scope, name: &str, labels: Value) -> Value {
    let rest =
        json!({"type": "kubernetes.io/tls", "metadata": {"annotations": {FORMAT.0: FORMAT.1}}});
    scope.object(Kind::Secret, name, labels, rest)
}

/// The certificate and the key in a Secret's data.
pub(crate) fn stored(data: &Value) -> Option<Credential> {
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

pub(crate) fn filled(shell: &Value, own: &Credential, authority: &Credential) -> Value {
    let files = [(CERT_FILE, &own.cert), (KEY_FILE, &own.key), (CA_FILE, &authority.cert)];
    overlay(shell.clone(), json!({"data": pack(files)}))
}

impl Wanted {
    pub(super) fn volume(&self, name: &str) -> Value {
        json!({"name": name, "secret": {"secretName": self.shell["metadata"]["name"]}})
    }

    pub(crate) fn is_met_by(
        &self,
        own: &Credential,
        authority: &Credential,
        now: SystemTime,
    ) -> bool {
        trust::is_valid(own, authority, &self.names, now + MARGIN)
    }

    pub(crate) fn issue(
        &self,
        authority: &Credential,
        now: SystemTime,
    ) -> Result<Credential, rcgen::Error> {
        let life = if self.purpose == Purpose::Identity { SHORT_LIFE } else { LONG_LIFE };
        trust::issue(authority, self.purpose, &self.names, now, life)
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
            serving(&Member { deploy: &deploy, is_in_set: false }),
            trust::new_authority(now).unwrap(),
        );
        assert!(wanted.is_met_by(&wanted.issue(&authority, now).unwrap(), &authority, now));
    }

    #[test]
    fn a_certificate_is_kept_until_it_is_old_or_wrong() {
        let now = SystemTime::now();
        let [authority, stranger] = [(); 2].map(|()| trust::new_authority(now).unwrap());
        let wanted =
            daemon_identity(&Scope { namespace: "n".into(), prefix: "s".into(), set: None });
        let issued = wanted.issue(&authority, now).unwrap();
        let own = stored(&filled(&wanted.shell, &issued, &authority)["data"]).unwrap();

        assert!(wanted.is_met_by(&own, &authority, now + 59 * DAY));
        assert!(!wanted.is_met_by(&own, &authority, now + 61 * DAY));
        assert!(!wanted.is_met_by(&own, &stranger, now));
        assert!(!wanted.is_met_by(
            &Credential { key: stranger.key.clone(), ..own.clone() },
            &authority,
            now
        ));
        assert!(!Wanted { names: vec!["other".into()], ..wanted }.is_met_by(&own, &authority, now));
        assert!(trust::is_authority(&authority));
        assert!(!trust::is_authority(&Credential { key: stranger.key, ..authority }));
    }
}
