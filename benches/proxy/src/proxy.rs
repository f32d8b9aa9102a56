//! The proxies under test, each with one worker in front of the same agent.

use std::{env, fs, net::TcpListener, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use rustls::{ClientConfig, RootCertStore, crypto::aws_lc_rs};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;

use crate::{
    callers::{self, Wire},
    process::{LOAD_CORE, PROXY_CORE, Process, pinned},
    upstream::{self, GRPC_SOCKET, HTTP_SOCKET},
};

const MOST_STREAMS: u64 = 10_000;
/// Descriptors that a proxy needs beside the two for each stream.
const SPARE_DESCRIPTORS: u64 = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Kynomesh,
    HAProxy,
    Nginx,
}

impl Kind {
    pub(crate) const ALL: [Self; 3] = [Self::Kynomesh, Self::HAProxy, Self::Nginx];
}

/// The agent, a certificate and a directory for files.
pub(crate) struct Rig {
    _agent: Process,
    pub(crate) directory: TempDir,
    /// The most HTTP/1.1 streams that fit within the limit on open files.
    pub(crate) most_streams: u64,
    pub(crate) broker: PathBuf,
    connector: TlsConnector,
}

pub(crate) struct Proxy {
    pub(crate) process: Process,
    pub(crate) plain: u16,
    pub(crate) tls: u16,
    pub(crate) grpc: u16,
    pub(crate) connector: TlsConnector,
}

impl Rig {
    pub(crate) async fn start(broker: PathBuf, descriptors: u64) -> Result<Self> {
        let directory = TempDir::new()?;
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
        fs::write(
            directory.path().join("both.pem"),
            made.cert.pem() + &made.signing_key.serialize_pem(),
        )?;
        let mut roots = RootCertStore::empty();
        roots.add(made.cert.into())?;
        let client = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?;
        let connector = Arc::new(client.with_root_certificates(roots).with_no_client_auth()).into();

        let agent = Process::spawn(
            pinned(LOAD_CORE, env::current_exe()?).arg("--upstream").arg(directory.path()),
        )?;
        until("the agent listens", async || directory.path().join(HTTP_SOCKET).exists()).await?;
        let most_streams = MOST_STREAMS.min(descriptors.saturating_sub(SPARE_DESCRIPTORS) / 2);
        Ok(Self { _agent: agent, directory, most_streams, broker, connector })
    }

    pub(crate) async fn proxy(&self, kind: Kind) -> Result<Proxy> {
        self.proxy_with(kind, &[]).await
    }

    /// Returns once the proxy has carried a call. `flags` are for a broker.
    pub(crate) async fn proxy_with(&self, kind: Kind, flags: &[String]) -> Result<Proxy> {
        let directory = self.directory.path().display();
        let [plain, tls, grpc] = free_ports()?;
        let write_config = |template: &str| {
            let connections = self.most_streams + SPARE_DESCRIPTORS / 4;
            let text = template
                .replace("@DIR@", &directory.to_string())
                .replace("@PLAIN@", &plain.to_string())
                .replace("@TLS@", &tls.to_string())
                .replace("@GRPC@", &grpc.to_string())
                .replace("@CONNECTIONS@", &connections.to_string())
                // nginx closes connections to make room once a sixteenth is all that is free.
                .replace("@DESCRIPTORS@", &(connections * 22 / 10).to_string());
            let path = self.directory.path().join(format!("{kind:?}.conf"));
            fs::write(&path, text).map(|()| path)
        };
        let process = match kind {
            Kind::Kynomesh => Process::spawn(
                pinned(PROXY_CORE, &self.broker)
                    .args([
                        "broker",
                        "--max-in-flight=20000",
                        "--log-level=warn",
                        "--admin-listen=127.0.0.1:0",
                        &format!("--listen=127.0.0.1:{plain}"),
                        &format!("--agent=unix:{directory}/{HTTP_SOCKET}"),
                        &format!("--agent-grpc=unix:{directory}/{GRPC_SOCKET}"),
                        &format!("--tls-cert={directory}/both.pem"),
                        &format!("--tls-key={directory}/both.pem"),
                        &format!("--control-socket={directory}/control-{plain}.sock"),
                    ])
                    .args(flags),
            ),
            Kind::HAProxy => {
                let config = write_config(include_str!("../haproxy.cfg"))?;
                Process::spawn(pinned(PROXY_CORE, "haproxy").args(["-db", "-f"]).arg(config))
            }
            Kind::Nginx => {
                let config = write_config(include_str!("../nginx.conf"))?;
                Process::spawn(pinned(PROXY_CORE, "nginx").args(["-e", "stderr", "-c"]).arg(config))
            }
        }?;
        let (tls, grpc) = if kind == Kind::Kynomesh { (plain, plain) } else { (tls, grpc) };
        let proxy = Proxy { process, plain, tls, grpc, connector: self.connector.clone() };
        let call = async || {
            let mut caller = callers::connect(&proxy, Wire::Plain).await?;
            caller.post(upstream::CALL_PATH, upstream::jsonrpc_request()).await
        };
        until(&format!("{kind:?} carries a call"), async || call().await.is_ok()).await?;
        Ok(proxy)
    }
}

pub(crate) fn free_ports() -> Result<[u16; 3]> {
    let bind = || TcpListener::bind("127.0.0.1:0");
    let [a, b, c] = [bind()?, bind()?, bind()?]
        .map(|listener| listener.local_addr().map(|address| address.port()));
    Ok([a?, b?, c?])
}

pub(crate) async fn until(what: &str, holds: impl AsyncFn() -> bool) -> Result<()> {
    let wait = async {
        while !holds().await {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(Duration::from_secs(20), wait)
        .await
        .with_context(|| format!("gave up waiting until {what}"))
}
