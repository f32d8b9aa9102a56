//! `kynomesh call`

use std::{
    fs,
    io::{Read, Write, stdin, stdout},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, bail, ensure};
use kynomesh_a2a::client::{Content, File, UserMessage};
use kynomesh_client::Card;
use reqwest::Url;

use super::{
    address::written_like_url,
    client_flags::{BindingFlag, ClientArgs, local_entry},
};
use crate::call::{Conversation, OutputDir, Printer, RunningTask};

const MAX_FILE_BYTES: u64 = 32 << 20;

#[derive(clap::Args)]
#[command(
    after_help = "The exit code is 3 if the task has failed, and 4 if it still waits for input."
)]
pub(crate) struct Args {
    /// The agent, or its card [default: the entry of the local set]
    url: Option<String>,
    /// The message [default: each line of standard input is one]
    text: Option<String>,
    /// Continue this task
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    /// Continue this context
    #[arg(long, value_name = "ID")]
    context: Option<String>,
    /// Attach a file to the message; repeatable, and - is standard input
    #[arg(long, value_name = "FILE")]
    file: Vec<PathBuf>,
    /// Print each reply or event as a line of JSON
    #[arg(long)]
    json: bool,
    /// Print the agent's card, and send nothing
    #[arg(long)]
    card: bool,
    /// Save the files of the answer in this folder
    #[arg(long, value_name = "DIRECTORY")]
    output_dir: Option<PathBuf>,
    #[command(flatten)]
    binding: BindingFlag,
    #[command(flatten)]
    client: ClientArgs,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let (url, text) = url_and_text(args.url, args.text)?;
    let files =
        args.file.iter().map(|path| read_file(path).with_context(|| path.display().to_string()));
    let message = UserMessage {
        task: args.task.unwrap_or_default(),
        context: args.context.unwrap_or_default(),
        text,
        files: files.collect::<Result<_>>()?,
        ..UserMessage::default()
    };
    let transport = args.client.transport(&url)?;
    let card = Card::fetch(&transport, &url).await?;
    if args.card {
        writeln!(stdout(), "{:#}", card.json)?;
        return Ok(ExitCode::SUCCESS);
    }
    let (client, printer) = (card.client(transport, args.binding.get())?, Printer::new(args.json));
    let output_dir = args.output_dir.map(OutputDir::create).transpose()?;
    let running = RunningTask::watch_for_interrupt(url)?;
    Ok(Conversation { client, printer, output_dir, running }.run(message).await?.exit_code())
}

/// The first argument is the text, unless it is written like a URL or like `HOST:PORT`.
fn url_and_text(first: Option<String>, second: Option<String>) -> Result<(Url, String)> {
    match (first.as_deref().and_then(written_like_url), second) {
        (Some(url), text) => Ok((url, text.unwrap_or_default())),
        (None, None) => Ok((local_entry()?, first.unwrap_or_default())),
        (None, Some(_)) => bail!(
            "the first of two arguments must be a URL; put a message of several words in quotes"
        ),
    }
}

fn read_file(path: &Path) -> Result<File> {
    let mut bytes = Vec::new();
    let is_input = path == "-";
    let file: Box<dyn Read> =
        if is_input { Box::new(stdin()) } else { Box::new(fs::File::open(path)?) };
    let path = if is_input { Path::new("input.txt") } else { path };
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is over the limit of 32 MiB");
    Ok(File {
        name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        media_type: mime_guess::from_path(path).first_or_octet_stream().to_string(),
        content: Content::Bytes(bytes),
    })
}
