//! `kynomesh tasks`

use std::{
    io::{Write, stdout},
    num::NonZeroUsize,
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, Result, bail, ensure};
use kynomesh_a2a::{client::Event, record::Status};
use kynomesh_operator::{Erased, TaskDetails, TaskSummary, parse_caller};
use serde::Serialize;
use tokio::time::sleep;

use super::tasks_flags::{FilterFlags, SourceFlags, url_and_id};
use crate::{
    call::{Ending, OutputDir, Printer, note},
    place::{Place, RunningSet},
    status::{REDRAW_PERIOD, Screen, text::printable},
    tasks::{Source, text},
    terminal::json_line,
};

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List tasks. A set has its unfinished ones first, and then the latest to have ended
    List(ListArgs),
    /// Show a task with its messages, and the tree of all tasks that its request has caused
    #[command(override_usage = "kynomesh tasks show [OPTIONS] [URL] <ID>")]
    Show(ShowArgs),
    /// Print a task's answer as it grows, or with no ID keep the list up to date. Exits as `call` does
    #[command(override_usage = "kynomesh tasks watch [OPTIONS] [URL] [ID]")]
    Watch(WatchArgs),
    /// Cancel a task, and so those that it has caused. Exits with 3 if it has ended in another way
    #[command(override_usage = "kynomesh tasks cancel [OPTIONS] [URL] <ID>")]
    Cancel(TaskArgs),
    /// Erase a task or a caller's tasks from a set's journal, with those that they have caused
    Delete(DeleteArgs),
}

const URL_AND_ID: &str = "An agent, to ask it as its caller [default: ask the set as its operator]; and then the task's id";

#[derive(clap::Args)]
pub(crate) struct ListArgs {
    /// An agent, to ask it as its caller [default: ask the set as its operator]
    url: Option<String>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    source: SourceFlags,
}

#[derive(clap::Args)]
struct Selection {
    #[command(flatten)]
    filter: FilterFlags,
    /// The most tasks to list
    #[arg(long, value_name = "COUNT", default_value = "50")]
    limit: NonZeroUsize,
}

#[derive(clap::Args)]
pub(crate) struct TaskArgs {
    #[arg(value_name = "URL_AND_ID", num_args = 1..=2, required = true, help = URL_AND_ID)]
    names: Vec<String>,
    #[command(flatten)]
    source: SourceFlags,
}

#[derive(clap::Args)]
pub(crate) struct ShowArgs {
    /// Save the files of the answer in this folder
    #[arg(long, value_name = "DIRECTORY")]
    output_dir: Option<PathBuf>,
    #[command(flatten)]
    task: TaskArgs,
}

#[derive(clap::Args)]
pub(crate) struct WatchArgs {
    #[arg(value_name = "URL_AND_ID", num_args = 0..=2, help = URL_AND_ID)]
    names: Vec<String>,
    /// Save the files of the answer in this folder
    #[arg(long, value_name = "DIRECTORY")]
    output_dir: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    source: SourceFlags,
}

#[derive(clap::Args)]
pub(crate) struct DeleteArgs {
    /// The task's id
    #[arg(required_unless_present = "caller")]
    id: Option<String>,
    /// The task's agent, if several have a task of that id
    #[arg(long, value_name = "NAME", default_value = "", hide_default_value = true)]
    agent: String,
    /// Erase all ended tasks of this caller, such as key:alice or jwt:ISSUER#SUBJECT
    #[arg(long, value_name = "NAME", value_parser = parse_caller, conflicts_with_all = ["id", "agent"])]
    caller: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    place: Place,
}

pub(crate) async fn run(action: Action) -> Result<ExitCode> {
    match action {
        Action::List(args) => list(args).await,
        Action::Show(args) => show(args).await,
        Action::Watch(args) => watch(args).await,
        Action::Cancel(args) => cancel(args).await,
        Action::Delete(args) => delete(args).await,
    }
}

fn print(is_json: bool, json: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
    Ok(writeln!(stdout(), "{}", if is_json { json_line(json)? } else { text() })?)
}

impl Selection {
    async fn list(&self, source: &Source) -> Result<(Vec<TaskSummary>, bool)> {
        source.list(&self.filter.for_source(source)?, self.limit.get()).await
    }
}

async fn list(ListArgs { url, selection, source: flags }: ListArgs) -> Result<ExitCode> {
    let (url, id) = url_and_id(&Vec::from_iter(url))?;
    ensure!(id.is_none(), "that is no URL; for one task, use `kynomesh tasks show`");
    let (tasks, has_more) = selection.list(&flags.connect(url).await?).await?;
    print(flags.json, &tasks, || text::list(&tasks))?;
    if has_more {
        note("there are more; raise --limit, or filter them")?;
    }
    Ok(ExitCode::SUCCESS)
}

impl TaskArgs {
    async fn connect(&self) -> Result<(Source, String)> {
        let (url, id) = url_and_id(&self.names)?;
        let id = id.context("give the task's id after the URL")?;
        Ok((self.source.connect(url).await?, id))
    }
}

async fn show(ShowArgs { output_dir, task }: ShowArgs) -> Result<ExitCode> {
    let (source, id) = task.connect().await?;
    let details = source.read(&id).await?;
    save_files(output_dir.map(OutputDir::create).transpose()?, &details)?;
    print(task.source.json, &details, || text::details(&details))?;
    Ok(ExitCode::SUCCESS)
}

fn save_files(output_dir: Option<OutputDir>, details: &TaskDetails) -> Result<()> {
    let Some((mut output_dir, event)) = output_dir.zip(Event::parse(&details.task)) else {
        return Ok(());
    };
    output_dir.add(event);
    output_dir.save()
}

async fn watch(
    WatchArgs { names, output_dir, selection, source: flags }: WatchArgs,
) -> Result<ExitCode> {
    let (url, id) = url_and_id(&names)?;
    ensure!(id.is_some() || output_dir.is_none(), "--output-dir needs a task's id");
    let source = flags.connect(url).await?;
    let Some(id) = id else { return watch_list(&source, &selection, flags.json).await };
    let (output_dir, mut printer) =
        (output_dir.map(OutputDir::create).transpose()?, Printer::new(flags.json));
    let print_news = |TaskDetails { task, .. }: &TaskDetails| {
        Ok(Event::parse(task).map_or(Ok(()), |event| printer.print(task, &event, false))?)
    };
    let last = source.follow(&id, print_news).await;
    printer.end_line()?;
    let last = last?;
    save_files(output_dir, &last)?;
    let ending = match last.summary.status() {
        status if status.state == Status::COMPLETED => return Ok(ExitCode::SUCCESS),
        status if status.is_waiting() => Ending::Waiting,
        _ => Ending::Failed,
    };
    note(&format!("task {id}: {}", last.summary.state))?;
    Ok(ending.exit_code())
}

async fn watch_list(source: &Source, selection: &Selection, is_json: bool) -> Result<ExitCode> {
    let mut screen = Screen::default();
    loop {
        let (tasks, _) = selection.list(source).await?;
        if is_json {
            writeln!(stdout(), "{}", json_line(&tasks)?)?;
            sleep(REDRAW_PERIOD).await;
        } else {
            screen.show(&text::list(&tasks)).await?;
        }
    }
}

async fn cancel(args: TaskArgs) -> Result<ExitCode> {
    let (source, id) = args.connect().await?;
    let task = source.cancel(&id).await?;
    print(args.source.json, &task, || printable(&format!("task {id}: {}", task.state)))?;
    Ok(if task.status().state == Status::CANCELED { Ending::Done } else { Ending::Failed }
        .exit_code())
}

async fn delete(DeleteArgs { id, agent, caller, json, place }: DeleteArgs) -> Result<ExitCode> {
    let RunningSet { description, operator, .. } = RunningSet::find(&place).await?;
    place.check_is_meant(&description)?;
    let done = match caller {
        Some(caller) => operator.erase_caller(&caller).await?,
        None => operator.erase_task(&agent, &id.unwrap_or_default()).await?,
    };
    let Erased { erased, unfinished } = done;
    print(json, &done, || format!("tasks erased from {description}: {erased}"))?;
    if unfinished > 0 {
        bail!(
            "tasks that are left because they have yet to end: {unfinished}; cancel them, and run this again"
        );
    }
    Ok(ExitCode::SUCCESS)
}
