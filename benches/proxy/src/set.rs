//! What it costs to be one of several replicas: tracking, forwarding, and finding an owner.

use std::{fs, path::PathBuf, time::SystemTime};

use anyhow::Result;
use bytes::Bytes;
use http_body_util::BodyExt;
use kynomesh_proto::trust::{self, Identity, LONG_LIFE, Purpose};
use serde_json::{Value, json};
use tokio::time::{Duration, sleep};

use crate::{
    callers::{self, Wire},
    cpu::{self, Load, median},
    process::{LOAD_CORE, PROXY_CORE, Process, pinned},
    proxy::{Kind, Proxy, Rig, free_ports},
    upstream::{self, CALL_PATH},
};

/// For brokers to hear of each other and get their shares.
const JOIN_TIME: Duration = Duration::from_secs(6);

/// The brokers of one agent, with their daemon. Only the first `serving` have the agent, so the
/// others take no work, and only answer questions.
struct Set {
    brokers: Vec<Proxy>,
    others: Vec<Process>,
    _daemon: Process,
}

pub(crate) async fn report(rig: &Rig, rounds: u8) -> Result<()> {
    println!("\nIn a set: microseconds of CPU for each JSON-RPC call, over all brokers\n");
    println!("| Call | Kynomesh | HAProxy | To HAProxy |\n|---|---|---|---|");
    let haproxy = rig.proxy(Kind::HAProxy).await?;
    let row = |name: &str, set: &Set, body: Bytes, calls| -> Result<()> {
        let all: Vec<_> = set.brokers.iter().map(|it| &it.process).chain(&set.others).collect();
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..rounds {
            ours.push(cpu::each(rig, &set.brokers[0], &all, Load::JsonRpc, &body, calls)?);
            theirs.push(cpu::each(
                rig,
                &haproxy,
                &[&haproxy.process],
                Load::JsonRpc,
                &body,
                cpu::CALLS,
            )?);
        }
        let (ours, theirs) = (median(ours), median(theirs));
        println!("| {name} | {ours:.1} | {theirs:.1} | {:.2} |", ours / theirs);
        Ok(())
    };
    row(
        "Served where it arrives",
        &Set::start(rig, 1, 1).await?,
        upstream::jsonrpc_request(),
        cpu::CALLS,
    )?;

    let pair = Set::start(rig, 2, 0).await?;
    let mut caller = callers::connect(&pair.brokers[1], Wire::Plain).await?;
    let reply = caller.post(CALL_PATH, upstream::jsonrpc_request()).await?.collect().await?;
    let reply: Value = serde_json::from_slice(&reply.to_bytes())?;
    let context = reply["result"]["task"]["contextId"].as_str().unwrap_or_default();
    row("Forwarded to a known owner", &pair, upstream::in_context(context), cpu::CALLS)?;
    drop(pair);

    for replicas in [5, 50] {
        let (name, set) = (
            format!("After a search among {replicas} replicas"),
            Set::start(rig, 1, replicas - 1).await?,
        );
        row(&name, &set, upstream::in_context("nobody's"), cpu::CALLS / replicas)?;
    }

    println!("\n| Tasks seen, each in a new context | The broker's MiB |\n|---|---|");
    let (set, mut seen) = (Set::start(rig, 1, 1).await?, 0);
    for tasks in [100_000, 1_000_000] {
        cpu::each(
            rig,
            &set.brokers[0],
            &[],
            Load::JsonRpc,
            &upstream::jsonrpc_request(),
            tasks - seen,
        )?;
        println!("| {tasks} | {:.0} |", set.brokers[0].process.rss_kib()? / 1024.0);
        seen = tasks;
    }
    Ok(())
}

impl Set {
    async fn start(rig: &Rig, serving: usize, others: usize) -> Result<Self> {
        let [port, ..] = free_ports()?;
        let (directory, now) = (rig.directory.path().join(port.to_string()), SystemTime::now());
        let authority = trust::new_authority(now)?;
        let identity = |name: String| -> Result<PathBuf> {
            let own = trust::issue(
                &authority,
                Purpose::Identity,
                std::slice::from_ref(&name),
                now,
                LONG_LIFE,
            )?;
            Ok(Identity::write(&directory.join(name), &authority, &own)?.0)
        };
        let (for_daemon, for_brokers) =
            (identity(trust::DAEMON_NAME.to_owned())?, identity(trust::broker_name("a"))?);
        let spec = json!({"name": "a", "container": {}, "scale": {"disabled": true}, "rateLimit": {"maxInFlight": 20_000}});
        fs::write(
            directory.join("agents.json"),
            json!([{"metadata": {}, "spec": spec}]).to_string(),
        )?;
        let mut daemon = pinned(LOAD_CORE, &rig.broker);
        daemon.args([
            "daemon",
            "--set=s",
            "--log-level=warn",
            &format!("--listen=127.0.0.1:{port}"),
        ]);
        let daemon = Process::spawn(
            daemon.arg("--run-dir").arg(&directory).arg("--identity-dir").arg(for_daemon),
        )?;

        let flags = |number: usize| {
            [
                format!("--daemon=127.0.0.1:{port}"),
                format!("--replica-name={number}"),
                format!("--identity-dir={}", for_brokers.display()),
                "--agent-name=a".to_owned(),
                "--sibling-listen=127.0.0.1:0".to_owned(),
            ]
        };
        let mut set = Self { brokers: Vec::new(), others: Vec::new(), _daemon: daemon };
        for number in 0..serving {
            set.brokers.push(rig.proxy_with(Kind::Kynomesh, &flags(number)).await?);
        }
        for number in serving..serving + others {
            let mut broker = pinned(PROXY_CORE, &rig.broker);
            broker.args([
                "broker",
                "--log-level=error",
                "--listen=127.0.0.1:0",
                "--admin-listen=127.0.0.1:0",
            ]);
            broker
                .arg(format!("--agent=unix:{}/absent", directory.display()))
                .env("TMPDIR", &directory);
            set.others.push(Process::spawn(broker.args(flags(number)))?);
        }
        sleep(JOIN_TIME).await;
        Ok(set)
    }
}
