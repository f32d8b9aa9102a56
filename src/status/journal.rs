//! How the journal stands, as text.

use kynomesh_daemon::{AgentRecordsSummary, JournalSummary};

use super::text::{duration, printable};

/// One line, and one more for each kind of loss.
pub(super) fn describe(journal: &JournalSummary) -> String {
    let mut line = format!("Journal: {}", journal.state.label());
    if let Some((size, max)) = journal.size_bytes.zip(journal.max_bytes) {
        let sum = |of: fn(&AgentRecordsSummary) -> u64| journal.agents.iter().map(of).sum::<u64>();
        let (tasks, unfinished) = (sum(|it| it.tasks), sum(|it| it.unfinished));
        line += &format!("; tasks {tasks}, unfinished {unfinished}");
        line += &format!("; size {} of {}", bytes(size), bytes(max));
    }
    let lag = journal.agents.iter().map(|it| it.lag_seconds).fold(0.0, f64::max);
    line += &format!("; lag {}", duration(lag));
    for warning in &journal.warnings {
        line += &format!("\n  {}", printable(warning));
    }
    line
}

/// In the units of `maxSize`.
fn bytes(count: u64) -> String {
    match count as f64 / f64::from(1 << 20) {
        mebibytes @ ..1024.0 => format!("{mebibytes:.1}Mi"),
        mebibytes => format!("{:.1}Gi", mebibytes / 1024.0),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_healthy_journal_takes_one_line_and_each_warning_one_more() {
        let agent = |lag: f64| {
            json!({
                "name": "a", "tasks": 6, "unfinished": 1, "hidden": 0, "replicaLost": 0,
                "holdExpired": 0, "evicted": 0, "droppedByJournal": 0, "droppedByBrokers": 0,
                "vanishedBrokers": 0, "undelivered": 0, "lagSeconds": lag, "failingBrokers": 0,
            })
        };
        let journal = json!({
            "state": "Healthy", "cause": "", "sizeBytes": 3 << 19, "maxBytes": 1 << 30,
            "agents": [agent(0.02), agent(0.0)], "warnings": [], "usage": [],
        });
        let mut journal: JournalSummary = serde_json::from_value(journal).unwrap();
        let line = "Journal: healthy; tasks 12, unfinished 2; size 1.5Mi of 1.0Gi; lag 20ms";
        assert_eq!(describe(&journal), line);
        journal.warnings.push("a: \x1b[2J".into());
        assert_eq!(describe(&journal), format!("{line}\n  a: \u{fffd}[2J"));
    }
}
