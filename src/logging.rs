//! Logs, on standard error.

use std::io::{IsTerminal, stderr};

use clap::ValueEnum;
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Logging")]
pub(crate) struct Args {
    /// How log lines are written
    #[arg(
        long,
        global = true,
        env = "KYNOMESH_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text"
    )]
    log_format: Format,
    /// The least severe level that is logged: error, warn, info or debug
    #[arg(
        long,
        global = true,
        env = "KYNOMESH_LOG_LEVEL",
        value_name = "LEVEL",
        default_value = "info"
    )]
    log_level: Level,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Args {
    pub(crate) fn install(&self) {
        // Libraries stop at warnings: below that, some of them log headers and bodies.
        let levels = Targets::new()
            .with_target("kynomesh", self.log_level)
            .with_default(self.log_level.min(Level::WARN));
        let lines = fmt::layer().with_writer(stderr).with_target(false).log_internal_errors(false);
        let lines = match self.log_format {
            Format::Text => lines.with_ansi(stderr().is_terminal()).boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(levels).with(lines).init();
    }
}
