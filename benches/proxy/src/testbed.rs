//! What all measurements share: the agent, a certificate, the binaries and a directory for files.

use std::{
    env,
    ffi::OsStr,
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::Command,
    sync::Arc,
};

use anyhow::{Context, Result};
use rustls::{ClientConfig, RootCertStore, crypto::aws_lc_rs};
use tempfile::TempDir;
use tokio_rustls::TlsConnector;

use crate::{
    agent::HTTP_SOCKET,
    callgrind,
    process::{LOAD_CORE, PROXY_CORE, Process, pinned},
    proxy::ProxyKind,
    wait::until,
};

/// The proxies' certificate and its key, in one file in the directory.
pub(crate) const PEM_FILE: &str = "both.pem";
/// Descriptors that a proxy needs beside the two for each stream.
pub(crate) const SPARE_DESCRIPTORS: u64 = 200;
const MAX_STREAMS: u64 = 10_000;

pub(crate) struct Testbed {
    _agent: Process,
    pub(crate) directory: TempDir,
    /// The most HTTP/1.1 streams that fit within the limit on open files.
    pub(crate) max_streams: u64,
    /// Trusts the proxies' certificate.
    pub(crate) connector: TlsConnector,
    /// This build and the baseline, with the paths that the user gave.
    originals: Vec<(ProxyKind, PathBuf)>,
    has_peers: bool,
    is_under_callgrind: bool,
}

impl Testbed {
    pub(crate) async fn start(
        broker: PathBuf,
        baseline: Option<PathBuf>,
        has_peers: bool,
        descriptors: u64,
    ) -> Result<Self> {
        let directory = TempDir::new()?;
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
        let pem = made.cert.pem() + &made.signing_key.serialize_pem();
        fs::write(directory.path().join(PEM_FILE), pem)?;
        let mut roots = RootCertStore::empty();
        roots.add(made.cert.into())?;
        let client = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?;
        let connector = Arc::new(client.with_root_certificates(roots).with_no_client_auth()).into();

        let agent = Process::spawn(
            pinned(LOAD_CORE, env::current_exe()?).arg("--agent").arg(directory.path()),
        )?;
        until("the agent listens", async || directory.path().join(HTTP_SOCKET).exists()).await?;
        let max_streams = MAX_STREAMS.min(descriptors.saturating_sub(SPARE_DESCRIPTORS) / 2);
        let mut originals = vec![(ProxyKind::ThisBuild, broker)];
        originals.extend(baseline.map(|path| (ProxyKind::Baseline, path)));
        let testbed = Self {
            _agent: agent,
            directory,
            max_streams,
            connector,
            originals,
            has_peers,
            is_under_callgrind: false,
        };
        for kind in testbed.brokers() {
            testbed.copy_binary(kind)?;
        }
        Ok(testbed)
    }

    /// Makes its proxies run under callgrind, which is far too slow for measuring time.
    pub(crate) fn under_callgrind(self) -> Self {
        Self { is_under_callgrind: true, ..self }
    }

    /// The command that runs `program` as the proxy to measure.
    pub(crate) fn proxy_command(&self, program: impl AsRef<OsStr>) -> Command {
        if !self.is_under_callgrind {
            return pinned(PROXY_CORE, program);
        }
        let mut command = pinned(PROXY_CORE, "valgrind");
        command.args(callgrind::flags(self.directory.path())).arg(program);
        command
    }

    /// This build, and then the baseline if there is one.
    pub(crate) fn brokers(&self) -> Vec<ProxyKind> {
        self.originals.iter().map(|(kind, _)| *kind).collect()
    }

    /// The brokers, and then the peers unless they are left out.
    pub(crate) fn proxies(&self) -> Vec<ProxyKind> {
        let peers = if self.has_peers { &[ProxyKind::HAProxy, ProxyKind::Nginx][..] } else { &[] };
        [&self.brokers(), peers].concat()
    }

    /// The copy of a broker's binary that is run.
    pub(crate) fn binary(&self, kind: ProxyKind) -> PathBuf {
        self.directory.path().join(format!("{kind:?}.bin"))
    }

    /// Makes a fresh copy of a broker's binary. It does nothing for a peer.
    ///
    /// A process's RSS depends on how its binary came into the page cache, which differs between a
    /// file that was just linked and an old one. So each is read whole and written in the same way.
    pub(crate) fn copy_binary(&self, kind: ProxyKind) -> Result<()> {
        let Some((_, original)) = self.originals.iter().find(|(other, _)| *other == kind) else {
            return Ok(());
        };
        let bytes =
            fs::read(original).with_context(|| format!("cannot read {}", original.display()))?;
        fs::write(self.binary(kind), bytes)?;
        Ok(fs::set_permissions(self.binary(kind), Permissions::from_mode(0o700))?)
    }
}
