//! Gives an order, and waits until the daemon has followed it.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use kynomesh_api::{AgentDeploy, Candidate, RolloutOrder, RolloutPhase, RolloutStatus};
use tokio::time::{Instant, sleep};

use super::agent::RunningAgent;

const POLL_PERIOD: Duration = Duration::from_millis(250);

/// The order is for the candidate of this moment, and binds no later one.
pub(crate) async fn give_and_wait(
    agent: &impl RunningAgent,
    order: RolloutOrder,
    patience: Duration,
) -> Result<String> {
    let (verb, is_followed): (_, fn(RolloutPhase) -> bool) = match order {
        RolloutOrder::Promote => ("promote", RolloutPhase::goes_on),
        RolloutOrder::Abort => ("abort", RolloutPhase::is_stopped),
    };
    let deploy = agent.read().await?;
    let name = format!("{} {}", deploy.spec.agent.name, agent.place());
    let Some(Candidate { revision, version, .. }) = candidate_of(&deploy) else {
        ensure!(
            !agent.has_unseen_edit(&deploy).await,
            "the latest edit of {name} has yet to be applied; try again"
        );
        bail!("nothing to {verb}: no new version of {name} is on trial or replacing the old one");
    };
    agent.give(order, revision).await?;

    let began = Instant::now();
    loop {
        let now = agent.read().await?;
        let followed = now.rollout_of(revision).filter(|it| is_followed(it.phase));
        if let Some(outcome) = followed.map(RolloutStatus::describe) {
            return Ok(format!("{name}: {outcome}"));
        }
        ensure!(
            candidate_of(&now).is_some_and(|it| it.revision == *revision),
            "too late to {verb} version {version} of {name}: its rollout has ended, or another edit has come"
        );
        ensure!(
            began.elapsed() < patience,
            "the daemon has not answered within {}, so check that it runs. The order to {verb} version {version} of {name} stands, and it will follow it",
            humantime::format_duration(patience)
        );
        sleep(POLL_PERIOD).await;
    }
}

fn candidate_of(deploy: &AgentDeploy) -> Option<&Candidate> {
    deploy.status.as_ref()?.candidate.as_ref()
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use serde_json::{Value, json};

    use super::*;

    /// Its status is `after` once it has had an order.
    struct Scripted {
        before: Value,
        after: Value,
        given: RefCell<Option<String>>,
    }

    impl RunningAgent for Scripted {
        fn place(&self) -> &str {
            "here"
        }

        async fn read(&self) -> Result<AgentDeploy> {
            let status = if self.given.borrow().is_some() { &self.after } else { &self.before };
            let deploy =
                json!({"metadata": {}, "spec": {"name": "a", "container": {}}, "status": status});
            Ok(serde_json::from_value(deploy)?)
        }

        async fn give(&self, order: RolloutOrder, revision: &str) -> Result<()> {
            self.given.replace(Some(order.value_for(revision)));
            Ok(())
        }
    }

    fn status(candidate: Option<&str>, judged: &str, phase: &str) -> Value {
        let candidate =
            candidate.map(|it| json!({"revision": it, "version": "2", "rollsBack": true}));
        json!({"candidate": candidate, "rollout": {"revision": judged, "phase": phase}})
    }

    #[tokio::test(start_paused = true)]
    async fn an_order_succeeds_only_once_the_daemon_has_followed_it_for_that_revision() {
        use RolloutOrder::{Abort, Promote};
        for (order, after, expected) in [
            (Promote, status(Some("r2"), "r2", "Promoted"), Ok("is promoted")),
            (Promote, status(None, "r2", "Promoted"), Ok("is promoted")),
            (Abort, status(Some("r2"), "r2", "Halted"), Ok("is halted")),
            (Promote, status(Some("r2"), "r2", "RolledBack"), Err("not answered within 30s")),
            (Abort, status(Some("r2"), "r1", "RolledBack"), Err("not answered within 30s")),
            (Abort, status(None, "r2", "Passed"), Err("too late to abort")),
            (Abort, status(Some("r3"), "r3", "RolledBack"), Err("too late to abort")),
        ] {
            let before = status(Some("r2"), "r2", "Observing");
            let agent = Scripted { before, after, given: RefCell::default() };
            match (give_and_wait(&agent, order, Duration::from_secs(30)).await, expected) {
                (Ok(said), Ok(words)) => assert!(said.contains(words), "{said}"),
                (Err(said), Err(words)) => assert!(said.to_string().contains(words), "{said}"),
                mismatch => panic!("{mismatch:?}"),
            }
            assert_eq!(agent.given.take(), Some(order.value_for("r2")));
        }
    }
}
