//! Makes one call to an agent, and gives each message of the reply as JSON.

use std::{error::Error, io, iter, pin::pin, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::{Buf, Bytes, BytesMut};
use futures::StreamExt;
use http::{HeaderMap, StatusCode};
use http_body_util::{BodyExt, Limited, combinators::UnsyncBoxBody};
use kynomesh_a2a::{
    Binding,
    client::{Call, Target, decode_grpc},
    grpc,
    headers::{is_event_stream, is_grpc},
};
use reqwest::{Certificate, Client, Request, Response, Url, redirect::Policy};
use serde_json::Value;
use sse_stream::SseStream;
use tokio::time::timeout;

use crate::{credentials::Credentials, redirect::redirected};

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

type LimitedBody = UnsyncBoxBody<Bytes, io::Error>;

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
                .default_headers(credentials.headers.clone())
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

    /// Every request goes through here, so that its origin is checked, and that of each redirect.
    async fn send(&self, client: &Client, mut request: Request) -> Result<Response> {
        for _ in 0..=MAX_REDIRECTS {
            self.credentials.check(request.url())?;
            let copy = request.try_clone().context("the request cannot be copied")?;
            let reply = client.execute(copy).await.map_err(reqwest::Error::without_url)?;
            match redirected(request, &reply)? {
                Some(next) => request = next,
                None => return Ok(reply),
            }
        }
        bail!("too many redirects")
    }

    pub(crate) async fn get(&self, url: Url) -> Result<(StatusCode, String)> {
        let fetch = async {
            let (head, body) = split(self.send(&self.http, self.http.get(url).build()?).await?);
            Ok((head.status, read_text(body).await?))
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
        let reply = self.send(client, target.request(call)?.try_into()?).await;
        let (head, body) = split(reply.with_context(|| format!("cannot call {}", target.url))?);
        if is_grpc(&head.headers) {
            let decode =
                |bytes: &[u8]| on_message(decode_grpc(call.operation(), target.version, bytes)?);
            return read_grpc(head.headers, body, decode).await;
        }
        if !is_event_stream(&head.headers) {
            return on_message(unwrap_reply(head.status, &read_text(body).await?)?);
        }
        let mut events = pin!(SseStream::new(body));
        while let Some(event) = events.next().await {
            let event = event.map_err(|cause| broken(&cause))?;
            let Some(data) = event.data.filter(|data| !data.trim().is_empty()) else { continue };
            let message = unwrap_reply(head.status, &data)?;
            ensure!(
                event.event.as_deref() != Some("error"),
                "the agent answered: {}",
                error_text(&message)
            );
            on_message(message)?;
        }
        Ok(())
    }
}

fn split(reply: Response) -> (http::response::Parts, LimitedBody) {
    let limit = |body| Limited::new(body, MAX_REPLY_BYTES).map_err(io::Error::other).boxed_unsync();
    http::Response::from(reply).map(limit).into_parts()
}

/// Only the innermost cause, since each layer around it repeats the one before.
fn broken(cause: &(dyn Error + 'static)) -> anyhow::Error {
    let innermost = iter::successors(Some(cause), |it| (*it).source()).last().unwrap_or(cause);
    anyhow!("the agent has broken off its reply ({innermost}); its log may say why")
}

async fn read_text(body: LimitedBody) -> Result<String> {
    let body = body.collect().await.map_err(|cause| broken(&cause))?;
    Ok(String::from_utf8_lossy(&body.to_bytes()).into_owned())
}

async fn read_grpc(
    mut status: HeaderMap,
    mut body: LimitedBody,
    mut on_message: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut buffer = BytesMut::new();
    while let Some(frame) = body.frame().await {
        match frame.map_err(|cause| broken(&cause))?.into_data() {
            Ok(data) => buffer.extend_from_slice(&data),
            Err(frame) => status.extend(frame.into_trailers().unwrap_or_default()),
        }
        while let Some(length) = buffer.first_chunk().map(|it| grpc::framed_length(it) as usize)
            && let Some(message) = buffer.get(grpc::PREFIX_BYTES..length)
        {
            on_message(message)?;
            buffer.advance(length);
        }
    }
    match tonic::Status::from_header_map(&status) {
        Some(status) if status.code() == tonic::Code::Ok => Ok(()),
        Some(status) => bail!("the agent answered {:?}: {}", status.code(), status.message()),
        None => bail!("the reply has ended with no gRPC status"),
    }
}

/// Takes a reply out of its JSON-RPC envelope, if it has one, or gives the error that it holds.
fn unwrap_reply(status: StatusCode, text: &str) -> Result<Value> {
    let with_status = if status.is_success() { String::new() } else { format!(" {status}") };
    let Ok(mut reply) = serde_json::from_str::<Value>(text) else {
        bail!(
            "the agent answered{with_status}, and not in JSON: {:.MAX_ERROR_CHARACTERS$}",
            text.trim()
        );
    };
    if !status.is_success() || !reply["error"].is_null() {
        let remedy =
            if status == StatusCode::UNAUTHORIZED { " (see --api-key and --token)" } else { "" };
        bail!("the agent answered{with_status}: {}{remedy}", error_text(&reply));
    }
    Ok(reply.get_mut("result").map(Value::take).unwrap_or(reply))
}

fn error_text(reply: &Value) -> String {
    let message =
        [&reply["error"]["message"], &reply["message"]].into_iter().find_map(Value::as_str);
    message.map_or_else(|| format!("{:.MAX_ERROR_CHARACTERS$}", reply.to_string()), str::to_owned)
}
