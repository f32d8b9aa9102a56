//! `kynomesh completions`

use std::io::{Write, stdout};

use clap_complete::{Shell, generate};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The shell that will read them
    shell: Shell,
}

pub(crate) fn run(args: &Args, mut cli: clap::Command) -> anyhow::Result<()> {
    // Write to a buffer first, because the library panics if a write fails.
    let mut script = Vec::new();
    generate(args.shell, &mut cli, env!("CARGO_BIN_NAME"), &mut script);
    Ok(stdout().write_all(&script)?)
}
