//! The proxies under test, each with one worker in front of the same agent.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    time::Duration,
};

use anyhow::{Result, ensure};
use tokio::time::sleep;
use tokio_rustls::TlsConnector;

use crate::{
    agent::{self, GRPC_SOCKET, HTTP_SOCKET},
    callers::{self, Protocol, metric},
    process::Process,
    testbed::{PEM_FILE, SPARE_DESCRIPTORS, Testbed},
    wait::{POLL_PERIOD, until},
};

/// A cap that no measurement reaches. It is set so that its cost is measured too.
pub(crate) const MAX_IN_FLIGHT: u32 = 20_000;
/// Long enough for a broker to send its last batch to a journal that keeps up.
const LAST_BATCH_TIME: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ProxyKind {
    ThisBuild,
    Baseline,
    HAProxy,
    Nginx,
    /// It serves only HTTP/1.1 in plaintext.
    BareHyper,
}

impl ProxyKind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::ThisBuild => "kynomesh",
            Self::Baseline => "baseline",
            Self::HAProxy => "HAProxy",
            Self::Nginx => "nginx",
            Self::BareHyper => "bare hyper",
        }
    }

    pub(crate) fn is_broker(self) -> bool {
        matches!(self, Self::ThisBuild | Self::Baseline)
    }
}

pub(crate) struct Proxy {
    pub(crate) kind: ProxyKind,
    pub(crate) process: Process,
    pub(crate) plain_port: u16,
    pub(crate) tls_port: u16,
    pub(crate) grpc_port: u16,
    /// Only a broker listens on it.
    pub(crate) admin_port: u16,
    pub(crate) connector: TlsConnector,
    /// The header that each call needs, if any.
    pub(crate) credential: Option<(&'static str, String)>,
    /// The admin ports of the brokers that write its calls' tasks to a journal.
    pub(crate) recorders: Vec<u16>,
}

impl Proxy {
    /// Returns once the proxy has carried a call. `flags` are for a broker.
    pub(crate) async fn start(
        testbed: &Testbed,
        kind: ProxyKind,
        flags: &[String],
    ) -> Result<Self> {
        Self::start_with_credential(testbed, kind, flags, None).await
    }

    pub(crate) async fn start_with_credential(
        testbed: &Testbed,
        kind: ProxyKind,
        flags: &[String],
        credential: Option<(&'static str, String)>,
    ) -> Result<Self> {
        let directory = testbed.directory.path().display();
        let [plain_port, tls_port, grpc_port, admin_port] = free_ports()?;
        let write_config = |template: &str| {
            let connections = testbed.max_streams + SPARE_DESCRIPTORS / 4;
            let text = template
                .replace("@DIR@", &directory.to_string())
                .replace("@PLAIN@", &plain_port.to_string())
                .replace("@TLS@", &tls_port.to_string())
                .replace("@GRPC@", &grpc_port.to_string())
                .replace("@CONNECTIONS@", &connections.to_string())
                // nginx closes connections when less than a sixteenth of its limit is free.
                .replace("@DESCRIPTORS@", &(connections * 22 / 10).to_string());
            let path = testbed.directory.path().join(format!("{kind:?}.conf"));
            fs::write(&path, text).map(|()| path)
        };
        let process = match kind {
            ProxyKind::ThisBuild | ProxyKind::Baseline => Process::spawn(
                testbed
                    .proxy_command(testbed.binary(kind))
                    .args([
                        "broker",
                        "--log-level=error",
                        &format!("--listen=127.0.0.1:{plain_port}"),
                        &format!("--admin-listen=127.0.0.1:{admin_port}"),
                        &format!("--agent-grpc=unix:{directory}/{GRPC_SOCKET}"),
                        &format!("--tls-cert={directory}/{PEM_FILE}"),
                        &format!("--tls-key={directory}/{PEM_FILE}"),
                        &format!("--control-socket={directory}/control-{plain_port}.sock"),
                    ])
                    // As variables, so that `flags` may set others.
                    .env("KYNOMESH_AGENT", format!("unix:{directory}/{HTTP_SOCKET}"))
                    .env("KYNOMESH_MAX_IN_FLIGHT", MAX_IN_FLIGHT.to_string())
                    .args(flags),
            ),
            ProxyKind::HAProxy => {
                let config = write_config(include_str!("../haproxy.cfg"))?;
                Process::spawn(testbed.proxy_command("haproxy").args(["-db", "-f"]).arg(config))
            }
            ProxyKind::BareHyper => {
                let flags = [format!("--bare-hyper={plain_port}"), format!("--agent={directory}")];
                Process::spawn(testbed.proxy_command(std::env::current_exe()?).args(flags))
            }
            ProxyKind::Nginx => {
                let config = write_config(include_str!("../nginx.conf"))?;
                Process::spawn(
                    testbed.proxy_command("nginx").args(["-e", "stderr", "-c"]).arg(config),
                )
            }
        }?;
        // A broker serves everything on one port.
        let (tls_port, grpc_port) =
            if kind.is_broker() { (plain_port, plain_port) } else { (tls_port, grpc_port) };
        let connector = testbed.connector.clone();
        let proxy = Self {
            kind,
            process,
            plain_port,
            tls_port,
            grpc_port,
            admin_port,
            connector,
            credential,
            recorders: Vec::new(),
        };
        let call = async || {
            let mut caller = callers::connect(&proxy, Protocol::Http1).await?;
            caller.post_with(agent::CALL_PATH, agent::jsonrpc_request(), &proxy.credential).await
        };
        until(&format!("{} carries a call", kind.name()), async || call().await.is_ok()).await?;
        Ok(proxy)
    }

    /// Calls `read` once the journal, if there is one, has all changes. Serving its metrics costs a
    /// broker CPU, so the first try reads before it looks at them.
    pub(crate) async fn read_when_recorded<T>(&self, read: impl Fn() -> Result<T>) -> Result<T> {
        if !self.recorders.is_empty() {
            sleep(LAST_BATCH_TIME).await;
        }
        let mut reading = read()?;
        while self.has_buffered_changes().await? {
            sleep(LAST_BATCH_TIME).await;
            reading = read()?;
        }
        Ok(reading)
    }

    pub(crate) async fn wait_until_recorded(&self) -> Result<()> {
        while self.has_buffered_changes().await? {
            sleep(POLL_PERIOD).await;
        }
        Ok(())
    }

    /// Fails if a task has been dropped, or if the journal takes no changes.
    async fn has_buffered_changes(&self) -> Result<bool> {
        for &port in &self.recorders {
            let dropped = metric(port, "broker_journal_dropped_tasks_total").await?;
            ensure!(dropped == 0.0, "a broker has dropped {dropped} tasks");
            let lag = metric(port, "broker_journal_lag_seconds").await?;
            ensure!(lag < 30.0, "the journal is {lag} s behind");
            if lag > 0.0 {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Different ports that are free. A closed connection is left on each, in TIME_WAIT, so that the
/// kernel gives it to no other socket for a minute.
pub(crate) fn free_ports<const N: usize>() -> Result<[u16; N]> {
    let (mut ports, mut held) = ([0; N], Vec::new());
    for port in &mut ports {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        *port = listener.local_addr()?.port();
        let _client = TcpStream::connect(listener.local_addr()?)?;
        drop(listener.accept()?);
        held.push(listener);
    }
    Ok(ports)
}
