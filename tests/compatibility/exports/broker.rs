//! The public items of `kynomesh_broker`.

use std::{
    error::Error,
    fmt::{Debug, Display},
    io,
    net::SocketAddr,
    num::{NonZeroU32, NonZeroUsize},
    path::PathBuf,
    str::FromStr,
    time::Duration,
};

use kynomesh_broker::*;
use kynomesh_proto::trust::{Identity, IdentityError};
use serde::{Serialize, de::DeserializeOwned};

const _: fn(Option<PathBuf>) -> Result<Drained, ControlError> = request_drain;
const _: fn(Config) -> Result<(), StartError> = run;

implements!(AgentAddress: Clone, Debug, Display, Eq, FromStr, Send, Sync);
const _: fn(String, u16) -> AgentAddress = |host, port| AgentAddress::Tcp { host, port };
const _: fn(PathBuf) -> AgentAddress = AgentAddress::Unix;

implements!(AgentPath: Clone, Debug, FromStr, Send, Sync);

implements!(BaseUrl: Clone, Debug, Eq, FromStr, Send, Sync);

implements!(Config: Clone, Debug, Send, Sync);
fields! { Config:
    agent: AgentAddress,
    agent_grpc: Option<AgentAddress>,
    listen: SocketAddr,
    admin_listen: SocketAddr,
    max_in_flight: Option<NonZeroU32>,
    public_base_url: Option<BaseUrl>,
    service_names: Vec<String>,
    grace: Duration,
    propagation: Duration,
    tls: Option<TlsFiles>,
    require_tls: bool,
    workers: NonZeroUsize,
    card_path: AgentPath,
    a2a_paths: Vec<AgentPath>,
    health_path: Option<AgentPath>,
    probe_time: Duration,
    passthrough: bool,
    access_log: bool,
    control_socket: Option<PathBuf>,
    membership: Option<Membership>,
}

// Callers build a `Config` with a struct literal, so a new field would break them too.
const _: fn(Config) -> Config = |old| Config {
    agent: old.agent,
    agent_grpc: old.agent_grpc,
    listen: old.listen,
    admin_listen: old.admin_listen,
    max_in_flight: old.max_in_flight,
    public_base_url: old.public_base_url,
    service_names: old.service_names,
    grace: old.grace,
    propagation: old.propagation,
    tls: old.tls,
    require_tls: old.require_tls,
    workers: old.workers,
    card_path: old.card_path,
    a2a_paths: old.a2a_paths,
    health_path: old.health_path,
    probe_time: old.probe_time,
    passthrough: old.passthrough,
    access_log: old.access_log,
    control_socket: old.control_socket,
    membership: old.membership,
};

implements!(ControlError: Error, Send, Sync);
const _: fn(PathBuf) -> ControlError = ControlError::NoBroker;
const _: fn(Vec<PathBuf>) -> ControlError = ControlError::SeveralBrokers;
const _: fn(PathBuf, io::Error) -> ControlError = ControlError::Unreachable;
const _: fn(PathBuf) -> ControlError = ControlError::Unanswered;

implements!(Drained: Copy, Debug, DeserializeOwned, Eq, Send, Serialize, Sync);
fields! { Drained: cut: u64 }

implements!(InvalidValue: Error, Send, Sync);

implements!(Membership: Clone, Debug, Send, Sync);
fields! { Membership:
    daemon: AgentAddress,
    agent: String,
    replica: String,
    identity: Identity,
    sibling_listen: SocketAddr,
}

implements!(StartError: Error, From<IdentityError>, From<TlsError>, From<io::Error>, Send, Sync);
const _: fn(&'static str, SocketAddr, io::Error) -> StartError =
    |flag, address, cause| StartError::Listen { flag, address, cause };
const _: fn(PathBuf, io::Error) -> StartError = StartError::ControlSocket;
const _: fn(TlsError) -> StartError = StartError::Tls;
const _: fn(IdentityError) -> StartError = StartError::Identity;
const _: fn(AgentAddress) -> StartError = StartError::Loop;
const _: fn(Duration) -> StartError = StartError::Propagation;
const _: fn(Box<dyn std::error::Error + Send + Sync>) -> StartError = StartError::Traces;
const _: fn(io::Error) -> StartError = StartError::System;

implements!(TlsError: Error, From<rcgen::Error>, Send, Sync);
const _: fn(&'static str, PathBuf, rustls::pki_types::pem::Error) -> TlsError =
    |kind, path, cause| TlsError::File { kind, path, cause };
const _: TlsError = TlsError::Mismatch;
const _: fn(rustls::Error) -> TlsError = TlsError::Unusable;
const _: fn(rcgen::Error) -> TlsError = TlsError::Generate;

implements!(TlsFiles: Clone, Debug, Send, Sync);
fields! { TlsFiles: cert: PathBuf, key: PathBuf }
