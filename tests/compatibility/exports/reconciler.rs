//! The public items of `kynomesh_reconciler`.

use std::{error::Error, fmt::Debug, io};

use kynomesh_api::{AgentDeploy, AgentSet, Configuration, configuration::Span};
use kynomesh_reconciler::*;
use serde_json::Value;

use super::awaits_to;

const _: fn(Config) = |config| awaits_to::<Result<(), StartError>>(run(config));
const _: fn(&AgentDeploy, &Image) -> Vec<Value> = render_deploy;
const _: fn(&AgentSet, &Image) -> Vec<Value> = render_set;

implements!(Config: Debug, Send, Sync);
fields! { Config:
    file: Configuration,
    image: Option<String>,
    own_pod: Option<String>,
    managed_namespace: Option<String>,
}

implements!(Image: Clone, Debug, Send, Sync);
fields! { Image: name: String, pull_policy: Option<String> }

implements!(StartError: Error, From<io::Error>, Send, Sync);
const _: fn(String) -> StartError = StartError::Cluster;
const _: fn(String) -> StartError = StartError::Image;
const _: fn(&'static str, u16, io::Error) -> StartError = StartError::Listen;
const _: fn(Span, String) -> StartError = StartError::Unsynced;
const _: fn(io::Error) -> StartError = StartError::System;
