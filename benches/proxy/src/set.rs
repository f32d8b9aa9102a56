//! What it costs to be one of several replicas: recording ids, forwarding, and finding an owner.

use anyhow::{Context, Result};
use http_body_util::BodyExt;
use serde_json::Value;

use crate::{
    agent::{self, CALL_PATH},
    callers::{self, Protocol},
    load::{Binding, CALLS, Load},
    proxy::{Proxy, ProxyKind},
    replicas::Replicas,
    rounds::medians,
    table::Table,
    testbed::Testbed,
};

const TASKS_SEEN: [usize; 2] = [100_000, 1_000_000];

/// What the broker that gets a call has to do with it.
#[derive(Clone, Copy)]
enum Route {
    Serve,
    Forward,
    /// It asks all its siblings for an id that none of them owns.
    Search {
        replicas: usize,
    },
}

enum Subject {
    Brokers(Replicas, Load),
    /// It has no set, and gets the usual load in every row.
    HAProxy(Proxy),
}

pub(crate) async fn report_cpu(testbed: &Testbed, rounds: u8) -> Result<()> {
    let mut kinds = testbed.proxies();
    kinds.retain(|kind| *kind != ProxyKind::Nginx);
    let title = "In a set: microseconds of CPU for each JSON-RPC call, over all brokers";
    let table = Table::begin(title, rounds, "Call", &kinds);
    for (name, route) in [
        ("Served where it arrives", Route::Serve),
        ("Forwarded to a known owner", Route::Forward),
        ("After a search among 5 replicas", Route::Search { replicas: 5 }),
        ("After a search among 50 replicas", Route::Search { replicas: 50 }),
    ] {
        let mut subjects = Vec::new();
        for kind in &kinds {
            subjects.push(Subject::start(testbed, *kind, route).await?);
        }
        let measure = async |subject: &Subject| Ok([subject.cpu_per_call(testbed)?]);
        let [micros] = medians(&subjects, rounds, measure).await?;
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
            Load { calls: tasks - seen, ..Load::on(Binding::JsonRpc) }.send(testbed, broker)?;
            (seen, *mib) = (tasks, broker.process.rss_kib()? / 1024.0);
        }
        Ok(mib)
    };
    for (tasks, mib) in TASKS_SEEN.iter().zip(medians(&kinds, rounds, measure).await?) {
        table.row(&tasks.to_string(), &mib);
    }
    Ok(())
}

impl Subject {
    async fn start(testbed: &Testbed, kind: ProxyKind, route: Route) -> Result<Self> {
        if !kind.is_broker() {
            return Ok(Self::HAProxy(Proxy::start(testbed, kind, &[]).await?));
        }
        let usual = Load::on(Binding::JsonRpc);
        Ok(match route {
            Route::Serve => Self::Brokers(Replicas::start(testbed, kind, 1, 1).await?, usual),
            Route::Forward => {
                let pair = Replicas::start(testbed, kind, 2, 0).await?;
                let body = agent::jsonrpc_request_naming(
                    "contextId",
                    &new_context(&pair.serving[1]).await?,
                );
                Self::Brokers(pair, Load { body, ..usual })
            }
            Route::Search { replicas } => {
                let all = Replicas::start(testbed, kind, 1, replicas - 1).await?;
                // A context would be this broker's after the first call. A task never is.
                let body = agent::jsonrpc_request_naming("taskId", "nobody's");
                Self::Brokers(all, Load { body, calls: CALLS / replicas, ..usual })
            }
        })
    }

    fn cpu_per_call(&self, testbed: &Testbed) -> Result<f64> {
        match self {
            Self::Brokers(replicas, load) => {
                load.cpu_per_call(testbed, &replicas.serving[0], &replicas.broker_processes())
            }
            Self::HAProxy(proxy) => {
                Load::on(Binding::JsonRpc).cpu_per_call(testbed, proxy, &[&proxy.process])
            }
        }
    }
}

/// Makes a call, and returns the id of the context that `broker` then owns.
async fn new_context(broker: &Proxy) -> Result<String> {
    let mut caller = callers::connect(broker, Protocol::Http1).await?;
    let reply = caller.post(CALL_PATH, agent::jsonrpc_request()).await?.collect().await?;
    let reply: Value = serde_json::from_slice(&reply.to_bytes())?;
    Ok(reply["result"]["task"]["contextId"].as_str().context("the reply has no context")?.into())
}
