//! The certificate that the broker presents.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use kynomesh_os::file::{MAX_PEM_KIB, read_text};
use rustls::{
    ServerConfig,
    crypto::{
        CryptoProvider,
        aws_lc_rs::{default_provider, kx_group},
    },
    pki_types::{CertificateDer, PrivateKeyDer, pem, pem::PemObject},
};

use crate::config::{Frontend, TlsFiles};

type ChainAndKey = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

/// Why there is no certificate to present.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    /// A file is missing, or holds no PEM of the right kind.
    #[error("cannot read a PEM {kind} from {}: {cause}", path.display())]
    File {
        /// `certificate` or `private key`.
        kind: &'static str,
        /// The file.
        path: PathBuf,
        /// What was wrong with it.
        cause: pem::Error,
    },
    /// The key is not the certificate's.
    #[error("the key in --tls-key does not belong to the first certificate in --tls-cert")]
    Mismatch,
    /// The certificate or the key is damaged, or of a kind that is not supported.
    #[error("cannot use --tls-cert and --tls-key: {0}")]
    Unusable(rustls::Error),
    /// The broker could not make its own.
    #[error("cannot make a certificate: {0}; give one with --tls-cert and --tls-key")]
    Generate(#[from] rcgen::Error),
}

pub(crate) fn tls_config(frontend: &Frontend) -> Result<Arc<ServerConfig>, TlsError> {
    let (chain, key) = frontend.tls.as_ref().map_or_else(|| self_signed(frontend), load)?;
    // P-384 is left out: a client that lists it first would make each handshake cost five times as much.
    let kx_groups = vec![kx_group::X25519MLKEM768, kx_group::X25519, kx_group::SECP256R1];
    let provider = CryptoProvider { kx_groups, ..default_provider() };
    let mut server = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => TlsError::Mismatch,
            error => TlsError::Unusable(error),
        })?;
    server.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(server))
}

fn load(files: &TlsFiles) -> Result<ChainAndKey, TlsError> {
    let chain = read("certificate", &files.cert, |pem| {
        let chain: Vec<_> = CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>()?;
        if chain.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(chain) }
    })?;
    Ok((chain, read("private key", &files.key, PrivateKeyDer::from_pem_slice)?))
}

fn read<T>(
    kind: &'static str,
    path: &Path,
    parse: fn(&[u8]) -> Result<T, pem::Error>,
) -> Result<T, TlsError> {
    let text = read_text(path, MAX_PEM_KIB).map_err(pem::Error::Io);
    let parsed = text.and_then(|text| parse(text.as_bytes()));
    parsed.map_err(|cause| TlsError::File { kind, path: path.to_owned(), cause })
}

/// Covers the names by which the broker expects to be called, since clients that pin a
/// certificate still check the name.
fn self_signed(frontend: &Frontend) -> Result<ChainAndKey, TlsError> {
    let mut names = ["localhost", "127.0.0.1", "::1"].map(String::from).to_vec();
    names.push(frontend.listen.ip().to_string());
    names.extend(
        frontend.public_base_url.iter().map(|base| base.host().trim_matches(['[', ']']).to_owned()),
    );
    names.sort();
    names.dedup();
    let key = kynomesh_trust::new_key()?;
    let cert = rcgen::CertificateParams::new(names)?.self_signed(&key)?;
    Ok((vec![cert.into()], key.into()))
}
