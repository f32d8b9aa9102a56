//! Tells the daemon how many calls are held for an agent and how many have gone unserved, and hears
//! where its brokers are.

use std::{rc::Rc, sync::Arc, time::Duration};

use futures::stream;
use kynomesh_proto::daemon::{HeldCalls, activation_client::ActivationClient};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tower::BoxError;
use tracing::{info, warn};

use super::{held_calls, sleeper::Sleeper};
use crate::{
    daemon_link::daemon_channel,
    telemetry::{CallerCounts, UnservedCounts},
};

const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// Between reports while calls are held.
const REPORT_PERIOD: Duration = Duration::from_millis(200);
/// With none, nothing is sent until one arrives or a count changes. It looks for that so often.
const COUNT_PERIOD: Duration = Duration::from_secs(1);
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
    let source = ReportSource {
        agent: sleeper.membership.agent.clone(),
        held: sleeper.held.clone(),
        callers: sleeper.callers.clone(),
        unserved: sleeper.unserved.clone(),
        arrivals: sleeper.held.arrivals.subscribe(),
        last: None,
    };
    let reports = stream::unfold(source, async |mut source| Some((source.next().await, source)));
    let mut plans = client.watch(reports).await?.into_inner();
    while let Some(plan) = plans.message().await? {
        *failures = 0;
        sleeper.apply_plan(plan);
    }
    Ok(())
}

struct ReportSource {
    agent: String,
    held: Arc<held_calls::HeldCalls>,
    callers: Arc<CallerCounts>,
    unserved: Arc<UnservedCounts>,
    arrivals: watch::Receiver<()>,
    last: Option<HeldCalls>,
}

impl ReportSource {
    /// Waits until there is something to tell.
    async fn next(&mut self) -> HeldCalls {
        loop {
            let were_held = self.last.as_ref().map(|it| it.calls > 0);
            match were_held {
                Some(false) => _ = timeout(COUNT_PERIOD, self.arrivals.changed()).await,
                Some(true) => sleep(REPORT_PERIOD).await,
                None => {}
            }
            let report = HeldCalls {
                agent: self.agent.clone(),
                calls: self.held.count() as u32,
                unserved: self.unserved.report(),
                callers: self.callers.report(),
            };
            if report.calls > 0 && were_held != Some(true) {
                info!(agent = self.agent, "holding calls until the agent is awake");
            }
            if report.calls > 0 || self.last.as_ref() != Some(&report) {
                return self.last.insert(report).clone();
            }
        }
    }
}
