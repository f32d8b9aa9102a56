//! Logs, on standard error.

use std::{
    backtrace::{Backtrace, BacktraceStatus},
    io::{IsTerminal, Write, stderr},
    panic,
};

use clap::ValueEnum;
use kynomesh_os::stderr::{Queueing, Stderr};
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

#[derive(clap::Args, Clone, Copy)]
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
    /// The least severe level that is logged: error, warn, info or debug [default: info]
    #[arg(long, global = true, env = "KYNOMESH_LOG_LEVEL", value_name = "LEVEL")]
    log_level: Option<Level>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Args {
    pub(crate) fn with_default(self, level: Level) -> Self {
        Self { log_level: self.log_level.or(Some(level)), ..self }
    }

    /// The same settings, as environment variables for a child process.
    pub(crate) fn variables(&self) -> [(&'static str, String); 2] {
        let format = format!("{:?}", self.log_format).to_lowercase();
        [("KYNOMESH_LOG_FORMAT", format), ("KYNOMESH_LOG_LEVEL", self.level().to_string())]
    }

    fn level(&self) -> Level {
        self.log_level.unwrap_or(Level::INFO)
    }

    pub(crate) fn install(&self) {
        // Libraries log only warnings and errors. At lower levels, some of them log headers and
        // bodies.
        let levels = Targets::new()
            .with_target("kynomesh", self.level())
            .with_default(self.level().min(Level::WARN));
        let lines =
            fmt::layer().with_writer(|| Stderr).with_target(false).log_internal_errors(false);
        let lines = match self.log_format {
            Format::Text => lines.with_ansi(stderr().is_terminal()).boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(levels).with(lines).init();
    }
}

/// From now on no line waits for its reader, not even that of a panic.
pub(crate) fn stop_blocking() -> Option<Queueing> {
    panic::set_hook(Box::new(|panic| {
        let _ = writeln!(Stderr, "{panic}");
        let backtrace = Backtrace::capture();
        if backtrace.status() == BacktraceStatus::Captured {
            let _ = writeln!(Stderr, "{backtrace}");
        }
    }));
    Queueing::start()
}
