//! The flags that say where a token that renews itself comes from.

use std::env;

use anyhow::{Context, Result, anyhow, ensure};
use kynomesh_client::{OAuthClient, TokenSource};
use reqwest::{Certificate, Client, redirect::Policy};

use super::address::{http_url, is_local};

#[derive(clap::Args, Default)]
pub(super) struct TokenArgs {
    /// Send the token that this shell command prints, and run it again when that is refused
    #[arg(long, env = "KYNOMESH_TOKEN_COMMAND", value_name = "COMMAND", hide_env_values = true)]
    token_command: Option<String>,
    /// Get and renew a token at this endpoint, with OAuth's client credentials
    #[arg(long, env = "KYNOMESH_OAUTH_TOKEN_URL", value_name = "URL")]
    oauth_token_url: Option<String>,
    /// The client's id there
    #[arg(long, env = "KYNOMESH_OAUTH_CLIENT_ID", value_name = "ID")]
    oauth_client_id: Option<String>,
    /// The client's secret
    #[arg(
        long,
        env = "KYNOMESH_OAUTH_CLIENT_SECRET",
        value_name = "SECRET",
        hide_env_values = true
    )]
    oauth_client_secret: Option<String>,
    /// The scopes to ask for, with spaces between them
    #[arg(long, env = "KYNOMESH_OAUTH_SCOPE", value_name = "SCOPES")]
    oauth_scope: Option<String>,
    /// The audience to ask for, where the server requires one
    #[arg(long, env = "KYNOMESH_OAUTH_AUDIENCE", value_name = "AUDIENCE")]
    oauth_audience: Option<String>,
}

impl TokenArgs {
    /// From the variables that end in `name`.
    pub(super) fn named(name: &str) -> Self {
        let variable = |kind: &str| env::var(format!("KYNOMESH_{kind}_{name}")).ok();
        Self {
            token_command: variable("TOKEN_COMMAND"),
            oauth_token_url: variable("OAUTH_TOKEN_URL"),
            oauth_client_id: variable("OAUTH_CLIENT_ID"),
            oauth_client_secret: variable("OAUTH_CLIENT_SECRET"),
            oauth_scope: variable("OAUTH_SCOPE"),
            oauth_audience: variable("OAUTH_AUDIENCE"),
        }
    }

    pub(super) fn is_given(&self) -> bool {
        given(&self.token_command).or(given(&self.oauth_token_url)).is_some()
    }

    /// The server's certificate is always checked, by the system's authorities or by `authorities`.
    pub(super) fn source(&self, authorities: &[Certificate]) -> Result<Option<TokenSource>> {
        let (command, id) = (given(&self.token_command), given(&self.oauth_client_id));
        let Some(url) = given(&self.oauth_token_url) else {
            ensure!(id.is_none(), "--oauth-client-id needs --oauth-token-url");
            return Ok(command.map(TokenSource::Command));
        };
        ensure!(command.is_none(), "give --token-command or --oauth-token-url, and not both");
        let token_url = http_url(&url).map_err(|cause| anyhow!("--oauth-token-url: {cause}"))?;
        ensure!(
            token_url.scheme() == "https" || is_local(&token_url),
            "--oauth-token-url would get the client's secret in plaintext; use https://"
        );
        let http = Client::builder().redirect(Policy::none()).tls_certs_merge(authorities.to_vec());
        let client = OAuthClient {
            id: id.context("--oauth-token-url needs --oauth-client-id")?,
            secret: given(&self.oauth_client_secret)
                .context("--oauth-token-url needs KYNOMESH_OAUTH_CLIENT_SECRET")?,
            scopes: self
                .oauth_scope
                .iter()
                .flat_map(|it| it.split_whitespace())
                .map(String::from)
                .collect(),
            audience: given(&self.oauth_audience),
            http: if is_local(&token_url) { http.no_proxy() } else { http }.build()?,
            token_url,
        };
        Ok(Some(TokenSource::ClientCredentials(client.into())))
    }
}

/// An empty variable counts as unset, and a value from a file often ends in a newline.
fn given(value: &Option<String>) -> Option<String> {
    value.as_deref().map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned)
}
