//! `kynomesh init`

use std::{
    io::{Write, stdout},
    path::PathBuf,
};

use anyhow::Result;

use crate::{
    init::{Language, write_starter},
    terminal::quoted_for_shell,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to write the files; none that is there is replaced
    #[arg(default_value = ".")]
    directory: PathBuf,
    /// The agent's language
    #[arg(long, value_enum, default_value_t = Language::Python)]
    language: Language,
}

pub(crate) fn run(Args { directory, language }: &Args) -> Result<()> {
    let (files, mut out) = (write_starter(directory, *language)?, stdout());
    writeln!(out, "Wrote {}. Next:\n", files.join(", "))?;
    if *directory != *"." {
        writeln!(out, "  cd {}", quoted_for_shell(&directory.to_string_lossy()))?;
    }
    writeln!(out, "  {}", language.install_command())?;
    writeln!(out, "  kynomesh up set.yaml --env-file .env")?;
    Ok(writeln!(out, "\nAnd in another terminal:\n\n  kynomesh call hello")?)
}
