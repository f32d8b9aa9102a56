//! What the sample agent does with a message.

use std::time::Duration;

use a2a::{Artifact, Message, Part};
use tokio::{sync::Semaphore, time::sleep};

use crate::{peers::Peers, settings::Settings};

/// The message that makes the agent ask for more.
const ASK: &str = "ask";

/// How the work on one message ends.
pub(crate) enum Outcome {
    Completed(Vec<Artifact>),
    /// With the question for the caller.
    InputRequired(String),
    /// With the reason.
    Failed(String),
    Canceled,
}

pub(crate) struct Worker {
    name: String,
    peers: Option<Peers>,
    work_time: Duration,
    failure_percentage: u8,
    /// Tasks beyond the capacity wait, so throughput levels off there, as a real agent's does.
    capacity: Semaphore,
}

impl Worker {
    pub(crate) fn new(settings: &Settings, peers: Option<Peers>) -> Self {
        let permits = settings.capacity.map_or(Semaphore::MAX_PERMITS, |tasks| tasks.get().into());
        Self {
            name: settings.name.clone(),
            peers,
            work_time: settings.work_time,
            failure_percentage: settings.failure_percentage,
            capacity: Semaphore::new(permits),
        }
    }

    /// Echoes the message as an artifact, and adds the artifacts that its peers return.
    pub(crate) async fn work_on(&self, message: &Message) -> Outcome {
        let text = message.text().unwrap_or_default();
        if text.trim() == ASK {
            return Outcome::InputRequired("What shall I echo?".to_owned());
        }
        let permit = self.capacity.acquire().await;
        if !self.work_time.is_zero() {
            sleep(self.work_time).await;
        }
        // Waiting for peers takes none of this agent's capacity.
        drop(permit);
        if fastrand::u8(..100) < self.failure_percentage {
            return Outcome::Failed("it fails because of --failure-percentage".to_owned());
        }

        let mut artifacts = vec![Artifact {
            artifact_id: a2a::new_artifact_id(),
            name: Some(self.name.clone()),
            description: None,
            parts: vec![Part::text(text)],
            metadata: None,
            extensions: None,
        }];
        if let Some(peers) = &self.peers {
            let returned = match peers.forward(message).await {
                Ok(returned) => returned,
                Err(error) => return Outcome::Failed(format!("{error:#}")),
            };
            // Ids must be unique within a task, and two peers may have chosen the same one.
            let with_new_id = |it| Artifact { artifact_id: a2a::new_artifact_id(), ..it };
            artifacts.extend(returned.into_iter().map(with_new_id));
        }
        Outcome::Completed(artifacts)
    }
}
