//! The flags of `kynomesh broker` that say who may call.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};
use kynomesh_api::{JwtIssuer, TopologyMode};
use kynomesh_broker::{PeerPort, Security};
use kynomesh_proto::{
    rules::{OpenPath, Rule},
    security::IssuerFiles,
};
use reqwest::Url;
use serde_json::Map;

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
    /// A value that a claim has to have; repeat it, or use commas, for more claims or other values
    #[arg(long, env = "KYNOMESH_JWT_REQUIRE", value_name = "CLAIM=VALUE", value_delimiter = ',',
          requires = "jwt_issuer", value_parser = claim_and_value)]
    jwt_require: Vec<(String, String)>,
    /// The certificates of the private authority of the server that has the issuer's keys
    #[arg(long, env = "KYNOMESH_JWKS_CA", value_name = "FILE", requires = "jwt_issuer")]
    jwks_ca: Option<PathBuf>,
    /// A file with a bearer token for that server
    #[arg(long, env = "KYNOMESH_JWKS_TOKEN_FILE", value_name = "FILE", requires = "jwks_url")]
    jwks_token_file: Option<PathBuf>,
    /// One more issuer, as an item of a set's security.callers.jwt in JSON; repeatable
    #[arg(long, value_name = "JSON", value_parser = issuer_in_json)]
    jwt: Vec<(JwtIssuer, IssuerFiles)>,
    /// What some callers may do, as an item of a set's security.rules in JSON; repeatable
    #[arg(long, value_name = "JSON", value_parser = rule_in_json)]
    rule: Vec<Rule>,
    /// A path outside A2A that needs no credential, such as /oauth/callback or /hooks/*; repeatable
    #[arg(long, value_name = "PATH")]
    open_path: Vec<OpenPath>,
    /// Hide each task from all but the caller who made it [default: true with keys or tokens]
    #[arg(long, env = "KYNOMESH_ISOLATE_TASKS", value_name = "BOOL", num_args = 0..=1, require_equals = true,
          default_missing_value = "true", value_parser = BoolishValueParser::new())]
    isolate_tasks: Option<bool>,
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
        let mut require = BTreeMap::<_, Vec<_>>::new();
        for (claim, value) in self.jwt_require {
            require.entry(claim).or_default().push(value);
        }
        let files = IssuerFiles { ca_file: self.jwks_ca, token_file: self.jwks_token_file };
        let issuer = self.jwt_issuer.map(|issuer| {
            (JwtIssuer { issuer, audiences, jwks_url, claim, require, ca_secret_name: None }, files)
        });
        let jwt_issuers: Vec<_> = issuer.into_iter().chain(self.jwt).collect();
        for (issuer, _) in &jwt_issuers {
            let url = issuer.jwks_url.as_ref().unwrap_or(&issuer.issuer);
            let is_http = Url::parse(url).is_ok_and(|it| ["http", "https"].contains(&it.scheme()));
            ensure!(is_http, "cannot fetch keys from {url:?}; give --jwks-url an https:// URL");
            issuer.check_require().map_err(|cause| anyhow!("--jwt-require: {cause}"))?;
        }
        let knows_callers = self.api_keys_dir.is_some() || !jwt_issuers.is_empty();
        let isolate_tasks = self.isolate_tasks.unwrap_or(knows_callers);
        ensure!(
            knows_callers || !isolate_tasks,
            "--isolate-tasks cannot tell callers apart; add --api-keys-dir or --jwt-issuer"
        );
        for rule in &self.rule {
            ensure!(
                rule.require.is_none() || !jwt_issuers.is_empty(),
                "a --rule with require needs --jwt-issuer"
            );
            ensure!(
                rule.keys.is_none() || self.api_keys_dir.is_some(),
                "a --rule with keys needs --api-keys-dir"
            );
        }
        Ok(Security {
            rules: self.rule,
            open_paths: self.open_path,
            api_keys_dir: self.api_keys_dir,
            jwt_issuers,
            isolate_tasks,
            owners_file: self.owners_file,
            topology: self.topology.unwrap_or_default(),
            called_by: self.called_by,
            is_entry: self.entry,
            peer_ports: self.peer_port,
        })
    }
}

fn claim_and_value(text: &str) -> Result<(String, String)> {
    let (claim, value) = text.split_once('=').context("write CLAIM=VALUE")?;
    Ok((claim.to_owned(), value.to_owned()))
}

fn issuer_in_json(text: &str) -> Result<(JwtIssuer, IssuerFiles)> {
    let fields = ["issuer", "audiences", "jwksURL", "claim", "require", "caFile", "tokenFile"];
    check_fields(text, &fields)?;
    let (issuer, files): (JwtIssuer, IssuerFiles) =
        (serde_json::from_str(text)?, serde_json::from_str(text)?);
    ensure!(files.token_file.is_none() || issuer.jwks_url.is_some(), "tokenFile needs jwksURL");
    Ok((issuer, files))
}

fn rule_in_json(text: &str) -> Result<Rule> {
    check_fields(text, &["require", "keys", "fromAgents", "operations"])?;
    let rule: Rule = serde_json::from_str(text)?;
    rule.check().map_err(|(field, cause)| anyhow!("{field}: {cause}"))?;
    Ok(rule)
}

/// A field that is misspelt would restrict nothing, so it is refused.
fn check_fields(object: &str, known: &[&str]) -> Result<()> {
    for field in serde_json::from_str::<Map<_, _>>(object)?.keys() {
        ensure!(known.contains(&field.as_str()), "{field:?} is none of {}", known.join(", "));
    }
    Ok(())
}
