//! Sends one message after another, each until its task has ended or asks for input.

use std::{
    io::{IsTerminal, stdin},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use kynomesh_a2a::{
    client::{Call, Event, Target, UserMessage},
    scan::Outcome,
};
use tokio::time::sleep;

use super::{printer::Printer, transport::Transport};

/// Between two looks at a task that has outlived its call.
const POLL_PERIOD: Duration = Duration::from_millis(500);

pub(crate) struct Conversation {
    pub(crate) transport: Transport,
    pub(crate) target: Target,
    pub(crate) can_stream: bool,
    pub(crate) printer: Printer,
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

/// What the replies to one message have said so far.
#[derive(Default)]
struct Progress {
    task: String,
    context: String,
    outcome: Outcome,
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
        let mut progress = Progress { context: message.context.clone(), ..Progress::default() };
        let call = if self.can_stream { Call::Stream(message) } else { Call::Send(message) };
        // The stream that continues a task begins with that task as it was.
        self.call(call, &mut progress, self.can_stream && !message.task.is_empty()).await?;
        while progress.outcome == Outcome::Unknown || progress.outcome.may_be_running() {
            let task = progress.task.clone();
            ensure!(!task.is_empty(), "the agent has answered with no task and no message");
            sleep(POLL_PERIOD).await;
            self.call(Call::GetTask(&task), &mut progress, false).await?;
        }
        Ok(progress)
    }

    async fn call(
        &mut self,
        call: Call<'_>,
        progress: &mut Progress,
        mut may_be_old: bool,
    ) -> Result<()> {
        let on_message = |json| {
            let event = Event::parse(&json)
                .with_context(|| format!("this is no A2A reply: {:.300}", json.to_string()));
            let event = event?;
            for (known, id) in
                [(&mut progress.task, &event.task), (&mut progress.context, &event.context)]
            {
                if !id.is_empty() {
                    id.clone_into(known);
                }
            }
            let outcome = event.status.as_ref().map(|status| status.outcome);
            let is_old = std::mem::take(&mut may_be_old)
                && event.is_snapshot
                && outcome == Some(Outcome::Interrupted);
            if event.message.is_some() && progress.outcome == Outcome::Unknown {
                progress.outcome = Outcome::Done;
            }
            progress.outcome = outcome.filter(|_| !is_old).unwrap_or(progress.outcome);
            Ok(self.printer.print(&json, &event, is_old)?)
        };
        self.transport.call(&self.target, call, on_message).await
    }
}
