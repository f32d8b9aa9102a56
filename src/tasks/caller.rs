//! The tasks that an agent shows to its caller, in the forms that an operator gets.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use kynomesh_a2a::{Version, client::Call, list::MAX_PAGE_SIZE, record::Status};
use kynomesh_client::Client;
use kynomesh_operator::{Filter, Page, TaskDetails, TaskSummary};
use serde_json::{Map, Value};

/// An agent filters by one state at most, and by no end, so the rest is done here.
pub(super) async fn search(
    client: &Client,
    filter: &Filter,
    size: u32,
    token: &str,
) -> Result<Page> {
    ensure!(
        client.target.version == Version::V1_0,
        "an agent of A2A 0.3 lists no tasks; ask its set, with no URL"
    );
    let mut fields = Map::from_iter([
        ("pageSize".to_owned(), size.min(MAX_PAGE_SIZE as u32).into()),
        ("historyLength".to_owned(), 0.into()),
    ]);
    let state = if let [only] = filter.states[..] { only.full_name() } else { "" };
    let since = filter.since.map(|it| it.to_string()).unwrap_or_default();
    for (name, text) in [
        ("pageToken", token),
        ("contextId", &filter.context),
        ("status", state),
        ("statusTimestampAfter", &since),
    ] {
        fields.extend((!text.is_empty()).then(|| (name.to_owned(), text.into())));
    }
    let page = client.ask(Call::List(&fields)).await?;
    let tasks = page["tasks"].as_array().into_iter().flatten().map(summary);
    let next_page_token = text(&page, ["nextPageToken", "next_page_token"]);
    ensure!(
        next_page_token.is_empty() || next_page_token != token,
        "the agent gives the same page again"
    );
    Ok(Page { tasks: tasks.filter(|it| passes(it, filter)).collect(), next_page_token })
}

fn passes(task: &TaskSummary, filter: &Filter) -> bool {
    let changed_at = task.changed_at.as_ref().and_then(|it| it.parse::<Timestamp>().ok());
    let ended_at = changed_at.filter(|_| task.status().has_ended());
    (filter.states.is_empty() || filter.states.contains(&task.status()))
        && filter.until.is_none_or(|until| ended_at.is_some_and(|at| at < until))
}

pub(super) async fn ask(client: &Client, call: Call<'_>) -> Result<TaskDetails> {
    let task = client.ask(call).await?;
    task["status"]
        .as_object()
        .with_context(|| format!("this is no task: {:.300}", task.to_string()))?;
    Ok(TaskDetails { summary: summary(&task), task, tree: Vec::new(), is_tree_cut: false })
}

fn summary(task: &Value) -> TaskSummary {
    let state = &task["status"]["state"];
    let by_number = || Status::each().find(|it| *state == it.state);
    TaskSummary {
        id: text(task, ["id"]),
        context: text(task, ["contextId", "context_id"]),
        state: state.as_str().and_then(Status::named).or_else(by_number).unwrap_or_default().name(),
        changed_at: task["status"]["timestamp"].as_str().map(str::to_owned),
        ..TaskSummary::default()
    }
}

fn text<const N: usize>(object: &Value, names: [&str; N]) -> String {
    names.iter().find_map(|name| object[name].as_str()).unwrap_or_default().to_owned()
}
