//! Tasks that have outlived their request: those that run, wait for input, or have yet to be fetched.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, watch},
    task,
    time::{Instant, timeout},
};

use super::{Inquiry, Key, Set, Timing, owners::Recent};
use crate::{admission::Slot, agent::Agent, limits, metrics::Tally, scan::Outcome};

/// The agent is asked again after a twentieth of the task's age, within these.
const INQUIRY_PERIODS: (Duration, Duration) = (Duration::from_millis(25), Duration::from_secs(2));
const INQUIRIES_AT_ONCE: usize = 8;

pub(crate) struct Tasks {
    /// With the last that a caller has seen of each. A drain waits until there are none.
    background: Mutex<HashMap<Key, watch::Sender<Outcome>>>,
    interrupted: Mutex<Recent<()>>,
    inquiries: Semaphore,
}

impl Default for Tasks {
    fn default() -> Self {
        Self {
            background: Mutex::default(),
            interrupted: Recent::new(limits::BACKGROUND_TASKS, limits::INTERRUPTED_TIME).into(),
            inquiries: Semaphore::new(INQUIRIES_AT_ONCE),
        }
    }
}

impl Tasks {
    /// Returns whether it was being followed.
    pub(crate) fn forget(&self, key: Key) -> bool {
        self.background.lock().remove(&key).is_some()
    }

    pub(crate) fn caller_saw(&self, key: Key, outcome: Outcome) {
        if !matches!(outcome, Outcome::Unknown | Outcome::Error) {
            self.note(key, outcome);
            self.background.lock().get(&key).map(|seen| seen.send_replace(outcome));
        }
    }

    fn note(&self, key: Key, outcome: Outcome) {
        match outcome {
            Outcome::Interrupted => self.interrupted.lock().insert(key, ()),
            _ => self.interrupted.lock().remove(key),
        }
    }

    pub(crate) fn background(&self) -> usize {
        self.background.lock().len()
    }

    pub(super) fn interrupted(&self) -> usize {
        self.interrupted.lock().expire()
    }
}

/// A task that runs on. It is load, and may hold a slot, until it ends.
pub(crate) struct Background {
    pub(crate) key: Key,
    pub(crate) id: Vec<u8>,
    pub(crate) inquiry: Inquiry,
    pub(crate) timing: Timing,
    pub(crate) tally: Tally,
    pub(crate) slot: Option<Slot>,
}

impl Background {
    pub(crate) fn follow(self, set: Arc<Set>, agent: Agent) {
        let (key, (sender, mut seen)) = (self.key, watch::channel(Outcome::Running));
        let mut background = set.tasks.background.lock();
        // The cap bounds those that hold a slot.
        if background.len() >= limits::BACKGROUND_TASKS && self.slot.is_none() {
            return;
        }
        background.insert(key, sender);
        drop(background);
        task::spawn_local(async move {
            if self.run_out(&set, &agent, &mut seen).await {
                let _ =
                    timeout(limits::FETCH_TIME, seen.wait_for(|it| *it != Outcome::Running)).await;
            }
            // If the channel is closed, the entry is a later send's.
            if seen.has_changed().is_ok() {
                set.tasks.forget(key);
            }
        });
    }

    /// Returns whether it has a result that its caller may yet fetch.
    async fn run_out(
        mut self,
        set: &Set,
        agent: &Agent,
        seen: &mut watch::Receiver<Outcome>,
    ) -> bool {
        let began = Instant::now();
        // Since when nobody has been able to tell that it runs.
        let mut unknown_since = began;
        let mut is_told = true;
        let outcome = loop {
            let period = if is_told { began.elapsed() / 20 } else { Duration::MAX };
            let outcome =
                match timeout(period.clamp(INQUIRY_PERIODS.0, INQUIRY_PERIODS.1), seen.changed())
                    .await
                {
                    Ok(Ok(())) => Some(*seen.borrow()),
                    Ok(Err(_)) => return false,
                    Err(_) => {
                        let _turn = set.tasks.inquiries.acquire().await;
                        let config = &agent.shared().config;
                        let grpc = &agent.shared().discovery.view().grpc;
                        timeout(config.probe_time, self.inquiry.ask(&self.id, agent, grpc))
                            .await
                            .unwrap_or(Some(Outcome::Error))
                    }
                };
            match outcome {
                Some(Outcome::Running) => (unknown_since, is_told) = (Instant::now(), true),
                Some(Outcome::Error | Outcome::Unknown)
                    if unknown_since.elapsed() < limits::UNSEEN_TASK_TIME =>
                {
                    is_told = false
                }
                // An agent that has gone has taken its tasks with it.
                Some(Outcome::Error | Outcome::Unknown) | None => return false,
                Some(outcome) => break outcome,
            }
        };
        set.tasks.note(self.key, outcome);
        self.tally.outcome = outcome;
        self.timing.did_its_work =
            matches!(outcome, Outcome::Done | Outcome::Interrupted) && is_told;
        true
    }
}
