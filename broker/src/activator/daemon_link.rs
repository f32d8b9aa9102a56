//! Tells the daemon how many calls are held for an agent, and hears where its brokers are.

use std::{rc::Rc, time::Duration};

use futures::stream;
use kynomesh_proto::daemon::{HeldCalls, activation_client::ActivationClient};
use tokio::time::sleep;
use tower::BoxError;
use tracing::{info, warn};

use super::sleeper::Sleeper;
use crate::daemon_link::daemon_channel;

const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// Between reports while calls are held. With none, nothing is sent until one arrives.
const REPORT_PERIOD: Duration = Duration::from_millis(200);
/// A daemon that restarts within so many tries is worth no warning.
const QUIET_FAILURES: u32 = 60;

/// Runs for the life of the activator, and reconnects whenever the stream breaks.
pub(crate) async fn report_held_calls(sleeper: Rc<Sleeper>) {
    let (agent, mut failures) = (&sleeper.membership.agent, 0);
    loop {
        let failure = stream_reports(&sleeper, &mut failures).await.err();
        failures = failures.saturating_add(1);
        if failures == QUIET_FAILURES {
            let cause = failure.as_deref().map(|error| error as &dyn std::error::Error);
            warn!(agent, cause, "cannot reach the daemon, and so cannot wake the agent");
        }
        sleep(RETRY_PAUSE).await;
    }
}

async fn stream_reports(sleeper: &Sleeper, failures: &mut u32) -> Result<(), BoxError> {
    let mut client = ActivationClient::new(daemon_channel(&sleeper.membership));
    let start = (
        sleeper.membership.agent.clone(),
        sleeper.held.clone(),
        sleeper.held.arrivals.subscribe(),
        None,
    );
    let reports = stream::unfold(start, async |(agent, held, mut arrivals, last)| {
        match last {
            Some(0) => arrivals.changed().await.ok()?,
            Some(_) => sleep(REPORT_PERIOD).await,
            None => {}
        }
        let calls = held.count() as u32;
        if calls > 0 && last.is_none_or(|last| last == 0) {
            info!(agent, "holding calls until the agent is awake");
        }
        Some((HeldCalls { agent: agent.clone(), calls }, (agent, held, arrivals, Some(calls))))
    });
    let mut plans = client.watch(reports).await?.into_inner();
    while let Some(plan) = plans.message().await? {
        *failures = 0;
        sleeper.apply_plan(plan);
    }
    Ok(())
}
