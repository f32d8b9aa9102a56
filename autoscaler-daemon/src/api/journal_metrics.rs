//! The daemon's Prometheus metrics of the journal.

use prometheus::{CounterVec, Gauge, GaugeVec, Opts, Registry, Result, core::Collector};

use crate::journal::summary::{JournalState, JournalSummary};

const AGENT: &str = "agentdeploy";

pub(super) fn register(registry: &Registry, journal: &JournalSummary) -> Result<()> {
    register_health(registry, journal)?;
    // Zeros in place of figures that are not known would make the first real ones look like news.
    if let Some((size, max)) = journal.size_bytes.zip(journal.max_bytes) {
        let help = "What the journal's records take.";
        add(registry, Gauge::new("daemon_journal_size_bytes", help)?)?.set(size as f64);
        let help = "The bound on the journal's size.";
        add(registry, Gauge::new("daemon_journal_max_bytes", help)?)?.set(max as f64);
        register_records(registry, journal)?;
        register_usage(registry, journal)?;
    }
    Ok(())
}

/// What is known even if the journal has never answered.
fn register_health(registry: &Registry, journal: &JournalSummary) -> Result<()> {
    let gauge = |name, help, label| add(registry, GaugeVec::new(Opts::new(name, help), &[label])?);
    let counter = |name, help| add(registry, CounterVec::new(Opts::new(name, help), &[AGENT])?);
    let help = "1 for the journal's state, and 0 for each other.";
    let states = gauge("daemon_journal_state", help, "state")?;
    for state in JournalState::ALL {
        states.with_label_values(&[state.label()]).set((journal.state == state).into());
    }
    let help = "The age of the oldest change that a broker has yet to see committed.";
    let lag = gauge("daemon_journal_lag_seconds", help, AGENT)?;
    let help = "Brokers whose last write to the journal has failed.";
    let failing = gauge("daemon_journal_failing_brokers", help, AGENT)?;
    let help = "Tasks that brokers could not write to the journal.";
    let dropped = counter("daemon_journal_dropped_tasks_total", help)?;
    let help = "Brokers that have died with changes still to write.";
    let vanished = counter("daemon_journal_vanished_brokers_total", help)?;
    for agent in &journal.agents {
        lag.with_label_values(&[&agent.name]).set(agent.lag_seconds);
        failing.with_label_values(&[&agent.name]).set(agent.failing_brokers.into());
        dropped.with_label_values(&[&agent.name]).inc_by(agent.dropped_by_brokers as f64);
        vanished.with_label_values(&[&agent.name]).inc_by(agent.vanished_brokers as f64);
    }
    Ok(())
}

fn register_records(registry: &Registry, journal: &JournalSummary) -> Result<()> {
    let gauge = |name, help| add(registry, GaugeVec::new(Opts::new(name, help), &[AGENT])?);
    let counter =
        |name, help, labels| add(registry, CounterVec::new(Opts::new(name, help), labels)?);
    let tasks = gauge("daemon_journal_tasks", "Tasks in the journal.")?;
    let unfinished = gauge("daemon_journal_unfinished_tasks", "Those that have yet to end.")?;
    let hidden = gauge("daemon_journal_hidden_tasks", "Those that no caller is shown.")?;
    let help = "Tasks that the journal has ended as failed.";
    let lost = counter("daemon_journal_lost_tasks_total", help, &[AGENT, "reason"][..])?;
    let help = "Records that were removed for room before their retention had passed.";
    let evicted = counter("daemon_journal_evicted_tasks_total", help, &[AGENT])?;
    let help = "Changes that the journal could not decode, or had no room for.";
    let dropped = counter("daemon_journal_dropped_changes_total", help, &[AGENT])?;
    let help = "Endings of lost tasks that a webhook was not told of.";
    let undelivered = counter("daemon_journal_undelivered_webhooks_total", help, &[AGENT])?;
    for agent in &journal.agents {
        let name = agent.name.as_str();
        for (gauge, count) in
            [(&tasks, agent.tasks), (&unfinished, agent.unfinished), (&hidden, agent.hidden)]
        {
            gauge.with_label_values(&[name]).set(count as f64);
        }
        for (counter, labels, count) in [
            (&lost, &[name, "REPLICA_LOST"][..], agent.replica_lost),
            (&lost, &[name, "HOLD_EXPIRED"], agent.hold_expired),
            (&evicted, &[name], agent.evicted),
            (&dropped, &[name], agent.dropped_by_journal),
            (&undelivered, &[name], agent.undelivered),
        ] {
            counter.with_label_values(labels).inc_by(count as f64);
        }
    }
    Ok(())
}

fn register_usage(registry: &Registry, journal: &JournalSummary) -> Result<()> {
    let counter = |name, help, more: &[&str]| {
        add(
            registry,
            CounterVec::new(
                Opts::new(name, help),
                &[&[AGENT, "version", "caller"], more].concat(),
            )?,
        )
    };
    let tasks = counter("daemon_usage_tasks_total", "Tasks that have begun.", &[])?;
    let help = "The time for which agents have worked on tasks, without the waits for callers.";
    let seconds = counter("daemon_usage_working_seconds_total", help, &[])?;
    let help = "The tokens that agents have reported. An agent that reports none has no series.";
    let tokens = counter("daemon_usage_tokens_total", help, &["kind"])?;
    for usage in &journal.usage {
        let labels = [&*usage.agent, &usage.version, &usage.caller];
        tasks.with_label_values(&labels).inc_by(usage.tasks as f64);
        seconds.with_label_values(&labels).inc_by(usage.working_seconds);
        for (kind, count) in
            usage.tokens.iter().flat_map(|it| [("input", it.input), ("output", it.output)])
        {
            tokens.with_label_values(&[&labels[..], &[kind]].concat()).inc_by(count as f64);
        }
    }
    Ok(())
}

fn add<C: Collector + Clone + 'static>(registry: &Registry, collector: C) -> Result<C> {
    registry.register(Box::new(collector.clone())).map(|()| collector)
}
