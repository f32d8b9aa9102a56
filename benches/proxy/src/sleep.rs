//! The memory of a set under `kynomesh up`, with its agents awake and asleep.

use std::{fs, process::Command};

use anyhow::Result;
use serde_json::json;

use crate::{
    callers::metrics_page,
    process::Process,
    proxy::{ProxyKind, free_ports},
    testbed::Testbed,
    wait::until,
};

const AGENTS: usize = 30;
/// Long enough for all of them to have started before the first sleeps.
const IDLE_SECONDS: u32 = 20;

pub(crate) async fn report(testbed: &Testbed) -> Result<()> {
    let agent = |number| {
        let container = json!({"command": ["kynomesh", "sample-agent"]});
        json!({"name": format!("a{number}"), "container": container, "conversations": {"holdIdle": "Never"}, "scale": {"min": 0, "idleSeconds": IDLE_SECONDS}})
    };
    let spec = json!({"pattern": "Supervisor", "entry": "a0", "agents": Vec::from_iter((0..AGENTS).map(agent))});
    let set = json!({"apiVersion": "kynomesh.kyno.sh/v1alpha1", "kind": "AgentSet", "metadata": {"name": "s"}, "spec": spec});
    let (file, [daemon]) = (testbed.directory.path().join("set.json"), free_ports()?);
    fs::write(&file, set.to_string())?;
    let mut up = Command::new(testbed.binary(ProxyKind::ThisBuild));
    up.arg("up").arg(file).args([
        "--log-level=error",
        "--port=0",
        &format!("--daemon-port={daemon}"),
    ]);
    let runner = Process::spawn(&mut up)?;

    println!("\nA set of {AGENTS} sample agents: the PSS of all its processes\n");
    println!("| State | MiB |\n|---|---|");
    for (state, brokers) in [("Awake", 1), ("Asleep", 0)] {
        let is_in_state = |line: &&str| {
            line.starts_with("daemon_pods_observed") && line.ends_with(&format!(" {brokers}"))
        };
        let are_all = async || {
            metrics_page(daemon)
                .await
                .is_ok_and(|it| it.lines().filter(is_in_state).count() == AGENTS)
        };
        until(&format!("all are {state}"), are_all).await?;
        println!("| {state} | {:.1} |", runner.tree_pss_kib()? / 1024.0);
    }
    Ok(())
}
