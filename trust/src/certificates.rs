//! A set's certificates. One certificate authority signs both the certificates that brokers present
//! to callers, and the identities that brokers and the daemon use for mutual TLS.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    client::{verify_server_cert_signed_by_trust_anchor, verify_server_name},
    crypto::{CryptoProvider, aws_lc_rs},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::{ParsedCertificate, WebPkiClientVerifier},
    sign::CertifiedKey,
};

/// The authority's certificate, in a directory of credentials.
pub const CA_FILE: &str = "ca.crt";
/// The holder's certificate, in that directory.
pub const CERT_FILE: &str = "tls.crt";
/// The holder's private key, in that directory.
pub const KEY_FILE: &str = "tls.key";

/// The first byte of a TLS connection. A port that also takes plaintext tells the two apart by it.
pub const TLS_HANDSHAKE: u8 = 0x16;

/// The name in the daemon's identity.
pub const DAEMON_NAME: &str = "daemon.kynomesh.internal";
/// The name in the journal's identity.
pub const JOURNAL_NAME: &str = "journal.kynomesh.internal";
/// The name in the identity of the set's operator, who may read all tasks.
pub const OPERATOR_NAME: &str = "operator.kynomesh.internal";
const BROKER_SUFFIX: &str = ".broker.kynomesh.internal";
/// The lifetime of certificates that clients pin, and that therefore should not change.
pub const LONG_LIFETIME: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
/// The authority is never renewed, since every client that trusts it would need the new one.
const AUTHORITY_LIFETIME: Duration = LONG_LIFETIME.saturating_mul(10);
/// Certificates are valid from this long ago, in case a verifier's clock is behind.
const BACKDATING: Duration = Duration::from_secs(3600);

/// The name in the identity of an agent's brokers.
pub fn broker_name(agent: &str) -> String {
    format!("{agent}{BROKER_SUFFIX}")
}

/// The agent to whose brokers a client certificate belongs. TLS has to have verified it.
pub fn agent_of(certificate: &CertificateDer) -> Option<String> {
    let certificate = webpki::EndEntityCert::try_from(certificate).ok()?;
    certificate
        .valid_dns_names()
        .find_map(|name| name.strip_suffix(BROKER_SUFFIX))
        .map(str::to_owned)
}

/// Whether a client certificate, which TLS has already verified, belongs to a broker of `agent`.
pub fn is_broker_of(certificate: &CertificateDer, agent: &str) -> bool {
    has_name(certificate, &broker_name(agent))
}

/// Whether a client certificate, which TLS has already verified, is the daemon's.
pub fn is_daemon(certificate: &CertificateDer) -> bool {
    has_name(certificate, DAEMON_NAME)
}

/// Whether a client certificate, which TLS has already verified, is the operator's.
pub fn is_operator(certificate: &CertificateDer) -> bool {
    has_name(certificate, OPERATOR_NAME)
}

fn has_name(certificate: &CertificateDer, name: &str) -> bool {
    match (ParsedCertificate::try_from(certificate), ServerName::try_from(name)) {
        (Ok(certificate), Ok(name)) => verify_server_name(&certificate, &name).is_ok(),
        _ => false,
    }
}

/// A certificate and its key, in PEM.
#[derive(Clone, PartialEq)]
pub struct Credential {
    /// The certificate.
    pub cert: String,
    /// Its private key.
    pub key: String,
}

/// What a certificate may be used for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Serving callers.
    Serving,
    /// Either end of mutual TLS.
    Identity,
}

/// rcgen's own choice is P-384, with which each handshake and each check costs several times as much.
pub fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

/// Makes a set's authority.
pub fn new_authority(now: SystemTime) -> Result<Credential, rcgen::Error> {
    let key = new_key()?;
    let cert = with_validity(authority_params(), now, AUTHORITY_LIFETIME).self_signed(&key)?;
    Ok(Credential { cert: cert.pem(), key: key.serialize_pem() })
}

/// Makes a certificate for `names`, which are hosts or IP addresses.
pub fn issue(
    authority: &Credential,
    purpose: Purpose,
    names: &[String],
    now: SystemTime,
    lifetime: Duration,
) -> Result<Credential, rcgen::Error> {
    let mut params = with_validity(CertificateParams::new(names)?, now, lifetime);
    params.distinguished_name.push(DnType::CommonName, "kynomesh");
    params.use_authority_key_identifier_extension = true;
    params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
    if purpose == Purpose::Identity {
        params.extended_key_usages.push(ExtendedKeyUsagePurpose::ClientAuth);
    }
    let key = new_key()?;
    let issuer = Issuer::new(authority_params(), KeyPair::from_pem(&authority.key)?);
    Ok(Credential { cert: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
}

/// Whether `name` is a host name or an IP address that a certificate can carry.
pub fn is_name(name: &str) -> bool {
    ServerName::try_from(name).is_ok()
}

/// Whether this credential works as an authority: a certificate that it signs verifies against it.
pub fn is_authority(authority: &Credential) -> bool {
    let (names, now) = ([DAEMON_NAME.to_owned()], SystemTime::now());
    issue(authority, Purpose::Serving, &names, now, LONG_LIFETIME)
        .is_ok_and(|it| is_valid(&it, authority, &names, now))
}

/// Whether `own` matches its key, is signed by `authority`, and is valid for all `names` at `time`.
pub fn is_valid(
    own: &Credential,
    authority: &Credential,
    names: &[String],
    time: SystemTime,
) -> bool {
    let check = || {
        let (provider, mut roots) = (provider(), RootCertStore::empty());
        roots.add(PemObject::from_pem_slice(authority.cert.as_bytes()).ok()?).ok()?;
        let cert = CertificateDer::from_pem_slice(own.cert.as_bytes()).ok()?;
        let key = PrivateKeyDer::from_pem_slice(own.key.as_bytes()).ok()?;
        CertifiedKey::from_der(vec![cert.clone()], key, &provider).ok()?;
        let cert = ParsedCertificate::try_from(&cert).ok()?;
        let time = UnixTime::since_unix_epoch(time.duration_since(SystemTime::UNIX_EPOCH).ok()?);
        let algorithms = provider.signature_verification_algorithms.all;
        verify_server_cert_signed_by_trust_anchor(&cert, &roots, &[], time, algorithms).ok()?;
        names
            .iter()
            .try_for_each(|name| verify_server_name(&cert, &name.as_str().try_into().ok()?).ok())
    };
    check().is_some()
}

/// Stored authorities sign under this name, so it must never change.
fn authority_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "kynomesh AgentSet authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages.push(KeyUsagePurpose::KeyCertSign);
    params
}

fn with_validity(
    mut params: CertificateParams,
    now: SystemTime,
    lifetime: Duration,
) -> CertificateParams {
    (params.not_before, params.not_after) = ((now - BACKDATING).into(), (now + lifetime).into());
    params
}

/// A directory that holds [`CA_FILE`], [`CERT_FILE`] and [`KEY_FILE`].
///
/// It is read for each connection, so a renewed certificate needs no restart.
#[derive(Clone, Debug)]
pub struct Identity(pub PathBuf);

/// Why an [`Identity`] cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {}: {cause}", path.display())]
pub struct IdentityError {
    path: PathBuf,
    cause: String,
}

type Parts = (Arc<RootCertStore>, Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

impl Identity {
    /// Writes the three files to `directory`, and makes it private to this user.
    pub fn write(directory: &Path, authority: &Credential, own: &Credential) -> io::Result<Self> {
        std::fs::create_dir_all(directory)?;
        std::fs::set_permissions(directory, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        for (name, pem) in
            [(CA_FILE, &authority.cert), (CERT_FILE, &own.cert), (KEY_FILE, &own.key)]
        {
            kynomesh_os::file::replace(&directory.join(name), pem.as_bytes())?;
        }
        Ok(Self(directory.to_owned()))
    }

    /// The TLS settings for an HTTP/2 client that authenticates with this identity.
    pub fn client(&self) -> Result<ClientConfig, IdentityError> {
        client_config(self.read()?).map_err(|cause| self.error(KEY_FILE, cause))
    }

    /// The TLS settings for a server. A client certificate is optional, but one from another
    /// authority is refused.
    pub fn server(&self) -> Result<ServerConfig, IdentityError> {
        let (roots, chain, key) = self.read()?;
        let verifier = WebPkiClientVerifier::builder_with_provider(roots, provider());
        let verifier = verifier.allow_unauthenticated().build();
        let verifier = verifier.map_err(|cause| self.error(CA_FILE, cause))?;
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .and_then(|it| it.with_client_cert_verifier(verifier).with_single_cert(chain, key))
            .map_err(|cause| self.error(KEY_FILE, cause))?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(config)
    }

    fn read(&self) -> Result<Parts, IdentityError> {
        let mut roots = RootCertStore::empty();
        roots.add(self.pem(CA_FILE)?).map_err(|cause| self.error(CA_FILE, cause))?;
        Ok((roots.into(), vec![self.pem(CERT_FILE)?], self.pem(KEY_FILE)?))
    }

    fn pem<T: PemObject>(&self, file: &str) -> Result<T, IdentityError> {
        T::from_pem_file(self.0.join(file)).map_err(|cause| self.error(file, cause))
    }

    fn error(&self, file: &str, cause: impl ToString) -> IdentityError {
        IdentityError { path: self.0.join(file), cause: cause.to_string() }
    }
}

/// As [`Identity::client`], from the contents of the three files, for a key that stays in memory.
pub fn client_from_pem(authority: &[u8], cert: &[u8], key: &[u8]) -> io::Result<ClientConfig> {
    let read = |pem| CertificateDer::from_pem_slice(pem).map_err(io::Error::other);
    let mut roots = RootCertStore::empty();
    roots.add(read(authority)?).map_err(io::Error::other)?;
    let key = PrivateKeyDer::from_pem_slice(key).map_err(io::Error::other)?;
    client_config((roots.into(), vec![read(cert)?], key)).map_err(io::Error::other)
}

fn client_config((roots, chain, key): Parts) -> Result<ClientConfig, rustls::Error> {
    let mut config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_client_auth_cert(chain, key)?;
    config.alpn_protocols = vec![b"h2".into()];
    Ok(config)
}

fn provider() -> Arc<CryptoProvider> {
    aws_lc_rs::default_provider().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_authority_on_another_curve_still_signs() {
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap();
        let params = with_validity(authority_params(), SystemTime::now(), AUTHORITY_LIFETIME);
        let cert = params.self_signed(&key).unwrap().pem();
        assert!(is_authority(&Credential { cert, key: key.serialize_pem() }));
    }
}
