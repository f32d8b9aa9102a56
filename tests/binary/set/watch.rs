//! `kynomesh up --watch`: edits, and the rollouts that they cause.

use std::{cell::Cell, fs};

use kynomesh_api::VerdictState::{Crashing, Failing, Healthy};
use kynomesh_daemon::Summary;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{
    caller::Answer,
    set::{Set, manifest, passed, sample},
    until,
};

struct Watched {
    set: Set,
    directory: TempDir,
}

impl Watched {
    /// It also watches the folder `code`, for the agent `a`.
    async fn of(agents: &[Value]) -> Self {
        let directory = TempDir::new().unwrap();
        let [file, code] =
            ["set.json", "code"].map(|name| directory.path().join(name).display().to_string());
        fs::create_dir_all(format!("{code}/__pycache__")).unwrap();
        fs::write(&file, manifest(agents)).unwrap();
        Self { set: Set::start(&["up", &file, &format!("--watch-path=a={code}")]).await, directory }
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.directory.path().join(name), text).unwrap();
    }

    /// Waits until the agent has only ready replicas of this version.
    async fn rolled_to(&self, agent: &str, version: &str) {
        let is_rolled = |it: &Summary| {
            it.replicas.len() == it.desired_replicas as usize
                && it.replicas.iter().all(|it| it.version == version && it.state == "ready")
        };
        self.set.until(agent, &format!("version {version} of {agent}"), is_rolled).await;
    }
}

fn must_succeed(answer: Answer) {
    passed(&answer);
}

fn agent(name: &str, args: &[&str]) -> Value {
    sample(name, &[&["--work-time=50ms"], args].concat(), json!({"max": 1}))
}

#[tokio::test]
async fn edits_roll_what_they_change_and_fail_no_call() {
    let watched = Watched::of(&[agent("a", &[]), agent("b", &[])]).await;
    let set = &watched.set;
    set.under_load(3, must_succeed, async {
        watched.write("code/agent.py", "");
        watched.rolled_to("a", "2").await;
        watched.write("code/__pycache__/agent.pyc", "");
        watched.write("code/agent.log", "");
        watched.write("set.json", &manifest(&[agent("a", &[]), agent("b", &["--name=new"])]));
        watched.rolled_to("b", "2").await;
        assert_eq!(set.call().await, ["a", "new"]);

        watched.write("set.json", &manifest(&[agent("a", &[]), agent("c", &[])]));
        watched.rolled_to("a", "3").await;
        until("b to go", async || set.runner.lines_with("has drained and gone").len() == 4).await;
        assert_eq!(set.call().await, ["a", "c"]);
    })
    .await;
}

#[tokio::test]
async fn a_bad_edit_is_reported_and_the_old_replicas_serve_on() {
    let watched = Watched::of(&[agent("a", &[])]).await;
    let set = &watched.set;
    set.under_load(2, must_succeed, async {
        watched.write("set.json", &manifest(&[agent("a", &[])]).replace("scale", "scael"));
        set.runner.line_with("did you mean scale?").await;
        watched.write("set.json", &manifest(&[agent("other", &[])]));
        set.runner.line_with("needs a new `up`").await;
        watched.write("set.json", &manifest(&[agent("a", &["--no-such-flag"])]));
        set.until_verdict("a", Crashing, "a-2 exited with code 2").await;
        assert_eq!(set.runner.lines_with("has drained and gone"), [""; 0]);

        watched.write("set.json", &manifest(&[agent("a", &["--name=mended"])]));
        watched.rolled_to("a", "3").await;
        set.until_verdict("a", Healthy, "").await;
    })
    .await;
}

#[tokio::test]
async fn a_failing_version_is_halted_until_the_old_spec_is_back() {
    let version = |args: &[&str], observe_seconds| {
        let mut agent = agent("a", args);
        agent["scale"] = json!({"min": 2, "max": 2});
        agent["updateStrategy"] =
            json!({"halt": {"minCalls": 20, "observeSeconds": observe_seconds}});
        manifest(&[agent])
    };
    let watched =
        Watched::of(&[sample("a", &["--work-time=50ms"], json!({"min": 2, "max": 2}))]).await;
    let (set, [good, bad]) = (&watched.set, [Cell::new(0), Cell::new(0)]);
    // A rollout removes at once an old replica that is not ready.
    for replica in ["a-1", "a-2"] {
        set.runner.line_with(&format!(r#""is ready","replica":"{replica}""#)).await;
    }
    let count = |answer: Answer| {
        let counter = if answer.text().contains("TASK_STATE_COMPLETED") { &good } else { &bad };
        counter.update(|count| count + 1);
    };
    set.under_load(6, count, async {
        watched.write("set.json", &version(&["--failure-percentage=100"], 3600));
        set.until_verdict("a", Failing, "halted, because version 2 failed").await;
        set.runner.line_with("is failing: the rollout is halted").await;
        // Only the halt keeps the rollout from going on now.
        watched.write("set.json", &version(&["--failure-percentage=100"], 0));
        until("the edit", async || set.runner.lines_with("the edit is applied").len() == 2).await;
        let more_calls = async || {
            let enough = good.get() + 300;
            until("more calls", async || good.get() > enough).await;
            bad.get()
        };
        assert_eq!(more_calls().await, more_calls().await);
        assert_eq!(
            (set.pids("a-4"), set.runner.lines_with("has drained and gone")),
            (vec![], vec![])
        );

        watched.write("set.json", &version(&[], 0));
        watched.rolled_to("a", "3").await;
        set.until_verdict("a", Healthy, "").await;
    })
    .await;
}
