//! The files with which a new set starts. Each agent is the one in `examples/`.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use anyhow::{Context, Result, ensure};

/// Each keeps `.env` out of what is published. An existing one gets the lines that it lacks.
const IGNORE_FILES: [&str; 2] = [".gitignore", ".dockerignore"];
const ENV_FILE: &str = ".env";

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Language {
    Python,
    #[value(alias = "js")]
    Javascript,
}

impl Language {
    pub(crate) fn install_command(self) -> &'static str {
        match self {
            Self::Python => {
                "python3 -m venv .venv && . .venv/bin/activate && pip install -r requirements.txt"
            }
            Self::Javascript => "npm install",
        }
    }

    /// Each file's name and text.
    fn files(self) -> Vec<(&'static str, String)> {
        let (command, own) = match self {
            Self::Python => (
                "python3, agent.py",
                [
                    ("agent.py", include_str!("../../examples/a2a-sdk/agent.py")),
                    ("requirements.txt", include_str!("python/requirements.txt")),
                    ("Dockerfile", include_str!("python/Dockerfile")),
                ],
            ),
            Self::Javascript => (
                "node, agent.js",
                [
                    ("agent.js", include_str!("../../examples/javascript/agent.js")),
                    ("package.json", include_str!("../../examples/javascript/package.json")),
                    ("Dockerfile", include_str!("javascript/Dockerfile")),
                ],
            ),
        };
        let mut files = vec![("set.yaml", include_str!("set.yaml").replace("COMMAND", command))];
        files.extend(own.map(|(name, text)| (name, text.to_owned())));
        files.push((ENV_FILE, include_str!("env").to_owned()));
        files
    }

    fn ignored(self) -> [&'static str; 2] {
        match self {
            Self::Python => [ENV_FILE, ".venv"],
            Self::Javascript => [ENV_FILE, "node_modules"],
        }
    }
}

/// Returns the names of the files. It writes none if one is in the way.
pub(crate) fn write_starter(directory: &Path, language: Language) -> Result<Vec<&'static str>> {
    let files = language.files();
    let names: Vec<_> = files.iter().map(|(name, _)| *name).collect();
    let is_taken = |name: &&str| directory.join(name).symlink_metadata().is_ok();
    let taken: Vec<_> = names.iter().copied().filter(is_taken).collect();
    ensure!(taken.is_empty(), "it would replace {}; name a new folder", taken.join(", "));
    fs::create_dir_all(directory)
        .with_context(|| format!("cannot make {}", directory.display()))?;
    for name in IGNORE_FILES {
        let adding = add_lines(&directory.join(name), &language.ignored());
        adding.with_context(|| format!("cannot write {name}"))?;
    }
    for (name, text) in files {
        let mode = if name == ENV_FILE { 0o600 } else { 0o666 };
        let file =
            File::options().write(true).create_new(true).mode(mode).open(directory.join(name));
        let writing = file.and_then(|mut file| file.write_all(text.as_bytes()));
        writing.with_context(|| format!("cannot write {name}"))?;
    }
    Ok([&names[..], &IGNORE_FILES].concat())
}

fn add_lines(path: &Path, lines: &[&str]) -> Result<()> {
    let mut file = File::options().append(true).create(true).open(path)?;
    let old = String::from_utf8_lossy(&fs::read(path)?).into_owned();
    if !old.is_empty() && !old.ends_with('\n') {
        writeln!(file)?;
    }
    let mut missing = lines.iter().filter(|line| old.lines().all(|it| it.trim() != **line));
    Ok(missing.try_for_each(|line| writeln!(file, "{line}"))?)
}
