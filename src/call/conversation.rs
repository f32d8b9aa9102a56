//! Sends one message after another, each until its task has ended or asks for input.

use std::{
    io::{IsTerminal, stdin},
    process::ExitCode,
};

use anyhow::{Context, Result};
use kynomesh_a2a::{
    client::{Call, UserMessage},
    scan::Outcome,
};
use kynomesh_client::{Client, Progress, Reply};

use super::{output_dir::OutputDir, printer::Printer, running_task::RunningTask};

pub(crate) struct Conversation {
    pub(crate) client: Client,
    pub(crate) printer: Printer,
    pub(crate) output_dir: Option<OutputDir>,
    pub(crate) running: RunningTask,
}

/// How the last message has turned out.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    Done,
    /// Its task has failed, or was rejected or canceled.
    Failed,
    /// Its task asks for input, and there is no more.
    Waiting,
}

impl Ending {
    pub(crate) fn exit_code(self) -> ExitCode {
        match self {
            Self::Done => ExitCode::SUCCESS,
            Self::Failed => ExitCode::from(3),
            Self::Waiting => ExitCode::from(4),
        }
    }
}

impl Conversation {
    /// Reads a line whenever the agent asks for input. An empty `message` begins a chat, which reads
    /// a line for each message, until the input ends.
    pub(crate) async fn run(mut self, mut message: UserMessage) -> Result<Ending> {
        let is_chat = message.text.is_empty() && message.files.is_empty();
        let (mut ending, mut needs_line) = (None, is_chat);
        loop {
            if needs_line {
                let Some(line) = self.printer.read_line()? else { break };
                message.text = line;
            }
            message.id = a2a::new_message_id();
            let progress = self.send(&message).await;
            self.printer.end_line()?;
            self.running.note_how_to_follow()?;
            self.output_dir.iter_mut().try_for_each(OutputDir::save)?;
            let Progress { task, context, outcome } = match progress {
                // A person can try again. A script must not go on as if nothing had happened.
                Err(error) if is_chat && stdin().is_terminal() => {
                    self.printer.note_error(&error)?;
                    ending = Some(Ending::Failed);
                    continue;
                }
                progress => progress?,
            };
            self.printer.note_outcome(&task, &context, outcome)?;
            let (now, task) = match outcome {
                Outcome::Done => (Ending::Done, String::new()),
                Outcome::Interrupted => (Ending::Waiting, task),
                _ => (Ending::Failed, String::new()),
            };
            (ending, needs_line) = (Some(now), true);
            message = UserMessage { task, context, ..UserMessage::default() };
            if now != Ending::Waiting && !is_chat {
                break;
            }
        }
        if ending == Some(Ending::Waiting) {
            self.printer.note_how_to_continue(&message.task, &message.context)?;
        }
        ending.context("there is nothing to send; give a text, as an argument or on standard input")
    }

    async fn send(&mut self, message: &UserMessage) -> Result<Progress> {
        let known = Progress { context: message.context.clone(), ..Progress::default() };
        let call = if self.client.can_stream { Call::Stream(message) } else { Call::Send(message) };
        let print = |Reply { json, event, is_old, progress }: Reply| {
            self.running.update(progress);
            self.printer.print(&json, &event, is_old)?;
            if let Some(output_dir) = self.output_dir.as_mut().filter(|_| !is_old) {
                output_dir.add(event);
            }
            Ok(())
        };
        self.client.follow(call, known, print).await
    }
}
