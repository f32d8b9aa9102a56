//! A broker on free ports.

use std::path::PathBuf;

use reqwest::{Method, RequestBuilder};
use rustix::process::Signal;
use serde_json::json;
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::*;

pub(crate) const FREE_PORTS: [&str; 2] = ["--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"];
/// The first event of a stream whose task runs.
pub(crate) const WORKING: &str = r#"{"task":{"id":"t","status":{"state":"TASK_STATE_WORKING"}}}"#;

pub(crate) struct Broker {
    pub(crate) process: Process,
    pub(crate) address: String,
    pub(crate) admin: String,
    /// Its `TMPDIR`, which holds its control socket and the agent's socket.
    pub(crate) directory: TempDir,
}

/// A ready broker in front of a scripted agent.
pub(crate) async fn brokered(flags: &[&str]) -> (Broker, Agent) {
    let broker = Broker::start(flags).await;
    let agent = Agent::start(&broker.agent_socket());
    broker.probe("/readyz").await;
    (broker, agent)
}

impl Broker {
    /// Unless `flags` name an agent, it expects one on [`Self::agent_socket`].
    pub(crate) async fn start(flags: &[&str]) -> Self {
        Self::with_variables(flags, &[]).await
    }

    pub(crate) async fn with_variables(flags: &[&str], variables: &[(&str, &str)]) -> Self {
        let directory = TempDir::new().unwrap();
        let agent = format!("unix:{}/agent.sock", directory.path().display());
        let mut command = kynomesh(&["broker"]);
        command.args(FREE_PORTS).args(flags).envs(variables.iter().copied());
        let process =
            Process::start(command.env("KYNOMESH_AGENT", agent).env("TMPDIR", directory.path()));
        let listening = process.logged("\"listening\"").await;
        let [address, admin] =
            ["listen", "admin"].map(|field| listening[field].as_str().unwrap().to_owned());
        Self { process, address, admin, directory }
    }

    pub(crate) fn agent_socket(&self) -> PathBuf {
        self.directory.path().join("agent.sock")
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        plain_client().request(method, format!("http://{}{path}", self.address))
    }

    pub(crate) fn get(&self, path: &str) -> RequestBuilder {
        self.request(Method::GET, path)
    }

    pub(crate) fn post(&self, path: &str) -> RequestBuilder {
        self.request(Method::POST, path)
    }

    pub(crate) fn jsonrpc(&self, method: &str) -> RequestBuilder {
        self.post("/rpc").json(&json!({"jsonrpc": "2.0", "method": method, "id": "call-7"}))
    }

    pub(crate) fn grpc(&self, path: &str) -> RequestBuilder {
        let client = client().http2_prior_knowledge().http2_max_header_list_size(1 << 16);
        let request = client.build().unwrap().post(format!("http://{}{path}", self.address));
        request.header("content-type", "application/grpc").body(grpc_frame(b""))
    }

    /// A call that may stream.
    pub(crate) fn call(&self, binding: Binding) -> RequestBuilder {
        match binding {
            Binding::JsonRpc => self.jsonrpc("SendStreamingMessage"),
            Binding::Rest => self.post("/rest/message:stream").body("{}"),
            Binding::Grpc => self.grpc("/lf.a2a.v1.A2AService/SendStreamingMessage"),
        }
    }

    /// Sends `request` to the agent and back, and returns the URI with which it arrived there.
    pub(crate) async fn pass(&self, agent: &mut Agent, request: RequestBuilder) -> String {
        let (call, exchange) = (start(request), agent.next().await);
        let uri = exchange.request.uri().to_string();
        exchange.ok("{}").await;
        assert!(call.answer().await.is_ok());
        uri
    }

    /// How many calls on `binding` it has counted.
    pub(crate) async fn counted(&self, binding: Binding) -> f64 {
        self.metric(&binding.series("broker_requests_total")).await
    }

    /// Both ends of a stream whose first event has arrived.
    pub(crate) async fn open(&self, agent: &mut Agent, binding: Binding) -> (Reply, Stream) {
        let pending = start(self.call(binding));
        let mut exchange = agent.next().await;
        exchange.body().await;
        let stream = exchange.stream();
        stream.send(binding.event(WORKING)).await;
        let mut reply = pending.head().await;
        reply.expect(&binding.event(WORKING)).await;
        (reply, stream)
    }

    pub(crate) async fn connect(&self, bytes: &str) -> TcpStream {
        let mut socket = TcpStream::connect(&self.address).await.unwrap();
        socket.write_all(bytes.as_bytes()).await.unwrap();
        socket
    }

    /// The status of a page on the admin port.
    pub(crate) async fn probe(&self, path: &str) -> u16 {
        self.admin_page(path).await.status.as_u16()
    }

    pub(crate) async fn metric(&self, series: &str) -> f64 {
        sum_of(self.admin_page("/metrics").await.text(), series)
    }

    /// How many of its own errors have had this reason.
    pub(crate) async fn errors(&self, reason: &str) -> f64 {
        self.metric(&format!("broker_errors_total{{reason=\"{reason}\"}}")).await
    }

    /// The lines that hold `text`, of all that it logs until it has stopped.
    pub(crate) async fn stop_and_find(&self, text: &str) -> Vec<String> {
        self.process.signal(Signal::TERM);
        self.process.line_with("\"drained\"").await;
        self.process.lines_with(text)
    }

    pub(crate) async fn until_idle(&self) {
        let is_idle = async || self.metric("broker_inflight_requests").await == 0.0;
        until("the broker to be idle", is_idle).await;
    }

    async fn admin_page(&self, path: &str) -> Answer {
        let client = client().tls_danger_accept_invalid_certs(true).build().unwrap();
        fetch(client.get(format!("https://{}{path}", self.admin))).await
    }
}

/// Reads the head of an HTTP/1.1 reply, and no more.
pub(crate) async fn read_head(socket: &mut TcpStream) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(soon("a reply's head", socket.read_u8()).await.unwrap().into());
    }
    head
}
