//! The flags of `kynomesh broker` that say who may call.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};
use kynomesh_api::{JwtIssuer, TopologyMode};
use kynomesh_broker::{PeerPort, Security};
use reqwest::Url;

#[derive(clap::Args)]
#[command(next_help_heading = "Callers")]
pub(super) struct SecurityArgs {
    /// Ask for an API key; each file here is named after a caller, and has a key on each line
    #[arg(long, env = "KYNOMESH_API_KEYS_DIR", value_name = "DIRECTORY")]
    api_keys_dir: Option<PathBuf>,
    /// Ask for a JWT from this issuer
    #[arg(long, env = "KYNOMESH_JWT_ISSUER", value_name = "URL", requires = "jwt_audience",
          value_parser = NonEmptyStringValueParser::new())]
    jwt_issuer: Option<String>,
    /// An audience that the token has to be meant for; repeat it, or use commas, to accept several
    #[arg(long, env = "KYNOMESH_JWT_AUDIENCE", value_name = "AUDIENCE", value_delimiter = ',',
          requires = "jwt_issuer", value_parser = NonEmptyStringValueParser::new())]
    jwt_audience: Vec<String>,
    /// Where the issuer's public keys are [default: what its OpenID configuration says]
    #[arg(long, env = "KYNOMESH_JWKS_URL", value_name = "URL", requires = "jwt_issuer")]
    jwks_url: Option<String>,
    /// The claim that names the caller [default: sub]
    #[arg(long, env = "KYNOMESH_JWT_CLAIM", value_name = "NAME", requires = "jwt_issuer")]
    jwt_claim: Option<String>,
    /// One more issuer, as an item of a set's security.callers.jwt in JSON; repeatable
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<JwtIssuer>(text))]
    jwt: Vec<JwtIssuer>,
    /// Hide each task from all but the caller who made it; implies --no-passthrough
    #[arg(long, env = "KYNOMESH_ISOLATE_TASKS", value_parser = BoolishValueParser::new())]
    isolate_tasks: bool,
    /// Where to record whose each task is [default: beside the control socket]
    #[arg(long, env = "KYNOMESH_OWNERS_FILE", value_name = "FILE")]
    owners_file: Option<PathBuf>,
    /// In a set: Audit counts, and Enforce refuses, each caller that the next two flags do not allow
    #[arg(long, value_name = "MODE", requires = "daemon",
          value_parser = |text: &str| serde_json::from_value::<TopologyMode>(text.into()))]
    topology: Option<TopologyMode>,
    /// An agent of the set that may call this one; repeatable
    #[arg(long, value_name = "NAME", requires = "topology")]
    called_by: Vec<String>,
    /// Callers from outside the set may call this agent
    #[arg(long, requires = "topology")]
    entry: bool,
    /// In a set: a loopback port that carries the agent's calls to a peer over mutual TLS; repeatable
    #[arg(long, value_name = "NAME=LISTEN=ADDRESS", requires = "daemon")]
    peer_port: Vec<PeerPort>,
}

impl SecurityArgs {
    pub(super) fn into_security(self) -> Result<Security> {
        let (audiences, jwks_url, claim) = (self.jwt_audience, self.jwks_url, self.jwt_claim);
        let issuer = self.jwt_issuer.map(|issuer| JwtIssuer { issuer, audiences, jwks_url, claim });
        let mut security = Security::default();
        security.jwt_issuers = issuer.into_iter().chain(self.jwt).collect();
        for JwtIssuer { issuer, jwks_url, .. } in &security.jwt_issuers {
            let url = jwks_url.as_ref().unwrap_or(issuer);
            let is_http = Url::parse(url).is_ok_and(|it| ["http", "https"].contains(&it.scheme()));
            ensure!(is_http, "cannot fetch keys from {url:?}; give --jwks-url an https:// URL");
        }
        ensure!(
            !self.isolate_tasks || self.api_keys_dir.is_some() || !security.jwt_issuers.is_empty(),
            "--isolate-tasks cannot tell callers apart; add --api-keys-dir or --jwt-issuer"
        );
        security.api_keys_dir = self.api_keys_dir;
        (security.isolate_tasks, security.owners_file) = (self.isolate_tasks, self.owners_file);
        security.topology = self.topology.unwrap_or_default();
        (security.called_by, security.is_entry) = (self.called_by, self.entry);
        security.peer_ports = self.peer_port;
        Ok(security)
    }
}
