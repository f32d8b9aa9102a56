//! All CPU that keeping a task adds: with the journal, and with `a2a-sdk`'s `DatabaseTaskStore`.

use std::{env, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use http_body_util::BodyExt;
use tokio::{
    net::TcpStream,
    time::{Instant, sleep_until},
};

use crate::{
    agent::{self, CHUNKS_PATH, LONG_TASK_PATH},
    agent_streams::{CHUNK_PERIOD, CHUNKS},
    callers::{self, Protocol},
    journal::Store,
    postgres::Postgres,
    process::{LOAD_CORE, Process, pinned},
    proxy::{Proxy, ProxyKind, free_ports},
    replicas::{Replicas, Setup},
    rounds::medians,
    testbed::Testbed,
    wait::until,
};

#[derive(Clone, Copy, PartialEq)]
enum Keeper {
    Nobody,
    Journal(Store),
    Sdk,
}

const KEEPERS: [Keeper; 4] =
    [Keeper::Nobody, Keeper::Journal(Store::Sqlite), Keeper::Journal(Store::Postgres), Keeper::Sdk];

/// A set of one broker.
struct Subject {
    set: Replicas,
    /// Absent if the broker is in front of the benchmark's own agent.
    stock_agent: Option<Process>,
    agents_database: Option<Postgres>,
}

#[derive(Clone, Copy)]
struct Tasks {
    is_streamed: bool,
    per_second: u32,
    seconds: u32,
}

/// `rates` are for whole tasks and for streamed ones: first at the stock agent, and then at the
/// benchmark's own, which can carry more.
pub(crate) async fn report(
    testbed: &Testbed,
    rounds: u8,
    rates: [[u32; 2]; 2],
    seconds: u32,
) -> Result<()> {
    println!(
        "\nµs of CPU that keeping a task of 2 KB adds, as the median of {rounds} interleaved rounds\n"
    );
    println!(
        "| Task | Tasks a second | Store | Broker, daemon, journal and store | `DatabaseTaskStore` and PostgreSQL | Ratio | The stock agent, for the broker's questions |\n{}|",
        "|---".repeat(7)
    );
    let mut with_sdk = [0.0; 2];
    for (is_stock, rates) in [true, false].into_iter().zip(rates) {
        let mut subjects = Vec::new();
        for keeper in KEEPERS.into_iter().filter(|it| is_stock || *it != Keeper::Sdk) {
            subjects.push(Subject::start(testbed, keeper, is_stock).await?);
        }
        for (at, name) in ["Whole", "In 40 chunks"].into_iter().enumerate() {
            let tasks = Tasks { is_streamed: at == 1, per_second: rates[at], seconds };
            // The first tasks open connections to the databases, and prepare statements.
            medians(&subjects, 1, async |it| it.measure(Tasks { seconds: 1, ..tasks }).await)
                .await?;
            let [ours, agents, rate] =
                medians(&subjects, rounds, async |it| it.measure(tasks).await).await?;
            if is_stock {
                with_sdk[at] = agents[3] - agents[0];
            }
            for (column, store) in [(1, Store::Sqlite), (2, Store::Postgres)] {
                let (added, sdk) = (ours[column] - ours[0], with_sdk[at]);
                let agent = is_stock.then(|| format!("{:+.0}", agents[column] - agents[0]));
                println!(
                    "| {name} | {:.0} | {} | {added:.0} | {sdk:.0} | 1/{:.1} | {} |",
                    rate.iter().copied().fold(f64::MAX, f64::min),
                    store.name(),
                    sdk / added,
                    agent.unwrap_or_default(),
                );
            }
        }
        for subject in &subjects {
            subject.set.check_recorded().await?;
        }
    }
    Ok(())
}

impl Subject {
    async fn start(testbed: &Testbed, keeper: Keeper, is_stock: bool) -> Result<Self> {
        let agents_database =
            if keeper == Keeper::Sdk { Some(Postgres::start().await?) } else { None };
        let store = if let Keeper::Journal(store) = keeper { Some(store) } else { None };
        let (mut setup, mut stock_agent) = (Setup { store, ..Setup::default() }, None);
        if is_stock {
            let python = env::var_os("PYTHON").context("set PYTHON to a Python with a2a-sdk")?;
            let (mut agent, [port]) = (pinned(LOAD_CORE, python), free_ports()?);
            agent.args(["-c", include_str!("../stock_agent.py"), &port.to_string()]);
            agent.args(agents_database.iter().map(|it| &it.database));
            (setup.agent_port, stock_agent) = (Some(port), Some(Process::spawn(&mut agent)?));
            let listens = async || TcpStream::connect(("127.0.0.1", port)).await.is_ok();
            until("the stock agent listens", listens).await?;
        }
        let set = Replicas::start_with(testbed, ProxyKind::ThisBuild, (1, 0), setup).await?;
        Ok(Self { set, stock_agent, agents_database })
    }

    /// For each task the µs of our processes and of the agent's, and then the rate that was reached.
    async fn measure(&self, tasks: Tasks) -> Result<[f64; 3]> {
        let broker = &self.set.serving[0];
        let before = self.cpu_micros()?;
        let rate = tasks.send(broker).await?;
        let after = broker.read_when_recorded(|| self.cpu_micros()).await?;
        let [ours, agents] = [0, 1].map(|at| (after[at] - before[at]) / f64::from(tasks.count()));
        Ok([ours, agents, rate])
    }

    fn cpu_micros(&self) -> Result<[f64; 2]> {
        let Replicas { serving, daemon, journal, .. } = &self.set;
        let journal = journal.as_ref().map_or(Ok(0.0), |it| it.cpu_micros())?;
        let agents =
            self.stock_agent.iter().chain(self.agents_database.iter().map(|it| &it.process));
        Ok([
            serving[0].process.cpu_micros()? + daemon.cpu_micros()? + journal,
            agents.map(Process::tree_cpu_micros).sum::<Result<f64>>()?,
        ])
    }
}

impl Tasks {
    fn count(self) -> u32 {
        self.per_second * self.seconds
    }

    /// Begins them at even intervals, and returns how many really began in a second.
    async fn send(self, broker: &Proxy) -> Result<f64> {
        let (path, body, task_time) = match self.is_streamed {
            true => (CHUNKS_PATH, agent::jsonrpc_stream_request(), CHUNK_PERIOD * CHUNKS.into()),
            false => (LONG_TASK_PATH, agent::jsonrpc_request(), Duration::from_millis(25)),
        };
        let connections = (2.0 * task_time.as_secs_f64() * f64::from(self.per_second)) as u32 + 1;
        let (period, began) = (Duration::from_secs(1) / self.per_second, Instant::now());
        let on_connection = async |first: u32| {
            let (mut caller, mut last) = (callers::connect(broker, Protocol::Http1).await?, began);
            for number in (first..self.count()).step_by(connections as usize) {
                sleep_until(began + period * number).await;
                last = Instant::now();
                let reply = caller.post(path, body.clone()).await?.collect().await?.to_bytes();
                let reply = String::from_utf8_lossy(&reply);
                ensure!(reply.contains("TASK_STATE_COMPLETED"), "a task has failed: {reply}");
            }
            anyhow::Ok(last)
        };
        let last = try_join_all((0..connections).map(on_connection)).await?.into_iter().max();
        Ok(f64::from(self.count()) / (last.unwrap_or(began) - began + period).as_secs_f64())
    }
}
