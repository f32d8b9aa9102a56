//! A set's overview as text.

use std::time::Duration;

use kynomesh_daemon::{Overview, Summary};

/// How many changes of the replica count are shown for each agent.
const MAX_DECISIONS: usize = 3;

/// One row for each agent, with the reason for its replica count.
pub(crate) fn agents(agents: &[Summary]) -> String {
    let row = |agent: &Summary| {
        let knee = match agent.knee_at_least {
            Some(calls) => format!("≥{calls:.0}"),
            None => format!("{:.1}", agent.knee),
        };
        [
            agent.name.clone(),
            format!("{:.1}", agent.inflight),
            format!("{:.0}/s", agent.refused_per_second),
            knee,
            format!("{}/{}", agent.ready_replicas, agent.desired_replicas),
            agent.reason.clone(),
        ]
    };
    table(["AGENT", "IN FLIGHT", "REFUSED", "KNEE", "REPLICAS", "WHY"], agents.iter().map(row))
}

/// The table of agents, followed by who calls whom, each replica's load, and the latest scaling.
pub(crate) fn overview(Overview { set, namespace, at, agentdeploys: all }: &Overview) -> String {
    let calls = all.iter().filter(|agent| agent.is_entry || !agent.peers.is_empty()).map(|agent| {
        let peers: Vec<_> = agent.peers.iter().map(|peer| &*peer.name).collect();
        [
            format!("{}{}", agent.name, if agent.is_entry { " (entry)" } else { "" }),
            peers.join(", "),
        ]
    });
    let replicas = all.iter().flat_map(|agent| &agent.replicas);
    let replicas = replicas.map(|it| {
        // A daemon of an earlier release gives no description.
        let state = if it.description.is_empty() { &it.state } else { &it.description };
        [it.name.clone(), format!("{:.1}", it.inflight), state.clone()]
    });
    let mut changes: Vec<_> = all
        .iter()
        .flat_map(|agent| agent.decisions.iter().take(MAX_DECISIONS).map(move |it| (agent, it)))
        .collect();
    changes.sort_by_key(|(_, change)| std::cmp::Reverse(change.at));
    let changes = changes.into_iter().map(|(agent, change)| {
        let age = humantime::format_duration(Duration::from_secs(at.saturating_sub(change.at)));
        [
            format!("{age} ago"),
            agent.name.clone(),
            format!("{} → {}", change.from, change.to),
            change.reason.clone(),
        ]
    });
    let parts = [
        printable(&format!("AgentSet {namespace}/{set}")),
        agents(all),
        table(["AGENT", "CALLS"], calls),
        table(["REPLICA", "IN FLIGHT", "STATE"], replicas),
        table(["WHEN", "AGENT", "CHANGE", "WHY"], changes),
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// Aligns the rows in columns. The result is empty if there are no rows.
fn table<const N: usize>(head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = [head.map(str::to_owned)]
        .into_iter()
        .chain(rows.map(|row| row.map(|it| printable(&it))))
        .collect();
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:<0$}  ", width.min(80)));
        cells.collect::<String>().trim_end().to_owned()
    };
    if rows.len() == 1 {
        String::new()
    } else {
        rows.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}

/// Replaces control characters, so that text from a daemon cannot send escape codes to the
/// terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_text_stays_text() {
        let rows = [["é", "\x1b[2J"], ["long", ""]].map(|row| row.map(str::to_owned));
        assert_eq!(table(["A", "B"], rows.into_iter()), "A     B\né     \u{fffd}[2J\nlong");
        assert_eq!(table(["A"], [].into_iter()), "");
    }
}
