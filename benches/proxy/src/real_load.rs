//! The load that agents really carry: a few calls a second, many small events, and rest. There the
//! cost is in waking up, so wake-ups and system calls are counted too.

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
    callers::{self, Protocol},
    proxy::{Proxy, ProxyKind},
    replicas::Replicas,
    rounds::cpu_medians,
    table::Table,
    testbed::Testbed,
};

const CALL_PERIOD: Duration = Duration::from_millis(25);
const CONNECTIONS: usize = 8;
const STREAMS: u32 = 100;
/// Each of these is for one round.
const CALLS: usize = 120;
const EVENTS_IN_A_STREAM: u32 = 40;
/// A broker's longest timers come round once in this time.
const REST_SECONDS: u64 = 5;

#[derive(Clone, Copy)]
enum Pace {
    Calls,
    Events,
    Rest,
}

enum Subject {
    /// One broker with two siblings, which take no work.
    InASet(Replicas),
    Alone(Proxy),
}

pub(crate) async fn report(testbed: &Testbed, rounds: u8) -> Result<()> {
    let mut kinds = testbed.proxies();
    kinds
        .iter_mut()
        .filter(|it| **it == ProxyKind::Nginx)
        .for_each(|it| *it = ProxyKind::BareHyper);
    let start = async |kind: &ProxyKind| match kind.is_broker() {
        true => Replicas::start(testbed, *kind, 1, 2).await.map(Subject::InASet),
        false => Proxy::start(testbed, *kind, &[]).await.map(Subject::Alone),
    };
    let rounds = rounds.div_ceil(3);
    let table = Table::begin("At an agent's pace, in a set", rounds, "For each", &kinds);
    for (name, pace) in [
        ("Call, at 40 a second", Pace::Calls),
        ("Event", Pace::Events),
        ("Second at rest", Pace::Rest),
    ] {
        let [micros, wake_ups] =
            cpu_medians(&kinds, rounds, &start, async |it: &Subject| it.costs(pace).await).await?;
        table.row(&format!("{name}: µs"), &micros);
        table.row("wake-ups", &wake_ups);
        let mut system_calls = Vec::new();
        for kind in &kinds {
            system_calls.push(start(kind).await?.system_calls(testbed, pace).await?);
        }
        table.row("system calls, in one round", &system_calls);
    }
    Ok(())
}

impl Subject {
    fn proxy(&self) -> &Proxy {
        match self {
            Self::InASet(replicas) => &replicas.serving[0],
            Self::Alone(proxy) => proxy,
        }
    }

    /// The microseconds of CPU and the wake-ups, for each call, event or second.
    async fn costs(&self, pace: Pace) -> Result<[f64; 2]> {
        let process = &self.proxy().process;
        let totals = || Ok([process.cpu_micros()?, process.wake_ups()?]);
        let (before, units, after) = self.run(pace, totals).await?;
        Ok([0, 1].map(|at| (after[at] - before[at]) / units))
    }

    /// Tracing slows a process down, so this has a round of its own.
    async fn system_calls(&self, testbed: &Testbed, pace: Pace) -> Result<f64> {
        let trace = self.proxy().process.trace(testbed.directory.path()).await?;
        let (before, units, after) = self.run(pace, || trace.system_calls()).await?;
        Ok((after - before) / units)
    }

    /// Calls `read` once the connections are open and warm, and again before they close. Returns what
    /// that gives, and between the two how many calls, events or seconds have passed.
    async fn run<T>(&self, pace: Pace, read: impl Fn() -> Result<T>) -> Result<(T, f64, T)> {
        let connect = async || callers::connect(self.proxy(), Protocol::Http1).await;
        match pace {
            Pace::Calls => {
                let mut callers = try_join_all((0..CONNECTIONS).map(|_| connect())).await?;
                let (mut ticks, mut before) = (interval(CALL_PERIOD), None);
                for number in 0..CONNECTIONS + CALLS {
                    if number == CONNECTIONS {
                        before = Some(read()?);
                    }
                    ticks.tick().await;
                    let caller = &mut callers[number % CONNECTIONS];
                    caller.post(CALL_PATH, agent::jsonrpc_request()).await?.collect().await?;
                }
                Ok((before.context("no call was made")?, CALLS as f64, read()?))
            }
            Pace::Events => {
                // They begin one after another, so that their events do not all come at once.
                let (mut ticks, mut streams) =
                    (interval(agent::TOKEN_PERIOD * 3 / STREAMS), JoinSet::new());
                let events = Arc::new(AtomicU32::new(0));
                for _ in 0..STREAMS {
                    ticks.tick().await;
                    let mut caller = connect().await?;
                    let (mut body, events) =
                        (caller.post(TOKENS_PATH, agent::jsonrpc_request()).await?, events.clone());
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
                sleep(agent::TOKEN_PERIOD * EVENTS_IN_A_STREAM).await;
                ensure!(streams.try_join_next().is_none(), "a stream ended early");
                Ok((before, (events.load(Relaxed) - first).into(), read()?))
            }
            Pace::Rest => {
                let before = read()?;
                sleep(Duration::from_secs(REST_SECONDS)).await;
                Ok((before, REST_SECONDS as f64, read()?))
            }
        }
    }
}
