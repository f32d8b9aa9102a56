//! Serves the bridge on standard input and output, or over Streamable HTTP.

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, Result};
use axum::{Router, middleware::map_response, response::Response};
use http::{HeaderName, Method, StatusCode};
use reqwest::Url;
use rmcp::{
    ServiceExt,
    service::ServerInitializeError,
    transport::{
        StreamableHttpServerConfig, StreamableHttpService, stdio,
        streamable_http_server::session::local::LocalSessionManager,
    },
};
use tokio::net::TcpListener;
use tower_http::cors::CorsLayer;
use tracing::{info, warn};

use crate::bridge::Bridge;

const LOOPBACK_HOSTS: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];
/// Room for a file of 24 MiB in base64.
const MAX_REQUEST_BYTES: usize = 33 << 20;

/// Where Streamable HTTP is served, and to whom.
pub struct HttpSettings {
    /// The address to listen on.
    pub listen: SocketAddr,
    /// Each of these two is allowed beside those of loopback.
    pub origins: Vec<Url>,
    /// The accepted values of `Host`, beside those of loopback.
    pub hosts: Vec<String>,
}

/// Returns when the host closes standard input.
pub async fn serve_stdio(bridge: Bridge) -> Result<()> {
    match bridge.serve(stdio()).await {
        Ok(session) => Ok(session.waiting().await.map(drop)?),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(error).context("standard input does not speak MCP; for HTTP, add --http"),
    }
}

/// Any page in the user's browser can send requests to loopback, and this holds the user's
/// credentials. So `Origin` and `Host` are both checked.
pub async fn serve_http(bridge: Bridge, settings: HttpSettings) -> Result<()> {
    let HttpSettings { listen, origins, hosts } = settings;
    let listener = TcpListener::bind(listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {listen}; set --listen"))?;
    let address = listener.local_addr()?;
    if !address.ip().is_loopback() && !bridge.passes_credentials() {
        warn!("whoever can reach {address} calls the agents with this command's credentials");
    }
    let local = LOOPBACK_HOSTS
        .iter()
        .flat_map(|it| ["http", "https"].map(|scheme| format!("{scheme}://{it}:*")));
    let named = origins.iter().map(|url| {
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default());
        format!("{}://{host}:{}", url.scheme(), port.unwrap_or_default())
    });
    let mut config = StreamableHttpServerConfig::default()
        .with_allowed_origins(local.chain(named))
        .with_max_request_body_bytes(MAX_REQUEST_BYTES);
    config.allowed_hosts.extend(hosts.into_iter().chain([address.ip().to_string()]));
    let sessions = Arc::new(LocalSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(bridge.clone()), sessions, config);
    info!(url = format!("http://{address}/mcp"), "listening");
    // Only the pages that the user has named may read the answers.
    let pages = origins.iter().filter_map(|url| url.origin().ascii_serialization().parse().ok());
    let cors = CorsLayer::very_permissive()
        .allow_origin(pages.collect::<Vec<_>>())
        .allow_credentials(false)
        .expose_headers([HeaderName::from_static("mcp-session-id")]);
    let routes = Router::new().nest_service("/mcp", service).layer(map_response(confirm_deletion));
    Ok(axum::serve(listener, routes.layer(cors)).await?)
}

/// The library answers 202 when a session has ended, which the Python SDK takes for a failure.
async fn confirm_deletion(method: Method, mut reply: Response) -> Response {
    if method == Method::DELETE && reply.status() == StatusCode::ACCEPTED {
        *reply.status_mut() = StatusCode::NO_CONTENT;
    }
    reply
}
