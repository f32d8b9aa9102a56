//! The broker's Prometheus metrics.

use std::sync::Arc;

use kynomesh_a2a::{Binding, scan::Outcome};
use kynomesh_load::meter::TRANSPORTS;
use kynomesh_proto::sdk::ServerInfo;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts,
    PullingGauge, Registry, Result, TextEncoder, core::Collector,
};
use tracing::warn;

use super::caller_counts::CallerCounts;
use crate::net::Fault;

/// From a cached read to a task that streams for half an hour.
const DURATION_BUCKETS: [f64; 18] = [
    0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0,
    600.0, 1800.0,
];

pub(crate) struct Metrics {
    registry: Registry,
    transports: [Arc<TransportMetrics>; TRANSPORTS.len()],
    /// Calls sent to a sibling, for each reason.
    pub(crate) forwarded_to_owner: IntCounter,
    pub(crate) forwarded_for_load: IntCounter,
    pub(crate) unowned: IntCounter,
    pub(crate) queue_wait: Histogram,
    pub(crate) handed_on: IntCounter,
    pub(crate) callers: CallerCounts,
    errors: IntCounterVec,
    server_info: IntGaugeVec,
    card_info: IntGaugeVec,
}

/// One transport's series, looked up once so that a call hashes no labels.
pub(crate) struct TransportMetrics {
    pub(crate) label: &'static str,
    pub(crate) inflight: IntGauge,
    pub(crate) requests: IntCounter,
    pub(crate) rejected: IntCounter,
    pub(crate) failed: IntCounter,
    pub(crate) stream_messages: IntCounter,
    pub(crate) duration: Histogram,
    outcomes: [IntCounter; Outcome::ALL.len()],
}

/// Counts how one send has turned out, when it is dropped.
pub(crate) struct OutcomeCounter {
    metrics: Arc<TransportMetrics>,
    pub(crate) outcome: Outcome,
}

impl OutcomeCounter {
    pub(crate) fn new(metrics: &Arc<TransportMetrics>) -> Self {
        Self { metrics: metrics.clone(), outcome: Outcome::Unknown }
    }
}

impl Drop for OutcomeCounter {
    fn drop(&mut self) {
        self.metrics.outcomes[self.outcome as usize].inc();
    }
}

impl Metrics {
    pub(crate) fn new() -> Result<Self> {
        let registry = Registry::new();
        #[cfg(target_os = "linux")]
        registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;

        let label = &["transport"];
        let counter = |name, help| add(&registry, IntCounterVec::new(Opts::new(name, help), label));
        let requests = counter("broker_requests_total", "Admitted requests that have ended.")?;
        let rejected = counter("broker_rejected_total", "A2A calls refused at the cap.")?;
        let failed = counter(
            "broker_failed_total",
            "Admitted requests that the broker had to end with an error of its own.",
        )?;
        let messages = counter("broker_stream_messages_total", "Messages relayed on A2A streams.")?;
        let inflight =
            Opts::new("broker_inflight_requests", "Admitted requests that have not ended.");
        let inflight = add(&registry, IntGaugeVec::new(inflight, label))?;
        let duration = HistogramOpts::new(
            "broker_request_duration_seconds",
            "Time from a request's admission to its end.",
        );
        let duration = duration.buckets(DURATION_BUCKETS.into());
        let duration = add(&registry, HistogramVec::new(duration, label))?;

        let errors = Opts::new(
            "broker_errors_total",
            "Requests that the broker has refused or ended with an error of its own.",
        );
        let errors = add(&registry, IntCounterVec::new(errors, &["reason"]))?;
        // Each series starts at 0, so that its first error shows as an increase.
        for fault in Fault::EACH_REASON {
            errors.with_label_values(&[fault.reason()]);
        }

        let forwarded = Opts::new("broker_forwarded_total", "Calls that a sibling has served.");
        let forwarded = add(&registry, IntCounterVec::new(forwarded, &["reason"]))?;
        let unowned = IntCounter::new(
            "broker_unowned_total",
            "Calls for a task whose replica is gone or unknown.",
        );
        let server_info =
            Opts::new("broker_agent_server_info", "The Kynomesh SDK that the agent is built on.");
        let server_info = IntGaugeVec::new(server_info, &["protocol", "language", "version"]);

        let card_info = Opts::new("broker_agent_card_info", "The hash of the card that peers get.");
        let outcomes =
            Opts::new("broker_task_outcomes_total", "How admitted sends have turned out.");
        let outcomes = add(&registry, IntCounterVec::new(outcomes, &["transport", "outcome"]))?;

        let callers = Opts::new(
            "broker_caller_requests_total",
            "Requests by who has made them, and by whether that caller was let in.",
        );
        let callers = add(&registry, IntCounterVec::new(callers, &["caller", "decision"]))?;
        let queue_wait = HistogramOpts::new(
            "broker_queue_wait_seconds",
            "Time until a call that found no free slot at this broker got one, or was refused.",
        );
        let handed_on = IntCounter::new(
            "broker_handed_on_total",
            "Waiting calls that were offered to a sibling.",
        );
        Ok(Self {
            handed_on: add(&registry, handed_on)?,
            queue_wait: add(
                &registry,
                Histogram::with_opts(queue_wait.buckets(DURATION_BUCKETS.into())),
            )?,
            callers: CallerCounts::new(callers),
            card_info: add(&registry, IntGaugeVec::new(card_info, &["hash"]))?,
            transports: TRANSPORTS.map(|transport| {
                let value = &[transport];
                Arc::new(TransportMetrics {
                    label: transport,
                    inflight: inflight.with_label_values(value),
                    requests: requests.with_label_values(value),
                    rejected: rejected.with_label_values(value),
                    failed: failed.with_label_values(value),
                    stream_messages: messages.with_label_values(value),
                    duration: duration.with_label_values(value),
                    outcomes: Outcome::ALL
                        .map(|it| outcomes.with_label_values(&[transport, it.label()])),
                })
            }),
            forwarded_to_owner: forwarded.with_label_values(&["owner"]),
            forwarded_for_load: forwarded.with_label_values(&["load"]),
            errors,
            unowned: add(&registry, unowned)?,
            server_info: add(&registry, server_info)?,
            registry,
        })
    }

    /// Adds a gauge whose value is read at each scrape.
    pub(crate) fn add_gauge(
        &self,
        name: &str,
        help: &str,
        read: impl Fn() -> f64 + Send + Sync + 'static,
    ) -> Result<()> {
        add(&self.registry, PullingGauge::new(name, help, Box::new(read))).map(drop)
    }

    /// Counts one of the broker's own errors. If a setting has caused it, the first is also logged.
    pub(crate) fn record_error(&self, fault: Fault) {
        let counter = self.errors.with_label_values(&[fault.reason()]);
        let cause = match fault {
            Fault::NotA2a => Some("--no-passthrough or --isolate-tasks"),
            Fault::TlsRequired => Some("--require-tls"),
            Fault::TooManyConnections => Some("the limit on open files"),
            _ => None,
        };
        if let Some(cause) = cause.filter(|_| counter.get() == 0) {
            let reason = fault.reason();
            warn!(reason, "refused a request because of {cause}; broker_errors_total counts more");
        }
        counter.inc();
    }

    /// The series of a binding, or with none those of passthrough.
    pub(crate) fn of(&self, binding: Option<Binding>) -> &Arc<TransportMetrics> {
        &self.transports[transport_index(binding)]
    }

    pub(crate) fn transports(&self) -> &[Arc<TransportMetrics>] {
        &self.transports
    }

    pub(crate) fn inflight(&self) -> u64 {
        self.transports.iter().map(|of| of.inflight.get().unsigned_abs()).sum()
    }

    /// Sets the two series whose labels describe the agent.
    pub(crate) fn describe_agent(&self, sdk: Option<&ServerInfo>, card_hash: Option<&str>) {
        self.server_info.reset();
        if let Some(ServerInfo { protocol, language, version }) = sdk {
            self.server_info.with_label_values(&[protocol, language, version]).set(1);
        }
        self.card_info.reset();
        if let Some(hash) = card_hash {
            self.card_info.with_label_values(&[hash]).set(1);
        }
    }

    /// The text that Prometheus scrapes.
    pub(crate) fn render(&self) -> Result<String> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}

/// The value of the `transport` label.
pub(crate) fn transport_label(binding: Option<Binding>) -> &'static str {
    TRANSPORTS[transport_index(binding)]
}

/// [`TRANSPORTS`] has the bindings in their order, and then passthrough.
fn transport_index(binding: Option<Binding>) -> usize {
    binding.map_or(TRANSPORTS.len() - 1, |binding| binding as usize)
}

fn add<M: Collector + Clone + 'static>(registry: &Registry, metric: Result<M>) -> Result<M> {
    let metric = metric?;
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}
