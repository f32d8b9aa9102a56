//! `kynomesh completions`

use std::io::{Write, stdout};

use clap::CommandFactory;
use clap_complete::{Shell, generate};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The shell that will read them
    shell: Shell,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    // Write to a buffer first, because the library panics if a write fails.
    let mut script = Vec::new();
    generate(args.shell, &mut crate::Cli::command(), env!("CARGO_BIN_NAME"), &mut script);
    Ok(stdout().write_all(&script)?)
}
