//! The user's side of a conversation. What the agent answers goes to standard output, and all
//! else to standard error.

use std::io::{self, IsTerminal, Write, stderr, stdin, stdout};

use kynomesh_a2a::{
    client::{Event, Part},
    scan::Outcome,
};
use kynomesh_client::{Answer, News};
use serde_json::Value;

use crate::terminal::{json_line, quoted_for_shell, without_escapes};

#[derive(Default)]
pub(crate) struct Printer {
    is_json: bool,
    is_mid_line: bool,
    answer: Answer,
    /// The last of each that was printed, since a task that is polled repeats them.
    last_remark: String,
    closing_words: String,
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
        let news = self.answer.add(event.clone());
        if is_old {
            self.answer.begin_turn();
            return Ok(());
        }
        for News { parts, continues } in news {
            if !continues {
                self.end_line()?;
            }
            self.write(&text_of(&parts))?;
        }
        match &event.status {
            Some(status) if matches!(status.outcome, Outcome::Done | Outcome::Interrupted) => {
                self.print_closing_words()
            }
            Some(status) => self.note_remark(text_of(&status.remark)),
            None => Ok(()),
        }
    }

    /// A question or a last word is the agent's answer.
    fn print_closing_words(&mut self) -> io::Result<()> {
        let words = text_of(&self.answer.closing_words());
        if words.is_empty() || words == self.closing_words {
            return Ok(());
        }
        self.end_line()?;
        self.write(&words)?;
        self.closing_words = words;
        Ok(())
    }

    /// A remark on progress or failure is not.
    fn note_remark(&mut self, remark: String) -> io::Result<()> {
        if remark.is_empty() || remark == self.last_remark {
            return Ok(());
        }
        self.end_line()?;
        note(&remark)?;
        self.last_remark = remark;
        Ok(())
    }

    pub(super) fn note_outcome(
        &mut self,
        task: &str,
        context: &str,
        outcome: Outcome,
    ) -> io::Result<()> {
        (self.last_remark, self.closing_words) = Default::default();
        match outcome {
            Outcome::Interrupted => self.answer.begin_turn(),
            _ => self.answer = Answer::default(),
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
        let [task, context] = [task, context].map(quoted_for_shell);
        note(&format!(
            "the task waits for input; continue it with --task {task} --context {context}"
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
