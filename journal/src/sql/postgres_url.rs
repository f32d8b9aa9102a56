//! Reads a PostgreSQL URL, with `sslmode` and `sslrootcert` as libpq understands them.

use std::sync::Arc;

use rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use url::form_urlencoded;

use crate::error::{Result, StoreError, with_causes};

/// Where the database is, and how its certificate is checked.
pub(crate) struct Server {
    pub(crate) config: tokio_postgres::Config,
    check: Check,
    /// A file of authorities. Without it, the system's are used.
    authorities: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Check {
    Nothing,
    Authority,
    AuthorityAndName,
}

impl Server {
    pub(crate) fn parse(url: &str) -> Result<Self, String> {
        let url = url.trim();
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err("it has another scheme".into());
        }
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut mode, mut root, mut others) = (None, None, Vec::new());
        for pair in query.split('&') {
            match form_urlencoded::parse(pair.as_bytes()).next() {
                Some((name, value)) if name == "sslmode" => mode = Some(value),
                Some((name, value)) if name == "sslrootcert" => root = Some(value),
                Some(_) => others.push(pair),
                None => {}
            }
        }
        let config = format!("{base}?{}", others.join("&")).parse::<tokio_postgres::Config>();
        let mut config = config.map_err(|cause| with_causes(&cause))?;
        let (mode, check) = tls_mode(mode.as_deref(), root.as_deref())?;
        config.ssl_mode(mode);
        if config.get_application_name().is_none() {
            config.application_name("kynomesh-journal");
        }
        let authorities = root.filter(|root| root != "system").map(String::from);
        Ok(Self { config, check, authorities })
    }

    /// The authorities are read for each connection, so new ones need no restart.
    pub(crate) fn tls(&self) -> Result<MakeRustlsConnect> {
        let trusted = match (&self.authorities, self.check) {
            (_, Check::Nothing) => vec![],
            (None, _) => rustls_native_certs::load_native_certs().certs,
            (Some(path), _) => {
                CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(|it| {
                    StoreError::Failed(format!("cannot read sslrootcert {path}: {it}"))
                })?
            }
        };
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Verifier { check: self.check, trusted, algorithms };
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|cause| StoreError::Failed(cause.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(MakeRustlsConnect::new(config))
    }
}

/// Anyone can get a certificate from a public authority, so with those the name is checked too.
fn tls_mode(mode: Option<&str>, root: Option<&str>) -> Result<(SslMode, Check), String> {
    Ok(match (mode, root) {
        (Some("disable"), _) => (SslMode::Disable, Check::Nothing),
        (None | Some("allow" | "prefer"), None) => (SslMode::Prefer, Check::Nothing),
        (Some("require"), None) => (SslMode::Require, Check::Nothing),
        (Some("verify-full"), _)
        | (Some("verify-ca"), None)
        | (None | Some("allow" | "prefer" | "require" | "verify-ca"), Some("system")) => {
            (SslMode::Require, Check::AuthorityAndName)
        }
        (Some("allow" | "prefer"), Some(_)) => (SslMode::Prefer, Check::Authority),
        (None | Some("require" | "verify-ca"), Some(_)) => (SslMode::Require, Check::Authority),
        _ => return Err("sslmode is not disable, prefer, require, verify-ca or verify-full".into()),
    })
}

#[derive(Debug)]
struct Verifier {
    check: Check,
    trusted: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        // A self-signed certificate may be given as its own authority.
        if self.check != Check::Nothing && !self.trusted.contains(own) {
            let (own, mut roots) = (ParsedCertificate::try_from(own)?, RootCertStore::empty());
            roots.add_parsable_certificates(self.trusted.iter().cloned());
            verify_server_cert_signed_by_trust_anchor(
                &own,
                &roots,
                chain,
                now,
                self.algorithms.all,
            )?;
        }
        if self.check == Check::AuthorityAndName {
            verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_url_decides_whether_tls_is_needed_and_what_is_checked() {
        for (query, mode, check) in [
            ("", SslMode::Prefer, Check::Nothing),
            ("?sslmode=disable&sslrootcert=/ca", SslMode::Disable, Check::Nothing),
            ("?sslmode=require&connect_timeout=3", SslMode::Require, Check::Nothing),
            ("?sslmode=require&sslrootcert=%2Fca", SslMode::Require, Check::Authority),
            ("?sslmode=verify-ca", SslMode::Require, Check::AuthorityAndName),
            ("?sslrootcert=system", SslMode::Require, Check::AuthorityAndName),
            ("?sslmode=verify-full&sslrootcert=/ca", SslMode::Require, Check::AuthorityAndName),
        ] {
            let server = Server::parse(&format!("postgres://me@a:1,b:2/db{query}\n")).unwrap();
            assert_eq!((server.config.get_ssl_mode(), server.check), (mode, check), "{query}");
        }
    }

    #[test]
    fn a_bad_url_is_refused_without_showing_its_password() {
        for end in ["db?sslmode=full", "db?colour=red", "db:port"] {
            let error = Server::parse(&format!("postgres://me:hunter2@{end}")).err().unwrap();
            assert!(!error.contains("hunter2"), "{error}");
        }
        assert!(Server::parse("mysql://db").is_err());
    }
}
