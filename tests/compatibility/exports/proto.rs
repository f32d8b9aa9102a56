//! The public items of `kynomesh_proto`.

use std::{
    collections::{BTreeMap, HashMap},
    error::Error,
    fmt::Debug,
    hash::Hash,
    io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use futures::stream::{self, Empty};
use kynomesh_proto::{
    daemon::{
        daemon_client::DaemonClient,
        daemon_server::{self, DaemonServer},
    },
    *,
};
use prost::Message;
use rustls::{ClientConfig, ServerConfig, pki_types::CertificateDer};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use tonic::{Request, Response, Status, Streaming, transport::Channel};

use super::awaits_to;

implements!(daemon::Cohort: Copy, Debug, Default, Message, PartialEq, Send, Sync);
fields! { daemon::Cohort:
    level: u32,
    calls: u64,
    log_seconds: f64,
    log_seconds_squared: f64,
    log_load: f64,
}
const _: fn(&mut daemon::Cohort, &daemon::Cohort) = daemon::Cohort::add;
const _: fn(&daemon::Cohort) -> f64 = daemon::Cohort::load_at_start;

implements!(daemon::LoadReport: Clone, Debug, Default, Message, PartialEq, Send, Sync);
fields! { daemon::LoadReport:
    agent: String,
    replica: String,
    uptime_seconds: f64,
    draining: bool,
    work: Option<daemon::Work>,
    transports: HashMap<String, daemon::Traffic>,
    id: u64,
    number: u64,
    held: u32,
    sibling_address: String,
    ready: bool,
    interrupted_tasks: u32,
    active_contexts: u32,
    card_hash: String,
    peer_card_hashes: HashMap<String, String>,
    cut_requests: u64,
}

implements!(daemon::Plan: Clone, Debug, Default, Message, PartialEq, Send, Sync);
fields! { daemon::Plan:
    answers: u64,
    siblings: Vec<daemon::Sibling>,
    lists_all: bool,
    count_tasks: bool,
    cap: Option<daemon::plan::Cap>,
}

implements!(daemon::Sibling: Clone, Debug, Default, Eq, Hash, Message, Send, Sync);
fields! { daemon::Sibling: id: u64, address: String, ready: bool, load: u32 }

implements!(daemon::Traffic: Copy, Debug, Default, Eq, Hash, Message, Send, Sync);
fields! { daemon::Traffic: inflight: u64, requests: u64, stream_messages: u64 }

implements!(daemon::Work: Clone, Debug, Default, Message, PartialEq, Send, Sync);
fields! { daemon::Work:
    inflight: u32,
    call_seconds: f64,
    refused: u64,
    cohorts: Vec<daemon::Cohort>,
}

implements!(daemon::plan::Cap: Copy, Debug, Eq, Hash, Send, Sync);
const _: fn(bool) -> daemon::plan::Cap = daemon::plan::Cap::Unlimited;
const _: fn(u32) -> daemon::plan::Cap = daemon::plan::Cap::Own;
const _: fn(u32) -> daemon::plan::Cap = daemon::plan::Cap::Share;
const _: fn(&daemon::plan::Cap) -> usize = daemon::plan::Cap::encoded_len;

const _: fn(&Path, &[u8]) -> io::Result<()> = file::replace;

const _: Duration = meter::REPORT_PERIOD;
const _: [&str; 4] = meter::TRANSPORTS;

implements!(meter::Begun: Debug, Send, Sync);

implements!(meter::Meter: Debug, Default, Send, Sync);
const _: fn(&mut meter::Meter, Duration) -> meter::Begun = meter::Meter::begin;
const _: fn(&mut meter::Meter, meter::Begun, Duration, bool) = meter::Meter::end;
const _: fn(&meter::Meter) -> u32 = meter::Meter::inflight;
const _: fn(&mut meter::Meter, Duration) -> daemon::Work = meter::Meter::read;
const _: fn(&mut meter::Meter) = meter::Meter::refuse;

const _: u16 = ports::AGENT_GRPC;
const _: u16 = ports::AGENT_HTTP;
const _: u16 = ports::BROKER;
const _: u16 = ports::BROKER_ADMIN;
const _: u16 = ports::BROKER_SIBLINGS;
const _: u16 = ports::DAEMON;
const _: u16 = ports::DAEMON_METRICS;

const _: &str = sdk::CARD_PATH;
const _: &str = sdk::GRPC_PORT_VARIABLE;
const _: &str = sdk::GRPC_SOCKET;
const _: &str = sdk::HTTP_SOCKET;
const _: &str = sdk::JSONRPC_PATH;
const _: &str = sdk::PEER_HASHES_FILE;
const _: &str = sdk::PORT_VARIABLE;
const _: &str = sdk::REST_PATH;
const _: &str = sdk::RUN_DIRECTORY;
const _: &str = sdk::SERVER_INFO_FILE;
const _: &str = sdk::TOPOLOGY_FILE;
const _: &str = sdk::TOPOLOGY_VARIABLE;

implements!(sdk::ServerInfo: Clone, Debug, Default, DeserializeOwned, Eq, Send, Sync);
fields! { sdk::ServerInfo: protocol: String, language: String, version: String }

const _: Duration = share::SILENCE;

implements!(share::Holding: Debug, Send, Sync);
const _: fn(&mut share::Holding, u64, Option<u32>) -> bool = share::Holding::follow;
const _: fn(&share::Holding) -> u32 = share::Holding::held;
const _: fn(Option<u32>) -> share::Holding = share::Holding::new;
const _: fn(&mut share::Holding) = share::Holding::owe;
const _: fn(&mut share::Holding) = share::Holding::release;
const _: fn(&mut share::Holding) -> (u64, u32) = share::Holding::report;
const _: fn(&mut share::Holding) -> bool = share::Holding::take;
const _: fn(&share::Holding) -> (u32, Option<u32>) = share::Holding::usage;

implements!(share::Ledger: Debug, Default, Send, Sync);
const _: fn(&mut share::Ledger, u64, (u64, u32), bool, Duration) = share::Ledger::hear;
const _: fn(&mut share::Ledger, u32, u32, Duration) -> BTreeMap<u64, (u64, u32)> =
    share::Ledger::shares;

implements!(topology::Pattern:
    Copy, Debug, DeserializeOwned, Eq, JsonSchema, Send, Serialize, Sync);
const _: topology::Pattern = topology::Pattern::Supervisor;
const _: topology::Pattern = topology::Pattern::Handoff;
const _: topology::Pattern = topology::Pattern::Sequential;

implements!(topology::Peer:
    Clone, Debug, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync);
fields! { topology::Peer: name: String, kind: Option<topology::PeerKind>, url: Option<String> }

implements!(topology::PeerKind:
    Copy, Debug, DeserializeOwned, Eq, JsonSchema, Send, Serialize, Sync);
const _: topology::PeerKind = topology::PeerKind::Managed;
const _: topology::PeerKind = topology::PeerKind::External;

implements!(topology::Topology:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync);
fields! { topology::Topology:
    pattern: Option<topology::Pattern>,
    is_entry: bool,
    peers: Vec<topology::Peer>,
}

const _: &str = trust::CA_FILE;
const _: &str = trust::CERT_FILE;
const _: &str = trust::DAEMON_NAME;
const _: &str = trust::KEY_FILE;
const _: Duration = trust::LONG_LIFE;
const _: u8 = trust::TLS_HANDSHAKE;

const _: fn(&str) -> String = trust::broker_name;
const _: fn(&trust::Credential) -> bool = trust::is_authority;
const _: fn(&str) -> bool = trust::is_name;
const _: fn(&trust::Credential, &trust::Credential, &[String], SystemTime) -> bool =
    trust::is_valid;
const _: fn(
    &trust::Credential,
    trust::Purpose,
    &[String],
    SystemTime,
    Duration,
) -> Result<trust::Credential, rcgen::Error> = trust::issue;
const _: fn(SystemTime) -> Result<trust::Credential, rcgen::Error> = trust::new_authority;
const _: fn(&CertificateDer<'_>, &str) -> bool = trust::speaks_for;

implements!(trust::Credential: Clone, PartialEq, Send, Sync);
fields! { trust::Credential: cert: String, key: String }

implements!(trust::Identity: Clone, Debug, Send, Sync);
fields! { trust::Identity: 0: PathBuf }
const _: fn(&trust::Identity) -> Result<ClientConfig, trust::IdentityError> =
    trust::Identity::client;
const _: fn(&trust::Identity) -> Result<ServerConfig, trust::IdentityError> =
    trust::Identity::server;
const _: fn(&Path, &trust::Credential, &trust::Credential) -> io::Result<trust::Identity> =
    trust::Identity::write;

implements!(trust::IdentityError: Error, Send, Sync);

implements!(trust::Purpose: Copy, PartialEq, Send, Sync);
const _: trust::Purpose = trust::Purpose::Serving;
const _: trust::Purpose = trust::Purpose::Identity;

const _: fn(topology::Topology) -> topology::Topology = |it| it.resolved(|name: &str| name.into());
const _: fn(&topology::Topology) -> Vec<(String, String)> = |it| it.variables().collect();

// The generated client and server. Their other methods are the same for every tonic service.
const _: &str = daemon_server::SERVICE_NAME;
const _: fn(OwnDaemon) -> DaemonServer<OwnDaemon> = DaemonServer::new;
const _: fn() -> DaemonServer<OwnDaemon> = || DaemonServer::from_arc(OwnDaemon.into());
const _: fn(Channel) -> DaemonClient<Channel> = DaemonClient::new;
const _: fn(String) =
    |url| awaits_to::<Result<DaemonClient<Channel>, _>>(DaemonClient::connect(url));
const _: fn(&mut DaemonClient<Channel>) = |client| {
    let reports = stream::empty::<daemon::LoadReport>();
    awaits_to::<Result<Response<Streaming<daemon::Plan>>, Status>>(client.report(reports));
};

struct OwnDaemon;

#[tonic::async_trait]
impl daemon_server::Daemon for OwnDaemon {
    type ReportStream = Empty<Result<daemon::Plan, Status>>;

    async fn report(
        &self,
        _: Request<Streaming<daemon::LoadReport>>,
    ) -> Result<Response<Self::ReportStream>, Status> {
        Ok(Response::new(stream::empty()))
    }
}
