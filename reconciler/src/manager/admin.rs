//! The controller's probes, metrics and CPU profile, each on a port of its own.

use std::{thread::sleep, time::Duration};

use axum::{
    Router,
    extract::Query,
    http::{StatusCode, Uri},
    routing::get,
};
use kynomesh_api::{Configuration, configuration::Health};
use pprof::{ProfilerGuardBuilder, protos::Message};
use prometheus::{IntGauge, TextEncoder};
use serde::Deserialize;
use tokio::{net::TcpListener, task::spawn_blocking};
use tower::BoxError;

use super::{error::StartError, listen::listen};
use crate::metrics::Metrics;

const SAMPLES_A_SECOND: i32 = 100;
const DEFAULT_PROFILE_SECONDS: u64 = 30;
const MAX_PROFILE_SECONDS: u64 = 300;

pub(super) fn serve(config: &Configuration, metrics: &Metrics) -> Result<(), StartError> {
    let Metrics { registry, ready, .. } = metrics.clone();
    let scrape = async move || {
        let text = TextEncoder::new().encode_to_string(&registry.gather());
        text.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    let health = &config.health;
    for (field, address, routes) in [
        (
            "health.healthProbeBindAddress",
            &health.health_probe_bind_address,
            probes(health.clone(), ready),
        ),
        (
            "metrics.bindAddress",
            &config.metrics.bind_address,
            Router::new().route("/metrics", get(scrape)),
        ),
        (
            "pprofBindAddress",
            &config.pprof_bind_address,
            Router::new().route("/debug/pprof/profile", get(profile)),
        ),
    ] {
        if let Some(address) = address.parts() {
            let listener = TcpListener::from_std(listen(field, address)?)?;
            tokio::spawn(axum::serve(listener, routes).into_future());
        }
    }
    Ok(())
}

/// Paths are compared as text, since a route would treat `{` and `*` in a name as patterns.
fn probes(health: Health, ready: IntGauge) -> Router {
    Router::new().fallback(async move |uri: Uri| {
        let is = |name: &str| uri.path().trim_start_matches('/') == name.trim_start_matches('/');
        match is(&health.readiness_endpoint_name) {
            true if ready.get() == 0 => Err(StatusCode::SERVICE_UNAVAILABLE),
            false if !is(&health.liveness_endpoint_name) => Err(StatusCode::NOT_FOUND),
            _ => Ok("ok\n"),
        }
    })
}

#[derive(Deserialize)]
struct ProfileQuery {
    seconds: Option<u64>,
}

async fn profile(Query(query): Query<ProfileQuery>) -> Result<Vec<u8>, (StatusCode, String)> {
    let seconds = query.seconds.unwrap_or(DEFAULT_PROFILE_SECONDS);
    if !(1..=MAX_PROFILE_SECONDS).contains(&seconds) {
        return Err((
            StatusCode::BAD_REQUEST,
            format!("seconds: write 1 to {MAX_PROFILE_SECONDS}\n"),
        ));
    }
    let sample = move || {
        // Unwinding the stack inside these libraries can deadlock.
        let unsafe_to_unwind = ["libc", "libgcc", "pthread", "vdso"];
        let profiler = ProfilerGuardBuilder::default().frequency(SAMPLES_A_SECOND);
        let profiler = profiler.blocklist(&unsafe_to_unwind).build()?;
        sleep(Duration::from_secs(seconds));
        Ok::<_, BoxError>(profiler.report().build()?.pprof()?.write_to_bytes()?)
    };
    let sampled = spawn_blocking(sample).await.unwrap_or_else(|ended| Err(ended.into()));
    sampled.map_err(|cause| (StatusCode::CONFLICT, format!("cannot profile now: {cause}\n")))
}
