//! Tasks as a terminal shows them. Agents and callers choose most of this text, so none of it may
//! control the terminal or pass for a line of ours.

use jiff::Timestamp;
use kynomesh_a2a::client::{Event, Part};
use kynomesh_operator::{TaskDetails, TaskSummary, TreeRow};

use crate::{
    call::text_of,
    status::{
        table::table,
        text::{duration, printable, token_counts},
    },
    terminal::without_escapes,
};

/// A tree that is deeper goes on at this depth.
const MAX_INDENT: usize = 24;

/// An agent tells its caller less than the journal tells the operator.
pub(crate) fn list(tasks: &[TaskSummary]) -> String {
    let ids = |it: &TaskSummary| {
        [it.id.clone(), it.state.to_owned(), ago(&it.changed_at), it.context.clone()]
    };
    let all = |it: &TaskSummary| {
        let ([id, state, changed, context], [input, output]) = (ids(it), token_counts(it.tokens));
        [
            known(&it.agent),
            id,
            state,
            changed,
            worked(it),
            input,
            output,
            known(&it.caller),
            context,
        ]
    };
    match tasks.first() {
        None => "No tasks.".to_owned(),
        Some(TaskSummary { agent: None, .. }) => {
            table(["TASK", "STATE", "CHANGED", "CONTEXT"], tasks.iter().map(ids))
        }
        Some(_) => table(
            [
                "AGENT",
                "TASK",
                "STATE",
                "CHANGED",
                "WORKED",
                "TOKENS IN",
                "OUT",
                "CALLER",
                "CONTEXT",
            ],
            tasks.iter().map(all),
        ),
    }
}

pub(crate) fn details(details: &TaskDetails) -> String {
    let parts = [facts(&details.summary), tree(details), contents(&details.task)];
    parts.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn facts(task: &TaskSummary) -> String {
    let facts = [
        ("Task", Some(task.id.clone())),
        ("State", Some(task.state.to_owned())),
        ("Context", Some(task.context.clone())),
        ("Agent", task.agent.clone()),
        ("Replica", task.replica.clone()),
        ("Version", task.version.clone()),
        ("Caller", task.caller.clone()),
        ("Began", task.began_at.clone()),
        ("Changed", task.changed_at.clone()),
        ("Worked", task.working_seconds.map(duration)),
        ("Tokens", task.tokens.map(|it| format!("{} in, {} out", it.input, it.output))),
    ];
    let lines = facts
        .into_iter()
        .filter_map(|(name, value)| Some(format!("{name:9}{}", printable(&value?))));
    lines.collect::<Vec<_>>().join("\n")
}

/// Empty for a task that is all of its request.
fn tree(TaskDetails { summary, tree, is_tree_cut, .. }: &TaskDetails) -> String {
    if tree.len() < 2 {
        return String::new();
    }
    let row = |(TreeRow { is_inferred, task, .. }, branch): (&TreeRow, String)| {
        let [input, output] = token_counts(task.tokens);
        let is_shown = (&task.agent, &task.id) == (&summary.agent, &summary.id);
        let notes = [(*is_inferred, " (inferred)"), (is_shown, " *")];
        let notes: String =
            notes.into_iter().filter_map(|(holds, note)| holds.then_some(note)).collect();
        let name = format!("{branch}{}{notes}", known(&task.agent));
        [
            name,
            task.id.clone(),
            task.state.to_owned(),
            worked(task),
            known(&task.version),
            input,
            output,
        ]
    };
    let depths: Vec<_> = tree.iter().map(|it| it.depth.min(MAX_INDENT)).collect();
    let head = ["REQUEST", "TASK", "STATE", "WORKED", "VERSION", "TOKENS IN", "OUT"];
    let more = if *is_tree_cut { "\nThe request has more tasks than these." } else { "" };
    table(head, tree.iter().zip(branches(&depths)).map(row)) + more
}

/// The lines that lead to each row of a tree.
fn branches(depths: &[usize]) -> impl Iterator<Item = String> {
    depths.iter().enumerate().map(|(at, own)| {
        let goes_on = |depth| depths[at + 1..].iter().find(|it| **it <= depth) == Some(&depth);
        let line = |depth| match (depth == *own, goes_on(depth)) {
            (true, true) => "├─ ",
            (true, false) => "└─ ",
            (false, true) => "│  ",
            (false, false) => "   ",
        };
        (1..=*own).map(line).collect()
    })
}

fn contents(task: &serde_json::Value) -> String {
    let Some(Event { history, artifacts, status, .. }) = Event::parse(task) else {
        return "Its contents cannot be decoded.".to_owned();
    };
    let history =
        history.iter().map(|it| (if it.is_agents { "The agent" } else { "The caller" }, &it.parts));
    let artifacts = artifacts.iter().map(|it| ("Artifact", &it.parts));
    let all = history.chain(artifacts).chain(status.iter().map(|it| ("Status", &it.remark)));
    all.filter(|(_, parts)| !parts.is_empty()).map(quoted).collect::<Vec<_>>().join("\n")
}

fn quoted((title, parts): (&str, &Vec<Part>)) -> String {
    let text = without_escapes(&text_of(parts));
    text.lines().fold(format!("{title}:"), |all, line| all + "\n  " + line)
}

fn known(value: &Option<String>) -> String {
    value.as_deref().unwrap_or("-").to_owned()
}

fn worked(task: &TaskSummary) -> String {
    known(&task.working_seconds.map(duration))
}

fn ago(time: &Option<String>) -> String {
    let age = |time: Timestamp| match time.duration_until(Timestamp::now()).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s ago"),
        seconds @ ..7200 => format!("{}m ago", seconds / 60),
        seconds => format!("{}h ago", seconds / 3600),
    };
    known(&time.as_ref().and_then(|it| it.parse().ok()).map(age))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_goes_on_down_to_the_last_sibling() {
        let drawn: Vec<_> = branches(&[0, 1, 2, 2, 1, 2]).collect();
        assert_eq!(drawn, ["", "├─ ", "│  ├─ ", "│  └─ ", "└─ ", "   └─ "]);
    }
}
