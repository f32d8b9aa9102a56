//! Makes a call, and follows its task until that has ended or asks for input.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kynomesh_a2a::{
    client::{Call, Event, Status, Target},
    scan::Outcome,
};
use serde_json::Value;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};
use tracing::warn;

use crate::{setback::Kind, transport::Transport};

/// Between two looks at a task that has outlived its call.
const POLL_PERIOD: Duration = Duration::from_millis(500);
/// For how long a call that has not run is tried again.
const RETRY_TIME: Duration = Duration::from_secs(30);
/// An agent that has broken off a stream may leave its task `working` for ever. So that task is
/// followed only until it has not changed for this long.
const STILL_TIME: Duration = Duration::from_secs(300);
/// Some agents keep their stream open after the turn. The others get this long to close it.
const CLOSE_TIME: Duration = Duration::from_millis(500);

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
    /// Makes a call that has one reply, and returns that.
    pub async fn ask(&self, call: Call<'_>) -> Result<Value> {
        let mut reply = None;
        let keep = |json| {
            reply = Some(json);
            Ok(())
        };
        self.call_until_run(call, keep).await?;
        reply.context("the agent's reply is empty")
    }

    /// Tries again for as long as that cannot make anything happen twice.
    async fn call_until_run(
        &self,
        call: Call<'_>,
        mut on_message: impl FnMut(Value) -> Result<()>,
    ) -> Result<()> {
        let (deadline, mut last_warning) = (Instant::now() + RETRY_TIME, String::new());
        loop {
            let Err(error) = self.transport.call(&self.target, call, &mut on_message).await else {
                return Ok(());
            };
            let pause = match Kind::of(&error) {
                Some(Kind::NotRun(pause)) => pause.clamp(POLL_PERIOD, 2 * RETRY_TIME),
                Some(Kind::Broken | Kind::Busy) if matches!(call, Call::GetTask(_)) => {
                    2 * POLL_PERIOD
                }
                _ => return Err(error),
            };
            if Instant::now() + pause > deadline {
                return Err(error);
            }
            let warning = format!("{error:#}");
            if warning != last_warning {
                warn!("trying again for up to {} s: {warning:?}", RETRY_TIME.as_secs());
            }
            last_warning = warning;
            sleep(pause).await;
        }
    }

    /// `progress` has the ids that are known before the call.
    pub async fn follow(
        &self,
        call: Call<'_>,
        mut progress: Progress,
        mut on_reply: impl FnMut(Reply) -> Result<()>,
    ) -> Result<Progress> {
        let mut broken = match self.call(call, &mut progress, &mut on_reply).await {
            Err(error)
                if matches!(Kind::of(&error), Some(Kind::Broken | Kind::Busy))
                    && progress.outcome.may_be_running() =>
            {
                warn!("following the task by polling: {:?}", format!("{error:#}"));
                Some(error)
            }
            result => result.map(|()| None)?,
        };
        let (mut last, mut changed_at) = (Value::Null, Instant::now());
        while progress.outcome == Outcome::Unknown || progress.outcome.may_be_running() {
            let task = progress.task.clone();
            ensure!(!task.is_empty(), "the agent has answered with no task and no message");
            if let Some(error) = broken.take_if(|_| changed_at.elapsed() > STILL_TIME) {
                return Err(error
                    .context(format!("the task {task} has not changed since its stream broke")));
            }
            sleep(POLL_PERIOD).await;
            let note_change = |reply: Reply| {
                if broken.is_some() && reply.json != last {
                    (last, changed_at) = (reply.json.clone(), Instant::now());
                }
                on_reply(reply)
            };
            let polled = self.call(Call::GetTask(&task), &mut progress, note_change).await;
            polled.map_err(|error| match &broken {
                Some(cause) => error.context(format!("{cause:#}")),
                None => error,
            })?;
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
        let turn_is_over = Notify::new();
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
            // An agent that waits for authorization goes on by itself once it has that.
            let stops = |it: &Status| {
                it.outcome.has_ended()
                    || it.outcome == Outcome::Interrupted && !it.needs_authorization
            };
            if !is_old && event.status.as_ref().is_some_and(stops) {
                turn_is_over.notify_one();
            }
            on_reply(Reply { json, event, is_old, progress })
        };
        let left_open = async {
            turn_is_over.notified().await;
            sleep(CLOSE_TIME).await;
        };
        tokio::select! {
            biased;
            result = self.call_until_run(call, on_message) => result,
            () = left_open => Ok(()),
        }
    }
}
