//! A bearer token that is fetched when it is needed, and again when it has run out.

use std::{process::Stdio, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use http::HeaderValue;
use http_body_util::{BodyExt, Limited};
use oauth2::{
    ClientId, ClientSecret, HttpRequest, HttpResponse, Scope, TokenResponse, TokenUrl,
    basic::BasicClient,
};
use reqwest::{Body, Url};
use tokio::{
    process::Command,
    sync::Mutex,
    time::{Instant, timeout},
};

/// A command may have to wait for a login in the browser.
const FETCH_TIME: Duration = Duration::from_secs(120);
const MAX_REPLY_BYTES: usize = 1 << 20;

/// Where tokens come from.
pub enum TokenSource {
    /// A shell command that prints one.
    Command(String),
    /// OAuth 2.0's grant for a client that acts in its own name.
    ClientCredentials(Box<OAuthClient>),
}

/// A client of an OAuth 2.0 server.
pub struct OAuthClient {
    /// The server's token endpoint.
    pub token_url: Url,
    /// The client's id.
    pub id: String,
    /// The client's secret.
    pub secret: String,
    /// The scopes to ask for.
    pub scopes: Vec<String>,
    /// The API that the token is for, which some servers require.
    pub audience: Option<String>,
    /// Makes the requests, and follows no redirect.
    pub http: reqwest::Client,
}

/// Calls that overlap share one fetch.
pub(crate) struct RenewedToken {
    source: TokenSource,
    current: Mutex<Option<Token>>,
}

struct Token {
    authorization: HeaderValue,
    /// If that is unknown, the token serves until it is refused.
    renew_at: Option<Instant>,
}

impl RenewedToken {
    pub(crate) fn new(source: TokenSource) -> Self {
        Self { source, current: Mutex::default() }
    }

    /// The value of `Authorization`. It is fetched anew if the agent has `refused` the current one.
    pub(crate) async fn get(&self, refused: Option<&HeaderValue>) -> Result<HeaderValue> {
        let mut current = self.current.lock().await;
        let is_good = |token: &&Token| {
            Some(&token.authorization) != refused
                && token.renew_at.is_none_or(|at| Instant::now() < at)
        };
        if let Some(token) = current.as_ref().filter(is_good) {
            return Ok(token.authorization.clone());
        }
        let fetched = timeout(FETCH_TIME, self.fetch()).await.context("it takes too long");
        let token = fetched.flatten().context("cannot get a token")?;
        Ok(current.insert(token).authorization.clone())
    }

    async fn fetch(&self) -> Result<Token> {
        let began = Instant::now();
        let (token, lifetime) = match &self.source {
            TokenSource::Command(command) => (run(command).await?, None),
            TokenSource::ClientCredentials(client) => client.fetch().await?,
        };
        let token = token.trim();
        let is_one_word = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(is_one_word, "it has to be one word of ASCII, with nothing around it");
        let mut authorization = HeaderValue::try_from(format!("Bearer {token}"))?;
        authorization.set_sensitive(true);
        let renew_at = lifetime.and_then(|it| began.checked_add(it - it / 10));
        Ok(Token { authorization, renew_at })
    }
}

/// It gets no standard input, which may be an MCP host's.
async fn run(command: &str) -> Result<String> {
    let mut shell = Command::new("sh");
    shell.args(["-c", command]).stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true);
    let output = shell.spawn().context("cannot start sh")?.wait_with_output().await?;
    ensure!(output.status.success(), "its command has ended with {}", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

impl OAuthClient {
    /// The token, and its lifetime if the server names that.
    async fn fetch(&self) -> Result<(String, Option<Duration>)> {
        let client = BasicClient::new(ClientId::new(self.id.clone()))
            .set_client_secret(ClientSecret::new(self.secret.clone()))
            .set_token_uri(TokenUrl::from_url(self.token_url.clone()));
        let mut request = client
            .exchange_client_credentials()
            .add_scopes(self.scopes.iter().cloned().map(Scope::new));
        if let Some(audience) = &self.audience {
            request = request.add_extra_param("audience", audience);
        }
        let http = self.http.clone();
        let reply = request.request_async(&move |request| exchange(http.clone(), request)).await;
        let reply = reply.map_err(|cause| anyhow!("{:#}", anyhow::Error::from(cause)));
        let reply = reply.with_context(|| self.token_url.origin().ascii_serialization())?;
        Ok((reply.access_token().secret().clone(), reply.expires_in()))
    }
}

async fn exchange(http: reqwest::Client, request: HttpRequest) -> std::io::Result<HttpResponse> {
    use std::io::Error;
    let reply = http.execute(request.try_into().map_err(Error::other)?).await;
    let (head, body) = http::Response::<Body>::from(reply.map_err(Error::other)?).into_parts();
    let body = Limited::new(body, MAX_REPLY_BYTES).collect().await.map_err(Error::other)?;
    Ok(HttpResponse::from_parts(head, body.to_bytes().into()))
}
