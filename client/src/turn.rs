//! Makes a call, and follows its task until that has ended or asks for input.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kynomesh_a2a::{
    client::{Call, Event, Target},
    scan::Outcome,
};
use serde_json::Value;
use tokio::time::sleep;

use crate::transport::Transport;

/// Between two looks at a task that has outlived its call.
const POLL_PERIOD: Duration = Duration::from_millis(500);

/// Calls one interface of one agent.
#[derive(Clone)]
pub struct Client {
    /// Carries the calls.
    pub transport: Transport,
    /// The interface that they go to.
    pub target: Target,
    /// Whether the card offers streams.
    pub can_stream: bool,
}

/// What the replies to one message have said so far.
#[derive(Clone, Default)]
pub struct Progress {
    /// The task's id, or empty.
    pub task: String,
    /// The context's id, or empty.
    pub context: String,
    /// How the task stands.
    pub outcome: Outcome,
}

/// One reply, or one event of a stream.
pub struct Reply<'a> {
    /// The reply as the agent gave it.
    pub json: Value,
    /// What it says.
    pub event: Event,
    /// Whether it shows the task as it was before this message, still asking its last question.
    pub is_old: bool,
    /// What all replies have said, this one included.
    pub progress: &'a Progress,
}

impl Client {
    /// `progress` has the ids that are known before the call.
    pub async fn follow(
        &self,
        call: Call<'_>,
        mut progress: Progress,
        mut on_reply: impl FnMut(Reply) -> Result<()>,
    ) -> Result<Progress> {
        self.call(call, &mut progress, &mut on_reply).await?;
        while progress.outcome == Outcome::Unknown || progress.outcome.may_be_running() {
            let task = progress.task.clone();
            ensure!(!task.is_empty(), "the agent has answered with no task and no message");
            sleep(POLL_PERIOD).await;
            self.call(Call::GetTask(&task), &mut progress, &mut on_reply).await?;
        }
        Ok(progress)
    }

    async fn call(
        &self,
        call: Call<'_>,
        progress: &mut Progress,
        mut on_reply: impl FnMut(Reply) -> Result<()>,
    ) -> Result<()> {
        // The stream that continues a task begins with that task as it was.
        let mut may_be_old = matches!(call, Call::Stream(message) if !message.task.is_empty());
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
            on_reply(Reply { json, event, is_old, progress })
        };
        self.transport.call(&self.target, call, on_message).await
    }
}
