//! Makes one call to an agent, and gives each message of the reply as JSON.

use std::{error::Error, iter, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use http::{HeaderMap, HeaderValue, StatusCode, header::AUTHORIZATION};
use http_body_util::{BodyExt, Limited};
use kynomesh_a2a::{
    Binding,
    client::{Call, Target, decode_grpc},
    framing::{Piece, ReplySplitter, SplitError},
    headers::{IDEMPOTENCY_KEY, is_grpc},
};
use reqwest::{Body, Certificate, Client, Request, Response, Url, redirect::Policy};
use serde_json::Value;
use tokio::time::timeout;

use crate::{
    credentials::Credentials,
    json,
    redirect::redirected,
    setback::{Kind, error_of},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CARD_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 10;
const MAX_REPLY_BYTES: usize = 256 << 20;
/// The most of an unreadable error that is shown.
const MAX_ERROR_CHARACTERS: usize = 300;

/// Makes HTTP and gRPC calls, with the user's credentials and TLS settings.
#[derive(Clone)]
pub struct Transport {
    http: Client,
    /// gRPC needs HTTP/2 also without TLS.
    grpc: Client,
    pub(crate) credentials: Credentials,
}

impl Transport {
    /// A proxy from the environment is used unless `is_local`.
    pub fn new(
        credentials: Credentials,
        authorities: Vec<Certificate>,
        verifies: bool,
        is_local: bool,
    ) -> Result<Self> {
        let builder = || {
            let builder = Client::builder()
                .redirect(Policy::none())
                .connect_timeout(CONNECT_TIMEOUT)
                // An agent may close a connection while the user types the next message.
                .pool_max_idle_per_host(0)
                .tls_certs_merge(authorities.clone())
                .tls_danger_accept_invalid_certs(!verifies);
            if is_local { builder.no_proxy() } else { builder }
        };
        let (http, grpc) = (builder().build()?, builder().http2_prior_knowledge().build()?);
        Ok(Self { http, grpc, credentials })
    }

    /// The same, with each of `headers` in place of the user's own.
    pub fn with_headers(&self, headers: HeaderMap) -> Self {
        let mut this = self.clone();
        this.credentials.headers.extend(headers);
        this
    }

    /// Every request goes through here, so that its origin is checked, and that of each redirect.
    async fn send(&self, client: &Client, mut request: Request) -> Result<Response> {
        let method = request.method().clone();
        for _ in 0..=MAX_REDIRECTS {
            self.credentials.check(request.url())?;
            let is_same_call = request.method() == method;
            let mut token = self.token(None).await?;
            let mut reply = self.execute(client, &request, &token, is_same_call).await?;
            // A call that is refused for its token has not run.
            if token.is_some() && is_unauthenticated(&reply) {
                token = self.token(token.as_ref()).await?;
                reply = self.execute(client, &request, &token, is_same_call).await?;
            }
            match redirected(request, &reply)? {
                Some(next) => request = next,
                None => return Ok(reply),
            }
        }
        bail!("too many redirects")
    }

    async fn token(&self, refused: Option<&HeaderValue>) -> Result<Option<HeaderValue>> {
        match &self.credentials.token {
            Some(token) => token.get(refused).await.map(Some),
            None => Ok(None),
        }
    }

    /// Sends a copy that has the credentials. The request's own headers come before the user's.
    async fn execute(
        &self,
        client: &Client,
        request: &Request,
        token: &Option<HeaderValue>,
        is_same_call: bool,
    ) -> Result<Response> {
        let mut copy = request.try_clone().context("the request cannot be copied")?;
        let mut headers = self.credentials.headers.clone();
        headers.extend(request.headers().clone());
        if let Some(token) = token {
            headers.insert(AUTHORIZATION, token.clone());
        }
        *copy.headers_mut() = headers;
        client.execute(copy).await.map_err(|cause| unanswered(cause, is_same_call))
    }

    pub(crate) async fn get(&self, url: Url) -> Result<(StatusCode, String)> {
        let fetch = async {
            let reply = self.send(&self.http, self.http.get(url).build()?).await?;
            let status = reply.status();
            let body = limited(reply).collect().await.map_err(|cause| broken(&*cause))?;
            Ok((status, String::from_utf8_lossy(&body.to_bytes()).into_owned()))
        };
        timeout(CARD_TIMEOUT, fetch).await.context("it does not answer")?
    }

    pub(crate) async fn call(
        &self,
        target: &Target,
        call: Call<'_>,
        mut on_message: impl FnMut(Value) -> Result<()>,
    ) -> Result<()> {
        let client = if target.binding == Binding::Grpc { &self.grpc } else { &self.http };
        let mut request = target.request(call)?;
        // This would replace one from the user's own flags.
        if let Some(message) =
            call.message().filter(|_| !self.credentials.headers.contains_key(IDEMPOTENCY_KEY))
        {
            request.headers_mut().insert(IDEMPOTENCY_KEY, message.id.as_str().try_into()?);
        }
        let reply = self.send(client, request.try_into()?).await;
        let reply = reply.with_context(|| format!("cannot call {}", target.url))?;
        let (status, mut headers) = (reply.status(), reply.headers().clone());
        let is_grpc = is_grpc(&headers);
        let trailers = read_messages(reply, |bytes| match is_grpc {
            true => on_message(decode_grpc(call.operation(), target.version, bytes)?),
            false => on_message(unwrap_reply(status, &headers, bytes)?),
        });
        let trailers = trailers.await?;
        // A gRPC reply with no body has its status in its head.
        headers.extend(trailers);
        match grpc_status(&headers) {
            _ if !is_grpc => Ok(()),
            Some(status) if status.code() == tonic::Code::Ok => Ok(()),
            Some(status) => Err(error_of(
                Kind::of_grpc(&status, &headers),
                format!("the agent answered {:?}: {}", status.code(), status.message()),
            )),
            None => {
                Err(error_of(Some(Kind::Broken), "the reply has ended with no gRPC status".into()))
            }
        }
    }
}

/// tonic panics at details that are not in base64, so those are left out.
fn grpc_status(headers: &HeaderMap) -> Option<tonic::Status> {
    let mut headers = headers.clone();
    let details = headers.remove(tonic::Status::GRPC_STATUS_DETAILS);
    let details = details
        .and_then(|it| BASE64_STANDARD_NO_PAD.decode(it.to_str().ok()?.trim_end_matches('=')).ok());
    let status = tonic::Status::from_header_map(&headers)?;
    Some(tonic::Status::with_details(
        status.code(),
        status.message(),
        details.unwrap_or_default().into(),
    ))
}

fn is_unauthenticated(reply: &Response) -> bool {
    let grpc = grpc_status(reply.headers()).map(|it| it.code());
    reply.status() == StatusCode::UNAUTHORIZED || grpc == Some(tonic::Code::Unauthenticated)
}

fn limited(reply: Response) -> Limited<Body> {
    Limited::new(reply.into(), MAX_REPLY_BYTES)
}

/// Only the innermost cause, since each layer around it repeats the one before.
fn broken(cause: &(dyn Error + 'static)) -> anyhow::Error {
    let innermost = iter::successors(Some(cause), |it| (*it).source()).last().unwrap_or(cause);
    error_of(
        Some(Kind::Broken),
        format!("the agent has broken off its reply ({innermost}); its log may say why"),
    )
}

/// A redirect that changes the method leads to the result of a call that has run.
fn unanswered(cause: reqwest::Error, is_same_call: bool) -> anyhow::Error {
    let kind = if cause.is_connect() && is_same_call { Kind::NOT_CONNECTED } else { Kind::Broken };
    error_of(Some(kind), format!("{:#}", anyhow::Error::from(cause.without_url())))
}

/// Returns the reply's trailers.
async fn read_messages(
    reply: Response,
    mut on_message: impl FnMut(&[u8]) -> Result<()>,
) -> Result<HeaderMap> {
    // A reply that has failed is split like any other, since its error may be in an event.
    let mut splitter = ReplySplitter::new(StatusCode::OK, reply.headers(), MAX_REPLY_BYTES);
    let (status, mut body) = (reply.status(), limited(reply));
    loop {
        let frame = body.frame().await.transpose().map_err(|cause| broken(&*cause))?;
        let data = frame.as_ref().and_then(|frame| frame.data_ref());
        match data {
            Some(data) => splitter.push(data).map_err(|it| unreadable(status, it))?,
            None => splitter.end(),
        }
        while let Some(piece) = splitter.next_piece().map_err(|it| unreadable(status, it))? {
            if let Piece::Message(message) = piece {
                on_message(&message)?;
            }
        }
        if data.is_none() {
            return Ok(frame.and_then(|it| it.into_trailers().ok()).unwrap_or_default());
        }
    }
}

fn unreadable(status: StatusCode, error: SplitError) -> anyhow::Error {
    match error {
        SplitError::Failed(_, data) => match unwrap_reply(status, &HeaderMap::new(), &data) {
            Ok(message) => anyhow!("the agent answered: {}", error_text(&message)),
            Err(error) => error,
        },
        problem => anyhow!("cannot read the agent's reply: {problem}"),
    }
}

/// Takes a reply out of its JSON-RPC envelope, if it has one, or gives the error that it holds.
fn unwrap_reply(status: StatusCode, headers: &HeaderMap, bytes: &[u8]) -> Result<Value> {
    let text = String::from_utf8_lossy(bytes);
    let with_status = if status.is_success() { String::new() } else { format!(" {status}") };
    let Ok(mut reply) = json::parse(&text) else {
        let text = format!(
            "the agent answered{with_status}, and not in JSON: {:.MAX_ERROR_CHARACTERS$}",
            text.trim()
        );
        return Err(error_of(Kind::of_status(status), text));
    };
    if !status.is_success() || !reply["error"].is_null() {
        let remedy =
            if status == StatusCode::UNAUTHORIZED { " (see --api-key and --token)" } else { "" };
        let text = format!("the agent answered{with_status}: {}{remedy}", error_text(&reply));
        return Err(error_of(Kind::of_json(&reply, headers).or(Kind::of_status(status)), text));
    }
    Ok(reply.get_mut("result").map(Value::take).unwrap_or(reply))
}

fn error_text(reply: &Value) -> String {
    let message =
        [&reply["error"]["message"], &reply["message"]].into_iter().find_map(Value::as_str);
    message.map_or_else(|| format!("{:.MAX_ERROR_CHARACTERS$}", reply.to_string()), str::to_owned)
}
