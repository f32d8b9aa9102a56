//! The user's side of a conversation. What the agent answers goes to standard output, and all
//! else to standard error.

use std::{
    collections::HashMap,
    io::{self, IsTerminal, Write, stderr, stdin, stdout},
};

use kynomesh_a2a::{
    client::{Artifact, Event, Part, Status},
    scan::Outcome,
};
use serde_json::Value;

use crate::terminal::{json_line, without_escapes};

#[derive(Default)]
pub(crate) struct Printer {
    is_json: bool,
    is_mid_line: bool,
    /// What has been printed of each artifact, since a whole task repeats it.
    artifacts: HashMap<String, Vec<Part>>,
    last_remark: String,
}

impl Printer {
    pub(crate) fn new(is_json: bool) -> Self {
        Self { is_json, ..Self::default() }
    }

    /// `is_old` says that the event tells of an earlier turn.
    pub(crate) fn print(&mut self, json: &Value, event: &Event, is_old: bool) -> io::Result<()> {
        if self.is_json {
            return writeln!(stdout(), "{}", json_line(json)?);
        }
        if let Some(parts) = &event.message {
            self.end_line()?;
            self.write(&text_of(parts))?;
        }
        for artifact in &event.artifacts {
            let (is_continued, text) = self.news_of(artifact, event);
            if !is_old && !text.is_empty() {
                if !is_continued {
                    self.end_line()?;
                }
                self.write(&text)?;
            }
        }
        event.status.iter().filter(|_| !is_old).try_for_each(|status| self.print_remark(status))
    }

    /// The text that has not been printed yet, and whether it continues some that has.
    fn news_of(&mut self, artifact: &Artifact, event: &Event) -> (bool, String) {
        let (printed, text) =
            (self.artifacts.entry(artifact.id.clone()).or_default(), text_of(&artifact.parts));
        if artifact.is_appended {
            printed.extend_from_slice(&artifact.parts);
            return (true, text);
        }
        let old = text_of(printed);
        if event.may_be_behind() && old.starts_with(&text) {
            return (true, String::new());
        }
        printed.clone_from(&artifact.parts);
        match text.strip_prefix(&old).filter(|_| event.is_snapshot && !old.is_empty()) {
            Some(rest) => (true, rest.to_owned()),
            None => (false, text),
        }
    }

    /// A question or a last word is the agent's answer. A remark on progress or failure is not.
    fn print_remark(&mut self, Status { outcome, remark, .. }: &Status) -> io::Result<()> {
        let remark = text_of(remark);
        if remark.is_empty() || remark == self.last_remark {
            return Ok(());
        }
        self.end_line()?;
        match outcome {
            Outcome::Done | Outcome::Interrupted => self.write(&remark)?,
            _ => note(&remark)?,
        }
        self.last_remark = remark;
        Ok(())
    }

    pub(super) fn note_outcome(
        &mut self,
        task: &str,
        context: &str,
        outcome: Outcome,
    ) -> io::Result<()> {
        self.last_remark.clear();
        if outcome != Outcome::Interrupted {
            self.artifacts.clear();
        }
        match outcome {
            Outcome::Failed | Outcome::Canceled => {
                note(&format!("task {task}: {}", outcome.label()))
            }
            Outcome::Done if stderr().is_terminal() && !context.is_empty() => {
                note(&format!("(context {context})"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn note_error(&self, error: &anyhow::Error) -> io::Result<()> {
        note(&format!("error: {error:#}"))
    }

    pub(super) fn note_how_to_continue(&self, task: &str, context: &str) -> io::Result<()> {
        note(&format!(
            "the task waits for input; continue it with --task {task:?} --context {context:?}"
        ))
    }

    /// The next line of standard input that is not blank, or nothing at its end.
    pub(super) fn read_line(&self) -> io::Result<Option<String>> {
        loop {
            if stdin().is_terminal() {
                write!(stderr(), "> ")?;
            }
            match stdin().lines().next().transpose()? {
                Some(line) if line.trim().is_empty() => {}
                line => return Ok(line),
            }
        }
    }

    pub(crate) fn end_line(&mut self) -> io::Result<()> {
        if self.is_mid_line { self.write("\n") } else { Ok(()) }
    }

    fn write(&mut self, text: &str) -> io::Result<()> {
        self.is_mid_line = text.chars().last().map_or(self.is_mid_line, |last| last != '\n');
        let text = if stdout().is_terminal() { &without_escapes(text) } else { text };
        stdout().write_all(text.as_bytes())?;
        stdout().flush()
    }
}

pub(crate) fn note(text: &str) -> io::Result<()> {
    writeln!(stderr(), "{}", without_escapes(text))
}

/// Pieces of text are joined as they are, since agents stream a word to a part.
pub(crate) fn text_of(parts: &[Part]) -> String {
    let mut all = String::new();
    for part in parts {
        let line = match part {
            Part::Text(text) => {
                all += text;
                continue;
            }
            Part::Data(data) => format!("{data:#}"),
            Part::File(file) => {
                let facts = [&file.name, &file.media_type, &file.url].map(String::as_str);
                format!(
                    "[file: {}]",
                    facts.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join(", ")
                )
            }
        };
        let gap = if all.is_empty() || all.ends_with('\n') { "" } else { "\n" };
        all += &format!("{gap}{line}\n");
    }
    all
}
