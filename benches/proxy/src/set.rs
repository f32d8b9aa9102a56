//! What it costs to be one of several replicas: recording ids, forwarding, and finding an owner.

use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures::future::try_join_all;
use http_body_util::BodyExt;
use serde_json::Value;
use tokio::time::sleep;

use crate::{
    agent::{self, CALL_PATH},
    callers::{self, Caller, Protocol},
    load::{Binding, CALLS, CONCURRENCY, Load},
    process::total_cpu_micros,
    proxy::ProxyKind,
    replicas::Replicas,
    rounds::{cpu_medians, medians},
    table::Table,
    testbed::Testbed,
};

const TASKS_SEEN: [usize; 2] = [100_000, 1_000_000];
/// In one round of finding owners.
const CONVERSATIONS: usize = 30 * CONCURRENCY;
/// A little longer than brokers take to report an id to their daemon.
const TIME_BETWEEN_TURNS: Duration = Duration::from_millis(1200);

/// What the broker that gets a call has to do with it.
#[derive(Clone, Copy)]
enum Route {
    Forward,
    /// It has to find the sibling that owns the context, and forwards the call there.
    Find {
        replicas: usize,
    },
    /// It asks all its siblings for an id that none of them owns.
    Search {
        replicas: usize,
    },
}

enum RouteUnderLoad {
    Brokers(Replicas, Load),
    /// Each call names a context that the first broker has not met.
    Finding(Replicas),
}

pub(crate) async fn report_cpu(testbed: &Testbed, rounds: u8) -> Result<()> {
    let kinds = testbed.brokers();
    let title = "In a set: microseconds of CPU for each JSON-RPC call, over all brokers";
    let table = Table::begin(title, rounds, "Call", &kinds);
    for (name, route) in [
        ("Forwarded to a known owner", Route::Forward),
        ("Forwarded after finding its owner among 5 replicas", Route::Find { replicas: 5 }),
        ("Forwarded after finding its owner among 50 replicas", Route::Find { replicas: 50 }),
        ("Served after learning that none of 5 replicas owns it", Route::Search { replicas: 5 }),
        ("Served after learning that none of 50 replicas owns it", Route::Search { replicas: 50 }),
    ] {
        let start = async |kind: &ProxyKind| RouteUnderLoad::start(testbed, *kind, route).await;
        let measure = async |route: &RouteUnderLoad| Ok([route.cpu_per_call(testbed).await?]);
        let [micros] = cpu_medians(&kinds, rounds, start, measure).await?;
        table.row(name, &micros);
    }
    Ok(())
}

pub(crate) async fn report_memory(testbed: &Testbed, rounds: u8) -> Result<()> {
    let kinds = testbed.brokers();
    let heading = "Tasks seen, each in a new context";
    let table = Table::begin("In a set: a broker's MiB of RSS", rounds, heading, &kinds);
    let measure = async |kind: &ProxyKind| {
        let replicas = Replicas::start(testbed, *kind, 1, 1).await?;
        let (broker, mut seen, mut mib) = (&replicas.serving[0], 0, TASKS_SEEN.map(|_| 0.0));
        for (tasks, mib) in TASKS_SEEN.into_iter().zip(&mut mib) {
            Load { calls: tasks - seen, ..Load::on(Binding::JsonRpc) }
                .send(testbed, broker)
                .await?;
            (seen, *mib) = (tasks, broker.process.rss_kib()? / 1024.0);
        }
        Ok(mib)
    };
    for (tasks, mib) in TASKS_SEEN.iter().zip(medians(&kinds, rounds, measure).await?) {
        table.row(&tasks.to_string(), &mib);
    }
    Ok(())
}

impl RouteUnderLoad {
    async fn start(testbed: &Testbed, kind: ProxyKind, route: Route) -> Result<Self> {
        let usual = Load::on(Binding::JsonRpc);
        Ok(match route {
            Route::Forward => {
                let pair = Replicas::start(testbed, kind, 2, 0).await?;
                let mut owner = callers::connect(&pair.serving[1], Protocol::Http1).await?;
                let body = follow_up_to_new_context(&mut owner).await?;
                Self::Brokers(pair, Load { body, ..usual })
            }
            Route::Find { replicas } => {
                Self::Finding(Replicas::start(testbed, kind, 2, replicas - 2).await?)
            }
            Route::Search { replicas } => {
                let all = Replicas::start(testbed, kind, 1, replicas - 1).await?;
                // A context would be this broker's after the first call. A task never is.
                let body = agent::jsonrpc_request_naming("taskId", "nobody's");
                Self::Brokers(all, Load { body, calls: CALLS / replicas, ..usual })
            }
        })
    }

    async fn cpu_per_call(&self, testbed: &Testbed) -> Result<f64> {
        match self {
            Self::Brokers(replicas, load) => {
                load.cpu_per_call(testbed, &replicas.serving[0], &replicas.broker_processes()).await
            }
            Self::Finding(replicas) => cpu_per_found_owner(replicas).await,
        }
    }
}

/// Begins conversations at the second broker, and continues each once through the first. The
/// daemon's CPU counts too, since it may help with the search.
async fn cpu_per_found_owner(replicas: &Replicas) -> Result<f64> {
    let mut owner = callers::connect(&replicas.serving[1], Protocol::Http1).await?;
    let mut batches = Vec::new();
    for _ in 0..CONCURRENCY {
        let mut follow_ups = Vec::new();
        for _ in 0..CONVERSATIONS / CONCURRENCY {
            follow_ups.push(follow_up_to_new_context(&mut owner).await?);
        }
        batches.push(follow_ups);
    }
    // Only now, since a broker closes a connection that stays unused.
    let mut callers = Vec::new();
    for follow_ups in batches {
        callers.push((callers::connect(&replicas.serving[0], Protocol::Http1).await?, follow_ups));
    }
    sleep(TIME_BETWEEN_TURNS).await;
    let processes = [replicas.broker_processes(), vec![&replicas.daemon]].concat();
    let total = || total_cpu_micros(&processes);
    let before = total()?;
    let follow_up = async |(caller, bodies): &mut (Caller, Vec<Bytes>)| {
        for body in bodies.drain(..) {
            caller.post(CALL_PATH, body).await?.collect().await?;
        }
        anyhow::Ok(())
    };
    try_join_all(callers.iter_mut().map(follow_up)).await?;
    Ok((replicas.serving[0].read_when_recorded(total).await? - before) / CONVERSATIONS as f64)
}

/// Makes a call, and returns the body of another that names the context which the first has made.
pub(crate) async fn follow_up_to_new_context(caller: &mut Caller) -> Result<Bytes> {
    let reply = caller.post(CALL_PATH, agent::jsonrpc_request()).await?.collect().await?;
    let reply: Value = serde_json::from_slice(&reply.to_bytes())?;
    let context =
        reply["result"]["task"]["contextId"].as_str().context("the reply has no context")?;
    Ok(agent::jsonrpc_request_naming("contextId", context))
}
