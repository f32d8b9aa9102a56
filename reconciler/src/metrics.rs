//! The controller's metrics.

use prometheus::{
    GaugeVec, HistogramVec, IntCounterVec, IntGauge, IntGaugeVec, Registry,
    register_gauge_vec_with_registry as gauges, register_histogram_vec_with_registry as histograms,
    register_int_counter_vec_with_registry as counters,
    register_int_gauge_vec_with_registry as counts, register_int_gauge_with_registry as flag,
};

#[derive(Clone)]
pub(crate) struct Metrics {
    pub(crate) registry: Registry,
    pub(crate) ready: IntGauge,
    leader: IntGauge,
    pub(crate) reconciles: IntCounterVec,
    pub(crate) errors: IntCounterVec,
    pub(crate) durations: HistogramVec,
    pub(crate) queue_sets: IntGaugeVec,
    pub(crate) queue_requests: GaugeVec,
}

/// Sets the leader gauge to 1 until it is dropped.
pub(crate) struct LeaderGuard<'a>(&'a Metrics);

impl Metrics {
    pub(crate) fn new() -> prometheus::Result<Self> {
        let all = Registry::new();
        #[cfg(target_os = "linux")]
        all.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
        let (kind, queue) = (&["kind"], &["queue", "state", "resource"]);
        let metrics = Self {
            ready: flag!("controller_ready", "1 once its caches and its webhook are ready.", all)?,
            leader: flag!("controller_leader", "1 while this replica is the one that acts.", all)?,
            reconciles: counters!("controller_reconciles_total", "Reconciles begun.", kind, all)?,
            errors: counters!(
                "controller_reconcile_errors_total",
                "Reconciles that fell short.",
                kind,
                all
            )?,
            durations: histograms!(
                "controller_reconcile_duration_seconds",
                "The time that reconciles took.",
                kind,
                all
            )?,
            queue_sets: counts!("controller_queue_sets", "The sets of a queue.", &queue[..2], all)?,
            queue_requests: gauges!(
                "controller_queue_resource_requests",
                "What a queue's sets request to start.",
                queue,
                all
            )?,
            registry: all,
        };
        // Start each series at 0. Otherwise a rate would miss its first increment.
        for kind in ["AgentSet", "AgentDeploy"] {
            metrics.reconciles.with_label_values(&[kind]);
            metrics.errors.with_label_values(&[kind]);
        }
        metrics.errors.with_label_values(&["Gate"]);
        Ok(metrics)
    }

    pub(crate) fn lead(&self) -> LeaderGuard<'_> {
        self.leader.set(1);
        LeaderGuard(self)
    }

    pub(crate) fn reset_queues(&self) {
        self.queue_sets.reset();
        self.queue_requests.reset();
    }
}

impl Drop for LeaderGuard<'_> {
    fn drop(&mut self) {
        self.0.leader.set(0);
        self.0.reset_queues();
    }
}
