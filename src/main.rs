//! The `kynomesh` command line.

mod call;
mod commands;
mod demo;
mod init;
mod logging;
mod place;
mod rollout;
mod status;
mod tasks;
mod terminal;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::{Parser, error::ErrorKind};
use kynomesh_os::stderr::Stderr;
use tracing::Level;

use crate::commands::{Cli, Command};

/// Most of a stream's buffer space is never written. mimalloc puts a new buffer where a freed one
/// was, so those pages stay untouched. With glibc's allocator they become resident over time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return usage_error(&error),
    };
    // The demo redraws its table in place, and routine lines would scroll it away.
    let logging = match cli.command {
        Command::Demo(_) => cli.logging.with_default(Level::WARN),
        _ => cli.logging,
    };
    logging.install();
    let _queueing = cli.command.serves().then(logging::stop_blocking);
    match cli.command.run(logging) {
        Ok(code) => code,
        // The reader of our output, such as `head`, has closed it. That is not a failure.
        Err(error)
            if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            let _ = writeln!(Stderr, "error: {}", terminal::without_escapes(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

/// Prints clap's message and its tips on one line, so that a container's last log line is the cause.
fn usage_error(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
    }
    let text = error.to_string();
    let is_boilerplate = |part: &&str| part.starts_with("Usage:") || part.starts_with("For more");
    let parts = text.split("\n\n").take_while(|part| !is_boilerplate(part));
    let parts: Vec<_> =
        parts.map(|part| part.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    eprintln!("{}", parts.join("; "));
    ExitCode::from(2)
}
