//! The controller's metrics and probes.

use std::{io, net::SocketAddr};

use axum::{Router, http::StatusCode, routing::get};
use prometheus::{
    HistogramOpts, HistogramVec, IntCounterVec, IntGauge, Opts, Registry, TextEncoder,
};
use tokio::net::TcpListener;

#[derive(Clone)]
pub(super) struct Metrics {
    registry: Registry,
    pub(super) ready: IntGauge,
    pub(super) errors: IntCounterVec,
    pub(super) durations: HistogramVec,
}

impl Metrics {
    pub(super) fn new() -> prometheus::Result<Self> {
        let errors = Opts::new("controller_reconcile_errors_total", "Reconciles that fell short.");
        let durations = HistogramOpts::new(
            "controller_reconcile_duration_seconds",
            "The time that reconciles took.",
        );
        let metrics = Self {
            registry: Registry::new(),
            ready: IntGauge::new(
                "controller_ready",
                "1 once the controller has read the cluster.",
            )?,
            errors: IntCounterVec::new(errors, &["kind"])?,
            durations: HistogramVec::new(durations, &["kind"])?,
        };
        metrics.registry.register(Box::new(metrics.ready.clone()))?;
        metrics.registry.register(Box::new(metrics.errors.clone()))?;
        metrics.registry.register(Box::new(metrics.durations.clone()))?;
        #[cfg(target_os = "linux")]
        metrics
            .registry
            .register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
        Ok(metrics)
    }

    pub(super) async fn serve(&self, address: SocketAddr) -> io::Result<()> {
        let Self { registry, ready, .. } = self.clone();
        let scrape = async move || {
            TextEncoder::new()
                .encode_to_string(&registry.gather())
                .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
        };
        let readiness = async move || {
            (ready.get() == 1).then_some("ok\n").ok_or(StatusCode::SERVICE_UNAVAILABLE)
        };
        let routes = Router::new()
            .route("/metrics", get(scrape))
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(readiness));
        tokio::spawn(axum::serve(TcpListener::bind(address).await?, routes).into_future());
        Ok(())
    }
}
