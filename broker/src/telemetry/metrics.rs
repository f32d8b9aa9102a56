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

use super::{caller_counts::CallerCounts, unserved_counts::UnservedCounts};
use crate::net::Fault;

/// From a cached read to a task that streams for half an hour.
const DURATION_BUCKETS: [f64; 18] = [
    0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0,
    600.0, 1800.0,
];

pub(crate) struct Metrics {
    registry: Registry,
    dropped_log_lines: IntCounter,
    transports: [Arc<TransportMetrics>; TRANSPORTS.len()],
    /// Calls sent to a sibling, for each reason.
    pub(crate) forwarded_to_owner: IntCounter,
    pub(crate) forwarded_for_load: IntCounter,
    pub(crate) unowned: IntCounter,
    pub(crate) dropped_tasks: IntCounter,
    pub(crate) queue_wait: Histogram,
    pub(crate) handed_on: IntCounter,
    pub(crate) callers: Arc<CallerCounts>,
    pub(crate) unserved: Arc<UnservedCounts>,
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

        let counters = |name, help, labels: &[&str]| {
            add(&registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        let gauges = |name, help, labels: &[&str]| {
            add(&registry, IntGaugeVec::new(Opts::new(name, help), labels))
        };
        let counter = |name, help| add(&registry, IntCounter::new(name, help));
        let seconds = |name, help| HistogramOpts::new(name, help).buckets(DURATION_BUCKETS.into());

        let label = &["transport"];
        let help = "Admitted requests that have ended.";
        let requests = counters("broker_requests_total", help, label)?;
        let rejected = counters("broker_rejected_total", "A2A calls refused at the cap.", label)?;
        let help = "Admitted requests that the broker had to end with an error of its own.";
        let failed = counters("broker_failed_total", help, label)?;
        let help = "Messages relayed on A2A streams.";
        let messages = counters("broker_stream_messages_total", help, label)?;
        let help = "Admitted requests that have not ended.";
        let inflight = gauges("broker_inflight_requests", help, label)?;
        let help = "Time from a request's admission to its end.";
        let duration = HistogramVec::new(seconds("broker_request_duration_seconds", help), label);
        let duration = add(&registry, duration)?;
        let help = "How admitted sends have turned out.";
        let outcomes = counters("broker_task_outcomes_total", help, &["transport", "outcome"])?;

        let help = "Requests that the broker has refused or ended with an error of its own.";
        let errors = counters("broker_errors_total", help, &["reason"])?;
        // Each series starts at 0, so that its first error shows as an increase.
        for fault in Fault::EACH_REASON {
            errors.with_label_values(&[fault.reason()]);
        }

        let help = "Calls that a sibling has served.";
        let forwarded = counters("broker_forwarded_total", help, &["reason"])?;
        let help = "Calls for a task whose replica is gone or unknown.";
        let unowned = counter("broker_unowned_total", help)?;
        let help = "Tasks of which the journal has not got the latest, and never will.";
        let dropped_tasks = counter("broker_journal_dropped_tasks_total", help)?;
        let help = "Lines of the log that nobody has read in time.";
        let dropped_log_lines = counter("broker_log_lines_dropped_total", help)?;
        let help = "Waiting calls that were offered to a sibling.";
        let handed_on = counter("broker_handed_on_total", help)?;
        let help =
            "Time until a call that found no free slot at this broker got one, or was refused.";
        let queue_wait = Histogram::with_opts(seconds("broker_queue_wait_seconds", help));
        let help = "Requests by who has made them, and by whether that caller was let in.";
        let callers = counters("broker_caller_requests_total", help, &["caller", "decision"])?;

        let help = "The Kynomesh SDK that the agent is built on.";
        let server_info =
            gauges("broker_agent_server_info", help, &["protocol", "language", "version"])?;
        let help = "The hash of the card that peers get.";
        Ok(Self {
            card_info: gauges("broker_agent_card_info", help, &["hash"])?,
            queue_wait: add(&registry, queue_wait)?,
            callers: CallerCounts::new(callers).into(),
            unserved: Arc::default(),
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
            unowned,
            dropped_tasks,
            handed_on,
            dropped_log_lines,
            server_info,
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
            Fault::NotA2a => Some("--no-passthrough, or private tasks without --passthrough"),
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

    /// The sends that have had this outcome, on any binding.
    pub(crate) fn sends_with(&self, outcome: Outcome) -> u64 {
        self.transports.iter().map(|of| of.outcomes[outcome as usize].get()).sum()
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
        let dropped = &self.dropped_log_lines;
        dropped.inc_by(kynomesh_os::stderr::dropped_lines().saturating_sub(dropped.get()));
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
