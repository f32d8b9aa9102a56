//! A set's overview as text.

use std::time::Duration;

use kynomesh_daemon::{Overview, RecentCalls, Summary, UsageSummary};

use super::{
    journal,
    text::{duration, printable, token_counts},
};

/// How many changes of the replica count are shown for each agent.
const MAX_DECISIONS: usize = 3;

/// One row for each agent, with the reason for its replica count. Those in trouble come first, and
/// their causes before the table.
pub(crate) fn agents(agents: &[Summary]) -> String {
    let (troubled, others): (Vec<_>, Vec<_>) = agents.iter().partition(|it| trouble(it).is_some());
    let row = |agent: &Summary| {
        let knee = match agent.knee_at_least {
            Some(calls) => format!("≥{calls:.0}"),
            None => format!("{:.1}", agent.knee),
        };
        let of_calls =
            |text: fn(RecentCalls) -> String| agent.recent_calls.map_or("-".to_owned(), text);
        [
            agent.name.clone(),
            match agent.oldest_send_seconds / 60 {
                0 => format!("{:.1}", agent.inflight),
                minutes => format!("{:.1} (oldest {minutes}m)", agent.inflight),
            },
            match agent.wait_seconds {
                Some(seconds) => format!("{} ({})", agent.waiting, duration(seconds)),
                None => agent.waiting.to_string(),
            },
            format!("{:.0}/s", agent.refused_per_second.ceil()),
            of_calls(|it| format!("{:.0}%", it.failure_ratio * 100.0)),
            of_calls(|it| duration(it.median_seconds)),
            of_calls(|it| duration(it.p95_seconds)),
            knee,
            format!("{}/{}", agent.ready_replicas, agent.desired_replicas),
            agent.verdict.as_ref().map_or("-", |it| it.state.label()).to_owned(),
            agent.reason.clone(),
        ]
    };
    let head = [
        "AGENT",
        "IN FLIGHT",
        "WAITING",
        "REFUSED",
        "FAILED",
        "P50",
        "P95",
        "KNEE",
        "REPLICAS",
        "VERDICT",
        "WHY",
    ];
    let causes: String = agents.iter().filter_map(trouble).map(|line| line + "\n").collect();
    let gap = if causes.is_empty() { "" } else { "\n" };
    format!("{causes}{gap}{}", table(head, troubled.into_iter().chain(others).map(row)))
}

/// A sentence about the agent, if it is in trouble.
pub(crate) fn trouble(agent: &Summary) -> Option<String> {
    let verdict = agent.verdict.as_ref().filter(|it| it.state.is_trouble())?;
    Some(printable(&format!("{} is {}: {}", agent.name, verdict.state.label(), verdict.cause)))
}

/// A row for each way in which the agent's calls have lately gone unserved.
fn unserved(agent: &Summary) -> impl Iterator<Item = [String; 4]> {
    let oldest = humantime::format_duration(Duration::from_secs(agent.oldest_send_seconds));
    let overdue =
        (agent.overdue_sends, "OVERDUE", format!("still run, the oldest for over {oldest}"));
    let ended = agent.unserved.iter().map(|it| (it.recent, &*it.reason, it.description.clone()));
    let rows = [overdue].into_iter().chain(ended).filter(|(calls, ..)| *calls > 0);
    rows.map(|(calls, reason, what)| {
        [agent.name.clone(), calls.to_string(), reason.to_owned(), what]
    })
}

fn usage(usage: &UsageSummary) -> [String; 7] {
    let UsageSummary { agent, version, caller, tasks, working_seconds, tokens } = usage;
    let [input, output] = token_counts(*tokens);
    [
        agent.clone(),
        version.clone(),
        caller.clone(),
        tasks.to_string(),
        duration(*working_seconds),
        input,
        output,
    ]
}

/// A sentence about the agent's rollout, while that is in progress or stopped.
fn rollout(agent: &Summary) -> Option<String> {
    let rollout = agent.rollout.as_ref()?;
    let has_old_replica = agent.replicas.iter().any(|it| it.version == rollout.old.version);
    (!rollout.phase.goes_on() || has_old_replica && rollout.old.version != rollout.new.version)
        .then(|| printable(&format!("Rollout of {}: {}", agent.name, rollout.describe())))
}

/// A sentence about the set's journal, if it is in trouble.
pub(crate) fn journal_trouble(overview: &Overview) -> Option<String> {
    Some(printable(&overview.journal.as_ref()?.trouble()?))
}

/// The table of agents, followed by rollouts, unserved calls, the journal, usage, who may call whom and who does, each replica's
/// load, and the latest scaling.
pub(crate) fn overview(overview: &Overview) -> String {
    let Overview { set, namespace, at, agentdeploys: all, journal, .. } = overview;
    let calls = all.iter().filter(|agent| agent.is_entry || !agent.peers.is_empty()).map(|agent| {
        let peers: Vec<_> = agent.peers.iter().map(|peer| &*peer.name).collect();
        [
            format!("{}{}", agent.name, if agent.is_entry { " (entry)" } else { "" }),
            peers.join(", "),
        ]
    });
    let callers = all.iter().flat_map(|agent| agent.callers.iter().map(move |it| (agent, it)));
    let callers = callers.map(|(agent, it)| {
        [
            it.name.clone(),
            agent.name.clone(),
            if it.is_in_pattern { "yes" } else { "no" }.to_owned(),
            format!("{:.1}/s", it.requests_per_second),
            format!("{:.1}/s, {} in all", it.denied_per_second, it.denied),
            it.audited.to_string(),
        ]
    });
    let replicas = all.iter().flat_map(|agent| &agent.replicas);
    let replicas = replicas.map(|it| {
        [it.name.clone(), format!("{:.1}", it.inflight), it.version.clone(), it.description.clone()]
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
        journal_trouble(overview).unwrap_or_default(),
        agents(all),
        all.iter().filter_map(rollout).collect::<Vec<_>>().join("\n"),
        table(
            ["AGENT", "UNSERVED", "REASON", "IN THE LAST 5 MINUTES"],
            all.iter().flat_map(unserved),
        ),
        journal.as_ref().map(journal::describe).unwrap_or_default(),
        table(
            ["AGENT", "VERSION", "CALLER", "TASKS", "WORKED", "TOKENS IN", "OUT"],
            journal.iter().flat_map(|it| &it.usage).map(usage),
        ),
        table(["AGENT", "CALLS"], calls),
        table(["CALLER", "AGENT", "IN PATTERN", "REQUESTS", "DENIED", "WOULD BE DENIED"], callers),
        table(["REPLICA", "IN FLIGHT", "VERSION", "STATE"], replicas),
        table(["WHEN", "AGENT", "CHANGE", "WHY"], changes),
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// Aligns the rows in columns. The result is empty if there are no rows.
pub(crate) fn table<const N: usize>(
    head: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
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
