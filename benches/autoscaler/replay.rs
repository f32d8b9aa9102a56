//! Plays one trace for real, under `kynomesh up` with the sample agent, and then in the simulator.
//! It fails unless the two agree. `make replay` runs it.

use std::{env, fs, path::Path, process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use kynomesh_autoscaler_bench::{
    scenarios::queueing,
    trace::{Call, synthetic},
};
use kynomesh_daemon::{AGENTS_PATH, Overview};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    task::JoinSet,
    time::{Instant, sleep_until},
};

const SECONDS: u32 = 420;
/// The sample agent's settings.
const WORK_SECONDS: f64 = 2.0;
const WORKERS: usize = 4;
const SAMPLES_A_SECOND: u32 = 10;
/// In seconds. The simulator moves in whole seconds and decides on fresh reports, while a daemon's
/// are up to a second old. So a simulated replica starts later by this much.
const MEAN_REPORT_AGE: f64 = 0.5;
const SEEDS: u64 = 10;
/// How far the real run may be from the mean of the simulated ones: in points, and as a share.
const MISSES_TOLERANCE: f64 = 2.0;
const COST_TOLERANCE: f64 = 0.15;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let binary = env::args().nth(1).context("give the path of kynomesh")?;
    let load = |time| if time % 140.0 > 100.0 { 24.0 } else { 6.0 };
    let arrivals = synthetic(SECONDS.into(), WORK_SECONDS, 1, load).into_iter();
    let trace: Vec<_> = arrivals.map(|call| Call { work: WORK_SECONDS, ..call }).collect();

    let directory = tempfile::tempdir()?;
    let (_runner, entry, daemon) = up(&binary, directory.path()).await?;
    let began = Instant::now();
    let (misses, (cost, startup)) =
        tokio::try_join!(misses(&trace, &entry, began), watch_replicas(&daemon, began))?;
    let delay = (startup + MEAN_REPORT_AGE).round();
    println!("A replica took {startup:.1} s to start. A simulated one takes {delay} s.\n");

    let runs: Vec<_> = (1..=SEEDS).map(|seed| queueing(&trace, WORKERS, delay, seed)).collect();
    let simulated_misses = runs.iter().map(|run| run.misses).sum::<f64>() / SEEDS as f64;
    let asked_for = runs.iter().flat_map(|run| &run.timeline).map(|it| f64::from(it.replicas));
    let simulated_cost = asked_for.sum::<f64>() / SEEDS as f64;
    println!("| {} calls | Misses | Replica-seconds asked for |\n|---|---|---|", trace.len());
    println!("| Under `up` | {misses:.1}% | {cost:.0} |");
    println!("| Simulated | {simulated_misses:.1}% | {simulated_cost:.0} |");
    ensure!((misses - simulated_misses).abs() <= MISSES_TOLERANCE, "the misses differ");
    ensure!((cost / simulated_cost - 1.0).abs() <= COST_TOLERANCE, "the costs differ");
    Ok(())
}

/// Returns the runner, which ends its set when it is dropped, and the URLs of the agent and the daemon.
async fn up(binary: &str, directory: &Path) -> Result<(Child, String, String)> {
    let args = [format!("--work-time={WORK_SECONDS}s"), format!("--capacity={WORKERS}")];
    let agent = json!({
        "name": "a",
        "container": {"command": ["kynomesh", "sample-agent"], "args": args},
        "conversations": {"holdSeconds": 0},
    });
    let set = json!({
        "apiVersion": "kynomesh.kyno.sh/v1alpha1",
        "kind": "AgentSet",
        "metadata": {"name": "replay"},
        "spec": {"pattern": "Supervisor", "entry": "a", "agents": [agent]},
    });
    fs::write(directory.join("set.json"), set.to_string())?;
    let mut command = Command::new(binary);
    command
        .args(["up", "--port=0", "--daemon-port=0", "--log-format=json"])
        .arg(directory.join("set.json"));
    let mut runner =
        command.stdout(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
    let mut lines = BufReader::new(runner.stderr.take().context("it has no log")?).lines();
    let mut entry = None;
    loop {
        let line = lines.next_line().await?.context("`up` has ended before its set was ready")?;
        let record: Value = serde_json::from_str(&line).unwrap_or_default();
        entry = entry.or(record["url"].as_str().map(str::to_owned));
        if let (Some(entry), Some(daemon)) = (&entry, record["daemon"].as_str()) {
            tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
            return Ok((runner, entry.clone(), daemon.to_owned()));
        }
    }
}

/// Sends each call at its time, on a new connection. Returns the percentage that took over twice
/// their work.
async fn misses(trace: &[Call], entry: &str, began: Instant) -> Result<f64> {
    let client = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).build()?;
    let mut calls = JoinSet::new();
    for (number, &Call { at, work }) in trace.iter().enumerate() {
        let due = began + Duration::from_secs_f64(at);
        sleep_until(due).await;
        let message = json!({"messageId": number.to_string(), "role": "ROLE_USER", "parts": [{"text": "hi"}]});
        let request =
            client.post(format!("{entry}/a2a/rest/message:send")).header("a2a-version", "1.0");
        calls.spawn(async move {
            request.json(&json!({"message": message})).send().await?.error_for_status()?;
            anyhow::Ok(u32::from(due.elapsed().as_secs_f64() > 2.0 * work))
        });
    }
    let misses = calls.join_all().await.into_iter().sum::<Result<u32>>()?;
    Ok(100.0 * f64::from(misses) / trace.len() as f64)
}

/// Returns the replica-seconds that the daemon asks for, and the mean seconds from its asking for a
/// replica until that one is ready.
async fn watch_replicas(daemon: &str, began: Instant) -> Result<(f64, f64)> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    let (mut asked_for, mut starting, mut added, mut last) = (0, 0, 0, 1);
    for sample in 1..=SECONDS * SAMPLES_A_SECOND {
        sleep_until(began + Duration::from_secs(sample.into()) / SAMPLES_A_SECOND).await;
        let overview: Overview =
            client.get(format!("{daemon}{AGENTS_PATH}")).send().await?.json().await?;
        let agent = overview.agentdeploys.first().context("the daemon has no agent")?;
        let ready = agent.replicas.iter().filter(|it| it.state == "ready").count() as u32;
        asked_for += agent.desired_replicas;
        starting += agent.desired_replicas.saturating_sub(ready);
        added += agent.desired_replicas.saturating_sub(last);
        last = agent.desired_replicas;
    }
    let seconds = |samples| f64::from(samples) / f64::from(SAMPLES_A_SECOND);
    Ok((seconds(asked_for), seconds(starting) / f64::from(added)))
}
