//! `kynomesh up --watch`: edits, and the rollouts that they cause.

use std::{fs, process::Command, time::Duration};

use kynomesh_api::VerdictState::{Crashing, Healthy};
use kynomesh_daemon::Summary;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::timeout;

use crate::support::*;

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

    /// The agent `a` with these API keys. A write past a size limit fails, and kills nothing.
    async fn with_keys(keys: Value) -> Self {
        let directory = TempDir::new().unwrap();
        fs::write(directory.path().join("set.json"), with_keys(&[agent("a", &[])], keys)).unwrap();
        let mut command = Command::new("sh");
        command
            .args(["-c", r#"trap "" XFSZ; echo "runner=$$"; exec "$0" up --watch set.json "$@""#]);
        command.arg(env!("CARGO_BIN_EXE_kynomesh")).current_dir(&directory);
        let set = Set::launch(command).await;
        set.runner.line_with("every agent is ready").await;
        Self { set, directory }
    }

    /// As on a full disk, the runner can then write no file past this size.
    async fn limit_files(&self, bytes: Option<u64>) {
        let pid = self.set.runner.line_with("runner=").await["runner=".len()..].parse().unwrap();
        let limit = Rlimit { current: bytes, ..getrlimit(Resource::Fsize) };
        prlimit(Pid::from_raw(pid), Resource::Fsize, limit).unwrap();
    }

    async fn accepts(&self, key: &str) -> bool {
        let tasks = plain_client().get(format!("{}/a2a/rest/tasks", self.set.entry));
        let answer = tasks.header("a2a-version", "1.0").bearer_auth(key).send().await;
        answer.unwrap().status().is_success()
    }

    async fn refuses_in_time(&self, key: &str) {
        let refusal = until("a refusal", async || !self.accepts(key).await);
        assert!(timeout(Duration::from_secs(10), refusal).await.is_ok(), "{key} still works");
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

/// A set, and then the Secret with its API keys.
fn with_keys(agents: &[Value], keys: Value) -> String {
    let callers = json!({"apiKeys": {"secretName": "keys"}});
    with_secret(agents, json!({"security": {"callers": callers}}), keys)
}

fn must_succeed(answer: Answer) {
    passed(&answer);
}

/// Its trials are short.
fn agent(name: &str, args: &[&str]) -> Value {
    let mut agent = sample(name, &[&["--work-time=50ms"], args].concat(), json!({"max": 1}));
    agent["updateStrategy"] = json!({"halt": {"observeSeconds": 0}});
    agent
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
async fn keys_are_revoked_while_writes_fail_and_the_rest_of_the_edit_follows_later() {
    let watched = Watched::with_keys(json!({"al": "a1\na2", "bo": "b1", "cy": "c1"})).await;
    let agents = [agent("a", &[]), agent("b", &[])];
    let long = "new".repeat(20);
    watched.limit_files(Some(16)).await;
    watched
        .write("set.json", &with_keys(&agents, json!({"al": format!("a2\n{long}"), "cy": "c1"})));
    watched.refuses_in_time("a1").await;
    watched.refuses_in_time("b1").await;
    assert!(watched.accepts("a2").await && watched.accepts("c1").await);

    watched.limit_files(Some(0)).await;
    watched.write("set.json", &with_keys(&agents, json!({"al": "a2", "cy": "c2"})));
    watched.refuses_in_time("c1").await;

    watched.limit_files(None).await;
    watched.rolled_to("b", "1").await;
    until("the new key", async || watched.accepts("c2").await).await;
    assert!(!watched.accepts(&long).await);
}

#[tokio::test]
async fn no_fault_elsewhere_in_an_edit_holds_up_a_revocation() {
    let faults = [
        ("scale", "scael"),
        (r#""name":"s""#, r#""name":"renamed""#),
        (r#""spec":{"#, r#""spec":{{"#),
        (r#""stringData":{"#, r#""stringData":{"bad":1,"#),
        (r#""stringData":{"#, r#""stringData":{{"#),
    ];
    let keys = ["k-0", "k-1", "k-2", "k-3", "k-4", "k-5"];
    let watched = Watched::with_keys(json!({"al": keys.join("\n")})).await;
    for (at, (good, bad)) in faults.into_iter().enumerate() {
        let left = json!({"al": keys[at + 1..].join("\n")});
        watched.write("set.json", &with_keys(&[agent("a", &[])], left).replace(good, bad));
        watched.refuses_in_time(keys[at]).await;
        assert!(watched.accepts(keys[at + 1]).await, "{bad} has revoked too much");
    }
    // The Secret has gone, and the last key with it.
    watched.write("set.json", "");
    watched.refuses_in_time("k-5").await;
}

#[tokio::test]
async fn an_edit_is_applied_once_the_program_that_it_needs_is_there() {
    let watched = Watched::of(&[agent("a", &[])]).await;
    let (mut edited, program) = (agent("a", &[]), watched.directory.path().join("later"));
    edited["container"]["command"][0] = json!(program);
    watched.write("set.json", &manifest(&[edited]));
    watched.set.runner.line_with("there is no program").await;
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_kynomesh"), program).unwrap();
    watched.rolled_to("a", "2").await;
}
