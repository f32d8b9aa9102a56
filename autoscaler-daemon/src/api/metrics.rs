//! The daemon's Prometheus metrics, built from the agents' state at each scrape.

use kynomesh_api::VerdictState;
use kynomesh_proto::unserved::REASONS;
use prometheus::{CounterVec, GaugeVec, Opts, Registry, Result, TextEncoder};

use super::{journal_metrics, overview::Summary, replica_load::ReplicaLoad};
use crate::{agents::AgentTable, config::Config};

type Gauge = (&'static str, &'static str, fn(&Summary) -> f64);

const GAUGES: [Gauge; 7] = [
    (
        "autoscaler_knee_per_replica",
        "Calls that one replica is taken to carry before it slows.",
        |it| it.knee,
    ),
    ("autoscaler_confidence", "How closely the knee is known, from 0 to 1.", |it| it.confidence),
    ("autoscaler_desired_replicas", "Replicas that the autoscaler wants.", |it| {
        it.desired_replicas.into()
    }),
    ("autoscaler_current_replicas", "Replicas that are ready.", |it| it.ready_replicas.into()),
    ("autoscaler_inflight_calls", "Sends in flight over all replicas.", |it| it.inflight),
    ("autoscaler_waiting_calls", "Calls that wait for a slot, or for the agent to wake.", |it| {
        it.waiting.into()
    }),
    (
        "autoscaler_saturation_ratio",
        "Sends in flight over the capacity of the ready replicas.",
        |it| it.saturation,
    ),
];

pub(crate) fn render(config: &Config, agents: &AgentTable) -> Result<String> {
    let registry = Registry::new();
    #[cfg(target_os = "linux")]
    registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
    let gauge = |name, help, labels| {
        let gauge = GaugeVec::new(Opts::new(name, help), labels)?;
        registry.register(Box::new(gauge.clone())).map(|()| gauge)
    };
    let counter = |name, help, labels| {
        let counter = CounterVec::new(Opts::new(name, help), labels)?;
        registry.register(Box::new(counter.clone())).map(|()| counter)
    };
    let labels = ["namespace", "agentSet", "agentDeploy", "direction"];
    let gauges = GAUGES.map(|(name, help, _)| gauge(name, help, &labels[..3]));
    let gauges: Vec<_> = gauges.into_iter().collect::<Result<_>>()?;
    let samples = counter("autoscaler_samples_total", "Load reports taken.", &labels[..3])?;
    let events = counter("autoscaler_scale_events_total", "Changes of the count.", &labels[..])?;
    let max_replicas =
        gauge("autoscaler_max_replicas", "The most that it may want.", &labels[..3])?;
    let cuts =
        counter("daemon_drains_cut_total", "Drains that had to end requests.", &["agentdeploy"])?;
    let help = "Live conversations that have ended with their replica.";
    let lost = counter("daemon_conversations_lost_total", help, &["agentdeploy", "cause"])?;
    let retiring = gauge(
        "daemon_retiring_replicas",
        "Replicas that wait for their conversations.",
        &["agentdeploy"],
    )?;
    let help = "Lines of the log that nobody has read in time.";
    let dropped_lines = counter("daemon_log_lines_dropped_total", help, &[])?;
    dropped_lines
        .with_label_values::<&str>(&[])
        .inc_by(kynomesh_os::stderr::dropped_lines() as f64);
    let pods = gauge("daemon_pods_observed", "Brokers that are reporting.", &["agentdeploy"])?;
    let help = "1 for the agent's verdict, and 0 for each other.";
    let verdicts = gauge("daemon_agent_verdict", help, &["agentdeploy", "verdict"])?;
    let help = "A2A calls that have gone unserved, but for sends that have simply failed.";
    let unserved = counter("daemon_unserved_calls_total", help, &["agentdeploy", "reason"])?;
    let help = "Sends in flight that have run far longer than any that was served.";
    let overdue = gauge("daemon_overdue_sends", help, &["agentdeploy"])?;

    for (name, agent) in &*agents.lock() {
        let Some(summary) = Summary::of(name, agent, agents.now()) else {
            continue;
        };
        let values = [&*config.namespace, &config.set, name];
        for (gauge, (.., value)) in gauges.iter().zip(GAUGES) {
            gauge.with_label_values(&values).set(value(&summary));
        }
        samples.with_label_values(&values).inc_by(agent.samples as f64);
        for (direction, count) in [("up", agent.scale_ups), ("down", agent.scale_downs)] {
            events.with_label_values(&[&values[..], &[direction]].concat()).inc_by(count as f64);
        }
        if let Some(replicas) = summary.max_replicas {
            max_replicas.with_label_values(&values).set(replicas.into());
        }
        cuts.with_label_values(&[name]).inc_by(agent.cut_drains as f64);
        for (cause, count) in
            [("deadline", agent.losses.at_deadline), ("crash", agent.losses.to_crash)]
        {
            lost.with_label_values(&[name, cause]).inc_by(count as f64);
        }
        let is_retiring = |it: &&ReplicaLoad| it.retiring_seconds_left.is_some();
        retiring
            .with_label_values(&[name])
            .set(summary.replicas.iter().filter(is_retiring).count() as f64);
        pods.with_label_values(&[name]).set(summary.reporting_replicas.into());
        overdue.with_label_values(&[name]).set(summary.overdue_sends as f64);
        // Each series starts at 0, so that its first call shows as an increase.
        for reason in &REASONS {
            let calls = summary.unserved.iter().find(|it| it.reason == reason.name);
            let series = unserved.with_label_values(&[name, reason.name]);
            series.inc_by(calls.map_or(0, |it| it.total) as f64);
        }
        for state in VerdictState::ALL {
            let is_it = summary.verdict.as_ref().is_some_and(|it| it.state == state);
            verdicts.with_label_values(&[name, state.label()]).set(is_it.into());
        }
    }
    if config.journal.is_some() {
        journal_metrics::register(&registry, &agents.journal().summary())?;
    }
    TextEncoder::new().encode_to_string(&registry.gather())
}
