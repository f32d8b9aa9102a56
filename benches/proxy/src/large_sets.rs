//! What the daemon, `status` and the dashboard's request cost as a set grows.
//!
//! A thousand brokers do not fit on one core. So this process makes their connections, and their
//! reports of a steady load.

use std::{
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use futures::stream;
use http::Request;
use kynomesh_proto::daemon::{
    Cohort, LoadReport, Loads, Results, Traffic, Work, daemon_client::DaemonClient, plan::Cap,
};
use kynomesh_trust::{self as trust, Identity};
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, interval, sleep},
};

use crate::{
    callers,
    process::{LOAD_CORE, PROXY_CORE, Process, pinned},
    proxy::{MAX_IN_FLIGHT, ProxyKind},
    rounds::medians,
    set_files::SetFiles,
    testbed::Testbed,
    wait::until,
};

/// Agents, and the replicas of each. Every second has ten times the brokers of the one before.
const SHAPES: [(usize, usize); 4] = [(10, 10), (100, 10), (1, 100), (1, 1000)];
const REPORT_PERIOD: Duration = Duration::from_secs(1);
/// After 15 seconds a new daemon takes its list of brokers for complete, and sends it to all.
const SETTLE_TIME: Duration = Duration::from_secs(18);
const MEASURED_PERIODS: u32 = 5;
const READS: u32 = 5;
const CALLS_A_SECOND: u64 = 4;

struct LargeSet {
    daemon: Process,
    files: SetFiles,
    brokers: JoinSet<Result<()>>,
    /// How many plans they have had.
    plans: Arc<AtomicUsize>,
}

pub(crate) async fn report(testbed: &Testbed, rounds: u8) -> Result<()> {
    for kind in testbed.brokers() {
        println!("\n{}: large sets, as the median of {rounds} interleaved rounds\n", kind.name());
        println!(
            "| Agents × replicas | The daemon's µs of CPU a second, for each broker \
             | Its MiB of RSS | `status`, ms | The dashboard's request, ms |\n{}|",
            "|---".repeat(5)
        );
        let measure = async |shape: &(usize, usize)| {
            let mut set = LargeSet::start(testbed, kind, *shape).await?;
            let micros = set.cpu_per_broker().await?;
            let [status, request] = set.read_times(testbed, kind).await?;
            Ok([micros, set.daemon.rss_kib()? / 1024.0, status, request])
        };
        let figures = medians(&SHAPES, rounds, measure).await?;
        for (at, (agents, replicas)) in SHAPES.iter().enumerate() {
            let row = figures.each_ref().map(|it| format!("{:.1}", it[at])).join(" | ");
            println!("| {agents} × {replicas} | {row} |");
        }
    }
    Ok(())
}

impl LargeSet {
    async fn start(
        testbed: &Testbed,
        kind: ProxyKind,
        (agents, replicas): (usize, usize),
    ) -> Result<Self> {
        let names: Vec<_> = (0..agents).map(|number| format!("a{number}")).collect();
        let spec = |name| {
            let (scale, limit) =
                (json!({"min": replicas, "max": replicas}), json!({"maxInFlight": MAX_IN_FLIGHT}));
            json!({"name": name, "container": {}, "replicas": replicas, "scale": scale, "rateLimit": limit})
        };
        let (mut files, specs) = (SetFiles::new(testbed)?, Vec::from_iter(names.iter().map(spec)));
        let daemon = files.start_daemon(testbed, (kind, PROXY_CORE), &specs, None)?;
        let mut this = Self { daemon, files, brokers: JoinSet::new(), plans: Arc::default() };
        until("the daemon answers", async || this.reporting().await.is_ok()).await?;
        let address = format!("127.0.0.1:{}", this.files.daemon_port);
        // They begin one after another, so that their reports do not all come at once.
        let mut turns = interval(3 * REPORT_PERIOD / (agents * replicas) as u32);
        for name in names {
            let identity = this.files.issue(&trust::broker_name(&name))?;
            for id in 1..=replicas as u64 {
                turns.tick().await;
                let (identity, address) = (identity.clone(), address.clone());
                let plans = this.plans.clone();
                this.brokers.spawn(act_as_broker(identity, address, (name.clone(), id), plans));
            }
        }
        let all_report = async || this.reporting().await.is_ok_and(|it| it == agents * replicas);
        until(&format!("{agents} × {replicas} brokers report"), all_report).await?;
        sleep(SETTLE_TIME).await;
        Ok(this)
    }

    async fn overview(&self) -> Result<String> {
        callers::get(self.files.daemon_port, Request::get("/api/v1/agentdeploys")).await
    }

    async fn reporting(&self) -> Result<usize> {
        let overview: Value = serde_json::from_str(&self.overview().await?)?;
        let agents = overview["agentdeploys"].as_array().into_iter().flatten();
        Ok(agents.filter_map(|it| it["reportingReplicas"].as_u64()).sum::<u64>() as usize)
    }

    async fn cpu_per_broker(&mut self) -> Result<f64> {
        let before = (self.daemon.cpu_micros()?, self.plans.load(Relaxed));
        sleep(REPORT_PERIOD * MEASURED_PERIODS).await;
        let (micros, plans) =
            (self.daemon.cpu_micros()? - before.0, self.plans.load(Relaxed) - before.1);
        if let Some(ended) = self.brokers.try_join_next() {
            ended??;
        }
        let reports = self.brokers.len() * MEASURED_PERIODS as usize;
        ensure!(plans * 10 >= reports * 9, "{reports} reports have had only {plans} plans");
        Ok(micros / reports as f64)
    }

    /// In milliseconds.
    async fn read_times(&self, testbed: &Testbed, kind: ProxyKind) -> Result<[f64; 2]> {
        let mut status = pinned(LOAD_CORE, testbed.binary(kind));
        status.args(["status", &format!("--daemon=127.0.0.1:{}", self.files.daemon_port)]);
        status.stdout(Stdio::null());
        let (mut status, mut times) = (tokio::process::Command::from(status), [Duration::ZERO; 2]);
        for _ in 0..READS {
            let began = Instant::now();
            ensure!(status.status().await?.success(), "`status` has failed");
            let between = Instant::now();
            self.overview().await?;
            times = [times[0] + (between - began), times[1] + between.elapsed()];
        }
        Ok(times.map(|it| (it / READS).as_secs_f64() * 1e3))
    }
}

/// Returns only with an error.
async fn act_as_broker(
    identity: Identity,
    daemon: String,
    (agent, id): (String, u64),
    plans: Arc<AtomicUsize>,
) -> Result<()> {
    // What its last plan has given it: its share of the cap, and the version of its list of siblings.
    let (given, has) = watch::channel((0, 0));
    let state = (interval(REPORT_PERIOD), 1, agent, has);
    let reports = stream::unfold(state, move |(mut ticks, number, agent, has)| async move {
        ticks.tick().await;
        let (held, roster_version) = *has.borrow();
        let report = LoadReport { held, roster_version, ..report_of(&agent, id, number) };
        Some((report, (ticks, number + 1, agent, has)))
    });
    let mut client = DaemonClient::new(identity.channel_to(&daemon, trust::DAEMON_NAME));
    let mut replies = client.report(reports).await?.into_inner();
    while let Some(plan) = replies.message().await? {
        let share = if let Some(Cap::Share(share)) = plan.cap { share } else { 0 };
        given.send_replace((share, plan.roster_version));
        plans.fetch_add(1, Relaxed);
    }
    bail!("the daemon has ended a stream of plans")
}

/// That of a replica whose calls each take a second.
fn report_of(agent: &str, id: u64, number: u64) -> LoadReport {
    let (calls, load) = (number * CALLS_A_SECOND, CALLS_A_SECOND as f64);
    let sum = calls as f64 * load;
    let cohort = Cohort {
        level: load as u32,
        calls,
        log_load: calls as f64 * load.ln(),
        ..Cohort::default()
    };
    let traffic = Traffic { inflight: CALLS_A_SECOND, requests: calls, stream_messages: 0 };
    let durations = [vec![0; 39], vec![calls]].concat();
    LoadReport {
        agent: agent.to_owned(),
        replica: format!("{agent}-{id}"),
        id,
        number,
        uptime_seconds: number as f64,
        ready: true,
        sibling_address: format!("10.0.{}.{}:8493", id / 256, id % 256),
        transports: [("jsonrpc".to_owned(), traffic)].into(),
        work: Some(Work {
            inflight: load as u32,
            call_seconds: calls as f64,
            cohorts: vec![cohort],
            begun: Some(Loads { calls, sum, sum_of_squares: sum * load }),
            ..Work::default()
        }),
        results: Some(Results {
            ended: calls,
            succeeded: calls,
            served: calls,
            durations,
            ..Results::default()
        }),
        ..LoadReport::default()
    }
}
