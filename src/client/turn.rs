//! Makes a call, and follows its task until that has ended or asks for input.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kynomesh_a2a::{
    client::{Call, Event, Target},
    scan::Outcome,
};
use serde_json::Value;
use tokio::time::sleep;

use super::transport::Transport;

/// Between two looks at a task that has outlived its call.
const POLL_PERIOD: Duration = Duration::from_millis(500);

/// Calls one interface of one agent.
#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) transport: Transport,
    pub(crate) target: Target,
    pub(crate) can_stream: bool,
}

/// What the replies to one message have said so far.
#[derive(Clone, Default)]
pub(crate) struct Progress {
    pub(crate) task: String,
    pub(crate) context: String,
    pub(crate) outcome: Outcome,
}

/// One reply, or one event of a stream.
pub(crate) struct Reply<'a> {
    pub(crate) json: Value,
    pub(crate) event: Event,
    /// Whether it shows the task as it was before this message, still asking its last question.
    pub(crate) is_old: bool,
    pub(crate) progress: &'a Progress,
}

impl Client {
    /// `progress` has the ids that are known before the call.
    pub(crate) async fn follow(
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
