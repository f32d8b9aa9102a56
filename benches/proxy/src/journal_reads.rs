//! How reads of the journal, and its memory, grow with the number of tasks in it.

use std::{cell::Cell, ops::Range, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::Request;
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    agent::{self, CALL_PATH, FORGET_PATH},
    agent_tasks::{TASK_ID, id, number_in},
    callers::{self, Caller, Protocol},
    journal::Store,
    load::{Binding, CALLS, Load},
    proxy::ProxyKind,
    replicas::{Replicas, Setup},
    rounds::medians,
    set_files::OPERATOR_TOKEN,
    testbed::Testbed,
};

/// PostgreSQL is left out if it takes longer.
const FILL_TIME: Duration = Duration::from_secs(120);
/// Each of these is for one round.
const READS: u32 = 200;
const PAGES: u32 = 20;
const PAGE_SIZE: usize = 50;
/// A prime, so that reads are spread over all tasks.
const STRIDE: usize = 611_953;

struct Filled {
    set: Replicas,
    /// Those of its tasks.
    numbers: Range<usize>,
    reads: Cell<usize>,
    idle_mib: f64,
}

pub(crate) async fn report(testbed: &Testbed, rounds: u8, [few, many]: [usize; 2]) -> Result<()> {
    println!("\nTasks whose process has gone, as the median of {rounds} interleaved rounds\n");
    println!("| Store | Measure | Among {many} | Among {few} | Ratio |\n{}|", "|---".repeat(5));
    for store in [Store::Sqlite, Store::Postgres] {
        let name = store.name();
        let (Some(large), Some(small)) =
            (Filled::start(testbed, store, many).await?, Filled::start(testbed, store, few).await?)
        else {
            println!("| {name} | Not measured: the fill takes over {FILL_TIME:?} | | | |");
            continue;
        };
        let mut subjects = [large, small];
        let mut caller = callers::connect(&subjects[0].set.serving[0], Protocol::Http1).await?;
        caller.post(FORGET_PATH, Bytes::new()).await?.collect().await?;
        drop(caller);
        for subject in &mut subjects {
            subject.set.replace_broker(testbed).await?;
        }
        let [reads, pages] = medians(&subjects, rounds, Filled::measure).await?;
        let [command, page, by_state] =
            medians(&subjects, rounds, async |it| it.measure_operator(testbed).await).await?;
        for (call, micros) in [
            ("`GetTask`", reads),
            ("A page of `ListTasks`", pages),
            ("`kynomesh tasks list`", command),
            ("The dashboard's page of tasks", page),
            ("The same for a state that no task has", by_state),
        ] {
            let (large, small) = (micros[0], micros[1]);
            println!("| {name} | {call}, µs | {large:.0} | {small:.0} | {:.2} |", large / small);
        }
        let [large, small] = subjects.each_ref().map(|it| private_mib(&it.set));
        let (large, small, idle) = (large?, small?, subjects[0].idle_mib);
        println!(
            "| {name} | The journal's private MiB, {idle:.1} when idle | {large:.1} | {small:.1} | {:.2} |",
            large / small
        );
    }
    Ok(())
}

fn private_mib(set: &Replicas) -> Result<f64> {
    Ok(set.journal.as_ref().context("the set has no journal")?.process.private_kib()? / 1024.0)
}

impl Filled {
    /// Returns nothing if that takes too long.
    async fn start(testbed: &Testbed, store: Store, tasks: usize) -> Result<Option<Self>> {
        let setup = Setup { store: Some(store), ..Setup::default() };
        let set = Replicas::start_with(testbed, ProxyKind::ThisBuild, (1, 0), setup).await?;
        let (broker, idle_mib, began) = (&set.serving[0], private_mib(&set)?, Instant::now());
        let mut caller = callers::connect(broker, Protocol::Http1).await?;
        let sent = call(&mut caller, agent::jsonrpc_request()).await?;
        let first = sent["task"]["id"].as_str().and_then(number_in).context("no task's id")? + 1;
        for done in (0..tasks).step_by(CALLS) {
            if store == Store::Postgres && began.elapsed() > FILL_TIME {
                return Ok(None);
            }
            let load = Load { calls: CALLS.min(tasks - done), ..Load::on(Binding::JsonRpc) };
            load.send(testbed, broker).await?;
        }
        set.check_recorded().await?;
        Ok(Some(Self { set, numbers: first..first + tasks, reads: Cell::new(0), idle_mib }))
    }

    /// The µs that a caller waits for a task, and for a first page.
    async fn measure(&self) -> Result<[f64; 2]> {
        let mut caller = callers::connect(&self.set.serving[0], Protocol::Http1).await?;
        let request = |method: &str, params: Value| {
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
                .to_string()
                .into()
        };
        let began = Instant::now();
        for _ in 0..READS {
            let offset = self.reads.replace(self.reads.get() + 1) * STRIDE % self.numbers.len();
            let id = id(TASK_ID, self.numbers.start + offset);
            let task = call(&mut caller, request("GetTask", json!({"id": id}))).await?;
            ensure!(task["id"] == id, "asked for {id}, and got {task}");
        }
        let (read, began) = (began.elapsed() / READS, Instant::now());
        for _ in 0..PAGES {
            let page =
                call(&mut caller, request("ListTasks", json!({"pageSize": PAGE_SIZE}))).await?;
            let (length, total) = (page["tasks"].as_array().map(Vec::len), &page["totalSize"]);
            let has_all = total.as_u64() >= Some(self.numbers.len() as u64);
            ensure!(length == Some(PAGE_SIZE) && has_all, "a page has {length:?} of {total} tasks");
        }
        Ok([read, began.elapsed() / PAGES].map(|it| it.as_secs_f64() * 1e6))
    }

    /// The µs that the operator waits for the command, and for the list on the page.
    async fn measure_operator(&self, testbed: &Testbed) -> Result<[f64; 3]> {
        let mut command = Command::new(testbed.binary(ProxyKind::ThisBuild));
        command.args(["tasks", "list", "--json"]).env("TMPDIR", &self.set.files.home);
        let began = Instant::now();
        for _ in 0..PAGES {
            let output = command.output()?;
            let listed =
                serde_json::from_slice::<Vec<Value>>(&output.stdout).map_or(0, |it| it.len());
            ensure!(listed == PAGE_SIZE, "{}", String::from_utf8_lossy(&output.stderr));
        }
        let mut times = [began.elapsed(); 3];
        for (time, (query, expected)) in
            times[1..].iter_mut().zip([("", PAGE_SIZE), ("state=failed", 0)])
        {
            let began = Instant::now();
            for _ in 0..PAGES {
                let request = Request::get(format!("/api/v1/tasks?{query}"))
                    .header("authorization", format!("Bearer {OPERATOR_TOKEN}"));
                let page: Value = serde_json::from_str(
                    &callers::get(self.set.files.daemon_port, request).await?,
                )?;
                ensure!(
                    page["tasks"].as_array().map(Vec::len) == Some(expected),
                    "the page is {page}"
                );
            }
            *time = began.elapsed();
        }
        Ok(times.map(|it| (it / PAGES).as_secs_f64() * 1e6))
    }
}

/// Returns the reply's result.
async fn call(caller: &mut Caller, body: Bytes) -> Result<Value> {
    let reply = caller.post(CALL_PATH, body).await?.collect().await?.to_bytes();
    let mut reply: Value = serde_json::from_slice(&reply)?;
    ensure!(reply["error"].is_null(), "a call has failed: {reply}");
    Ok(reply["result"].take())
}
