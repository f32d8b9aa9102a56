//! The load that agents really carry: a few calls a second, many small events, and rest. There the
//! cost is in waking up, so wake-ups, system calls, allocations and instructions are counted too.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use http_body_util::BodyExt;
use tokio::{
    task::JoinSet,
    time::{interval, sleep},
};

use crate::{
    agent::{self, CALL_PATH, TOKENS_PATH},
    agent_streams::TOKEN_PERIOD,
    callers::{self, Protocol, metric},
    callgrind,
    proxy::{Proxy, ProxyKind},
    rounds::{cpu_medians, medians},
    subject::Subject,
    table::Table,
    testbed::Testbed,
    wait::until,
};

const CALL_PERIOD: Duration = Duration::from_millis(25);
const CONNECTIONS: usize = 8;
const STREAMS: u32 = 100;
/// Each of these is for one round.
const CALLS: usize = 120;
const EVENTS_IN_A_STREAM: u32 = 40;
/// A broker's longest timers come round once in this time.
const REST_SECONDS: u64 = 5;
const MAX_LAG_SECONDS: f64 = 1.0;

#[derive(Clone, Copy)]
pub(crate) enum Pace {
    Calls,
    Events,
    Rest,
}

pub(crate) async fn report_cpu(testbed: &Testbed, pace: Pace, rounds: u8) -> Result<()> {
    let kinds = Subject::kinds(testbed);
    let start = async |kind: &ProxyKind| Subject::start(testbed, *kind).await;
    let table = Table::begin("At an agent's pace, in a set", rounds, "For each", &kinds);
    let measure = async |subject: &Subject| {
        let process = &subject.proxy().process;
        pace.measure(subject.proxy(), || Ok([process.cpu_micros()?, process.wake_ups()?])).await
    };
    let [micros, wake_ups] = cpu_medians(&kinds, rounds, &start, measure).await?;
    table.row(&format!("{}: µs", pace.name()), &micros);
    table.row("wake-ups", &wake_ups);
    Ok(())
}

/// Counting slows a process down, so each tool has a round of its own.
pub(crate) async fn report_counts(testbed: &Testbed, under_callgrind: &Testbed) -> Result<()> {
    let kinds = Subject::kinds(testbed);
    let table = Table::begin("Counts at an agent's pace, in a set", 1, "For each", &kinds);
    for pace in [Pace::Calls, Pace::Events, Pace::Rest] {
        let system_calls = async |kind: &ProxyKind| {
            let subject = Subject::start(testbed, *kind).await?;
            let trace = subject.proxy().process.trace(testbed.directory.path()).await?;
            pace.measure(subject.proxy(), || Ok([trace.system_calls()?])).await
        };
        let [system_calls] = medians(&kinds, 1, system_calls).await?;
        table.row(&format!("{}: system calls", pace.name()), &system_calls);

        let counts = async |kind: &ProxyKind| {
            let subject = Subject::start(under_callgrind, *kind).await?;
            let (proxy, directory) = (subject.proxy(), under_callgrind.directory.path());
            pace.measure(proxy, || callgrind::totals(&proxy.process, directory)).await
        };
        let [allocations, instructions] = medians(&kinds, 1, counts).await?;
        table.row("allocations", &allocations);
        table.row("instructions", &instructions);
    }
    Ok(())
}

/// A broker asks after the tasks whose callers have left, which must not fall into the next round.
async fn wait_until_tasks_have_ended(proxy: &Proxy) -> Result<()> {
    for series in ["broker_inflight_requests", "broker_background_tasks"] {
        let is_zero = async || metric(proxy.admin_port, series).await.is_ok_and(|it| it == 0.0);
        if proxy.kind.is_broker() {
            until("the streams' tasks have ended", is_zero).await?;
        }
    }
    proxy.wait_until_recorded().await
}

impl Pace {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Calls => "Call, at 40 a second",
            Self::Events => "Event",
            Self::Rest => "Second at rest",
        }
    }

    /// How much each of `totals` grows for each call, event or second.
    pub(crate) async fn measure<const N: usize>(
        self,
        proxy: &Proxy,
        totals: impl Fn() -> Result<[f64; N]>,
    ) -> Result<[f64; N]> {
        let (before, units, after) = self.run(proxy, totals).await?;
        Ok(std::array::from_fn(|at| (after[at] - before[at]) / units))
    }

    /// Calls `read` once the connections are open and warm, and again before they close. Returns what
    /// that gives, and between the two how many calls, events or seconds have passed.
    async fn run<T>(self, proxy: &Proxy, read: impl Fn() -> Result<T>) -> Result<(T, f64, T)> {
        let connect = async || callers::connect(proxy, Protocol::Http1).await;
        match self {
            Self::Calls => {
                let mut callers = try_join_all((0..CONNECTIONS).map(|_| connect())).await?;
                let (mut ticks, mut before) = (interval(CALL_PERIOD), None);
                for number in 0..CONNECTIONS + CALLS {
                    if number == CONNECTIONS {
                        // That asks for the metrics, which must not count as the cost of calls.
                        proxy.wait_until_recorded().await?;
                        before = Some(read()?);
                        ticks.reset_immediately();
                    }
                    ticks.tick().await;
                    let caller = &mut callers[number % CONNECTIONS];
                    caller.post(CALL_PATH, agent::jsonrpc_request()).await?.collect().await?;
                }
                let after = proxy.read_when_recorded(&read).await?;
                Ok((before.context("no call was made")?, CALLS as f64, after))
            }
            Self::Events => {
                // They begin one after another, so that their events do not all come at once.
                let (mut ticks, mut streams) =
                    (interval(TOKEN_PERIOD * 3 / STREAMS), JoinSet::new());
                let events = Arc::new(AtomicU32::new(0));
                for _ in 0..STREAMS {
                    ticks.tick().await;
                    let mut caller = connect().await?;
                    let (mut body, events) = (
                        caller.post(TOKENS_PATH, agent::jsonrpc_stream_request()).await?,
                        events.clone(),
                    );
                    streams.spawn(async move {
                        while let Some(Ok(frame)) = body.frame().await {
                            let ends = frame
                                .data_ref()
                                .map_or(0, |it| it.windows(2).filter(|it| it == b"\n\n").count());
                            events.fetch_add(ends as u32, Relaxed);
                        }
                    });
                }
                let (before, first) = (read()?, events.load(Relaxed));
                sleep(TOKEN_PERIOD * EVENTS_IN_A_STREAM).await;
                ensure!(streams.try_join_next().is_none(), "a stream ended early");
                // The buffer for the journal is never empty here, and is as full at both readings.
                let measured = (before, (events.load(Relaxed) - first).into(), read()?);
                for port in &proxy.recorders {
                    let lag = metric(*port, "broker_journal_lag_seconds").await?;
                    ensure!(lag < MAX_LAG_SECONDS, "the journal is {lag} s behind the events");
                }
                streams.shutdown().await;
                wait_until_tasks_have_ended(proxy).await?;
                Ok(measured)
            }
            Self::Rest => {
                let before = read()?;
                sleep(Duration::from_secs(REST_SECONDS)).await;
                Ok((before, REST_SECONDS as f64, read()?))
            }
        }
    }
}
