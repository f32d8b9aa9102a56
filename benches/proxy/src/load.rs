//! Sends calls with h2load, and measures the CPU time that they cost.

use std::{fs, ops::RangeInclusive};

use anyhow::{Result, ensure};
use bytes::Bytes;

use crate::{
    agent::{self, CALL_PATH, GRPC_PATH},
    agent_tasks::BODY_BYTES,
    process::{LOAD_CORE, Process, pinned, total_cpu_micros},
    proxy::Proxy,
    testbed::Testbed,
};

/// In one round.
pub(crate) const CALLS: usize = 30_000;
pub(crate) const CONCURRENCY: usize = 64;
/// So many fit in a broker's buffer for the journal, which may be slower than the load.
pub(crate) const CALLS_IN_A_BURST: usize = 10_000;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Binding {
    JsonRpc,
    JsonRpcOverTls,
    Grpc,
}

impl Binding {
    pub(crate) const ALL: [Self; 3] = [Self::JsonRpc, Self::JsonRpcOverTls, Self::Grpc];
}

/// A number of calls, all with the same body.
#[derive(Clone)]
pub(crate) struct Load {
    pub(crate) binding: Binding,
    pub(crate) body: Bytes,
    pub(crate) calls: usize,
    /// Not for gRPC.
    pub(crate) path: &'static str,
    /// For JSON-RPC in plaintext: another port than the proxy's own.
    pub(crate) port: Option<u16>,
    /// Over HTTP/1.1: whether each call has a connection of its own.
    pub(crate) reconnects: bool,
    /// The size of a reply from the agent. A translated one is not exactly as large.
    pub(crate) reply_bytes: RangeInclusive<usize>,
}

impl Load {
    /// One round of sends that each begin a new conversation.
    pub(crate) fn on(binding: Binding) -> Self {
        let body = match binding {
            Binding::Grpc => agent::grpc_request(),
            Binding::JsonRpc | Binding::JsonRpcOverTls => agent::jsonrpc_request(),
        };
        let reply_bytes = BODY_BYTES..=BODY_BYTES;
        Self {
            binding,
            body,
            calls: CALLS,
            path: CALL_PATH,
            port: None,
            reconnects: false,
            reply_bytes,
        }
    }

    /// Sends the calls to `proxy`, and returns the microseconds that `processes` spend on each.
    pub(crate) async fn cpu_per_call(
        &self,
        testbed: &Testbed,
        proxy: &Proxy,
        processes: &[&Process],
    ) -> Result<f64> {
        let total = || total_cpu_micros(processes);
        let micros = async |calls| -> Result<f64> {
            let before = total()?;
            self.send_burst(testbed, proxy, calls)?;
            Ok(proxy.read_when_recorded(total).await? - before)
        };
        // A run of one call on each connection gives the cost of the handshakes, which is left out.
        let (handshakes, mut sum) = (micros(CONCURRENCY).await?, 0.0);
        for calls in self.bursts(proxy) {
            sum += micros(calls + CONCURRENCY).await? - handshakes;
        }
        Ok(sum / self.calls as f64)
    }

    /// Fails unless the agent answers every call.
    pub(crate) async fn send(&self, testbed: &Testbed, proxy: &Proxy) -> Result<()> {
        for calls in self.bursts(proxy) {
            self.send_burst(testbed, proxy, calls)?;
            proxy.wait_until_recorded().await?;
        }
        Ok(())
    }

    fn bursts(&self, proxy: &Proxy) -> impl Iterator<Item = usize> {
        let most = if proxy.recorders.is_empty() { self.calls } else { CALLS_IN_A_BURST };
        (0..self.calls).step_by(most).map(move |done| most.min(self.calls - done))
    }

    fn send_burst(&self, testbed: &Testbed, proxy: &Proxy, calls: usize) -> Result<()> {
        let (Proxy { tls_port, grpc_port, .. }, plain_port) =
            (proxy, self.port.unwrap_or(proxy.plain_port));
        let http1 = ["--h1", "-c64", "-Hcontent-type: application/json", "-Ha2a-version: 1.0"];
        let grpc = ["-c4", "-m16", "-Hcontent-type: application/grpc", "-Hte: trailers"];
        let (flags, url) = match self.binding {
            Binding::JsonRpc => (http1, format!("http://127.0.0.1:{plain_port}{}", self.path)),
            Binding::JsonRpcOverTls => {
                (http1, format!("https://127.0.0.1:{tls_port}{}", self.path))
            }
            Binding::Grpc => (grpc, format!("http://127.0.0.1:{grpc_port}{GRPC_PATH}")),
        };
        let file = testbed.directory.path().join("body");
        fs::write(&file, &self.body)?;

        let mut h2load = pinned(LOAD_CORE, "h2load");
        h2load.args(proxy.credential.iter().map(|(name, value)| format!("-H{name}: {value}")));
        h2load.args(self.reconnects.then_some("-Hconnection: close"));
        let run =
            h2load.args(flags).arg(format!("-n{calls}")).arg("-d").arg(file).arg(url).output()?;

        // A gRPC error has status 200, so only the bytes prove that the agent answered.
        let report = String::from_utf8_lossy(&run.stdout);
        let bytes = report
            .split_once(") data")
            .and_then(|it| it.0.rsplit('(').next()?.parse::<usize>().ok());
        let answered = report.contains(&format!(" {calls} 2xx"))
            && bytes.is_some_and(|it| it % calls == 0 && self.reply_bytes.contains(&(it / calls)));
        ensure!(
            answered,
            "not every call was answered:\n{report}{}",
            String::from_utf8_lossy(&run.stderr)
        );
        Ok(())
    }
}
