//! A set under `kynomesh up`, on free ports.

use std::{fs, path::Path, process::Command};

use futures::future::join_all;
use kynomesh_api::{Verdict, VerdictState};
use kynomesh_daemon::{AGENTS_PATH, Overview, Summary};
use kynomesh_trust::{CERT_FILE, KEY_FILE};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

pub(crate) struct Set {
    pub(crate) runner: Process,
    pub(crate) entry: String,
    pub(crate) daemon: String,
    /// Its `TMPDIR`.
    pub(crate) directory: TempDir,
}

/// A Supervisor set whose entry is the first of `agents`.
pub(crate) fn manifest(agents: &[Value]) -> String {
    let spec = json!({"pattern": "Supervisor", "entry": agents[0]["name"], "agents": agents});
    let version = "kynomesh.kyno.sh/v1alpha1";
    json!({"apiVersion": version, "kind": "AgentSet", "metadata": {"name": "s"}, "spec": spec})
        .to_string()
}

/// The set with these fields in its spec, and then the Secret "keys" with `keys`.
pub(crate) fn with_secret(agents: &[Value], spec: Value, keys: Value) -> String {
    let mut set: Value = serde_json::from_str(&manifest(agents)).unwrap();
    set["spec"].as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
    let secret = json!({"kind": "Secret", "metadata": {"name": "keys"}, "stringData": keys});
    format!("{set}\n---\n{secret}")
}

/// Its idle contexts keep no replica, so a test need not wait out their hold.
pub(crate) fn sample(name: &str, args: &[&str], scale: Value) -> Value {
    let container = json!({"command": ["kynomesh", "sample-agent"], "args": args});
    json!({"name": name, "container": container, "scale": scale, "conversations": {"holdIdle": "Never"}})
}

impl Set {
    pub(crate) async fn of(agents: &[Value]) -> Self {
        Self::of_manifest(&manifest(agents)).await
    }

    pub(crate) async fn of_manifest(text: &str) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        Self::start(&["up", file.path().to_str().unwrap()]).await
    }

    /// Returns when every agent is ready.
    pub(crate) async fn start(args: &[&str]) -> Self {
        let set = Self::launch(kynomesh(args)).await;
        set.runner.line_with("every agent is ready").await;
        set
    }

    /// Returns when the daemon listens, whether or not any agent gets ready.
    pub(crate) async fn launch(mut command: Command) -> Self {
        let directory = TempDir::new().unwrap();
        command.args(["--port=0", "--daemon-port=0", "--log-level=debug"]);
        command.env("TMPDIR", directory.path());
        let runner = Process::start(&mut command);
        let entry = runner.logged("\"entry\":true").await["url"].as_str().unwrap().to_owned();
        let find_listening = || {
            let lines = runner.lines_with("\"message\":\"listening\"");
            lines.into_iter().find(|line| line.starts_with("[daemon] "))
        };
        until("the daemon to listen", async || find_listening().is_some()).await;
        let listening = find_listening().unwrap();
        let listening: Value =
            serde_json::from_str(listening.trim_start_matches("[daemon] ")).unwrap();
        let daemon = format!("http://{}", listening["address"].as_str().unwrap());
        Self { runner, entry, daemon, directory }
    }

    pub(crate) async fn url_of(&self, agent: &str) -> String {
        let record = self.runner.logged(&format!(r#""agent":"{agent}","url""#)).await;
        record["url"].as_str().unwrap().to_owned()
    }

    /// Keeps `callers` calls in flight until `done` is, and gives each answer to `check`.
    pub(crate) async fn under_load<T>(
        &self,
        callers: usize,
        check: impl Fn(Answer),
        done: impl Future<Output = T>,
    ) -> T {
        let caller = async |_| loop {
            check(self.send("send").answer().await);
        };
        tokio::select! {
            result = done => result,
            _ = join_all((0..callers).map(caller)) => unreachable!(),
        }
    }

    /// Waits for a verdict whose cause holds `words`.
    pub(crate) async fn until_verdict(
        &self,
        agent: &str,
        state: VerdictState,
        words: &str,
    ) -> Summary {
        let is_it = |it: &Verdict| it.state == state && it.cause.contains(words);
        self.until(agent, &format!("{state:?}: {words}"), |it| {
            it.verdict.as_ref().is_some_and(is_it)
        })
        .await
    }

    /// `verb` is `send` or `stream`.
    pub(crate) fn send(&self, verb: &str) -> Pending {
        let message = json!({"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "hello"}]});
        let request = plain_client().post(format!("{}/a2a/rest/message:{verb}", self.entry));
        start(request.header("a2a-version", "1.0").json(&json!({"message": message})))
    }

    /// Makes a call, and returns the agents that it has passed.
    pub(crate) async fn call(&self) -> Vec<String> {
        passed(&self.send("send").answer().await)
    }

    pub(crate) async fn page(&self, path: &str) -> Answer {
        fetch(plain_client().get(format!("{}{path}", self.daemon))).await
    }

    /// Waits, through a restart of the daemon too, until its view of an agent passes `test`.
    pub(crate) async fn until(
        &self,
        agent: &str,
        what: &str,
        test: impl Fn(&Summary) -> bool,
    ) -> Summary {
        until_summary(&self.daemon, agent, what, test).await
    }

    /// Each process of this name that the runner has started, or with "" of any name.
    pub(crate) fn pids(&self, name: &str) -> Vec<Pid> {
        let records = self.runner.lines_with("\"message\":\"started\"");
        let records = records.iter().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let named = records.filter(|record| name.is_empty() || record["process"] == name);
        named.map(|record| Pid::from_raw(record["pid"].as_i64().unwrap() as i32).unwrap()).collect()
    }

    /// Lowers the first agent's count by one, once the daemon has fresh reports, and returns who went.
    pub(crate) async fn scale_down(&self, count: u32) -> String {
        let samples =
            async || sum_of(self.page("/metrics").await.text(), "autoscaler_samples_total");
        let enough = samples().await + f64::from(3 * (count + 1));
        until("new reports", async || samples().await >= enough).await;
        let gone = || self.runner.lines_with("has drained and gone");
        let before = gone().len();
        let has_gone = async || {
            self.edit(|agent| agent["scale"] = json!({"min": count, "max": count}));
            gone().len() > before
        };
        until("a replica to go", has_gone).await;
        // An edit may have overwritten the runner's news of that.
        self.edit_deploy(|deploy| deploy["status"]["readyReplicas"] = json!(count));
        serde_json::from_str::<Value>(&gone()[before]).unwrap()["replica"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// What the daemon has saved of the agent "a", or null.
    pub(crate) fn saved(&self) -> Value {
        let json = fs::read(self.run_directory().unwrap().join("autoscaler.json"));
        json.map_or(Value::Null, |it| {
            serde_json::from_slice::<Value>(&it).unwrap()["agents"]["a"].take()
        })
    }

    /// Kills the daemon. The next one finds that state with `change`.
    pub(crate) async fn restart_daemon_with(&self, change: impl FnOnce(&mut Value)) {
        until("the saved state", async || self.saved().is_object()).await;
        let daemons = self.pids("daemon");
        kill_process(daemons[daemons.len() - 1], Signal::STOP).unwrap();
        let mut state = json!({"version": 1, "agents": {"a": self.saved()}});
        change(&mut state["agents"]["a"]);
        let file = self.run_directory().unwrap().join("autoscaler.json");
        kynomesh_os::file::replace(&file, state.to_string().as_bytes()).unwrap();
        kill_process(daemons[daemons.len() - 1], Signal::KILL).unwrap();
        until("a new daemon", async || self.pids("daemon").len() > daemons.len()).await;
    }

    pub(crate) fn identity(&self, agent: &str) -> reqwest::Identity {
        identity_in(&self.run_directory().unwrap().join("identities").join(agent))
    }

    /// Changes the first agent's spec as the daemon sees it, until the runner next has news for it.
    pub(crate) fn edit(&self, change: impl Fn(&mut Value)) {
        self.edit_deploy(|deploy| change(&mut deploy["spec"]));
    }

    fn edit_deploy(&self, change: impl Fn(&mut Value)) {
        let file = self.run_directory().unwrap().join("agents.json");
        let mut agents: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        change(&mut agents[0]);
        kynomesh_os::file::replace(&file, agents.to_string().as_bytes()).unwrap();
    }

    /// The directory that the runner shares with its daemon, for as long as there is one.
    pub(crate) fn run_directory(&self) -> Option<Box<Path>> {
        Some(fs::read_dir(&self.directory).unwrap().next()?.unwrap().path().into())
    }
}

/// Waits until the view that the daemon at this URL has of an agent passes `test`.
pub(crate) async fn until_summary(
    daemon: &str,
    agent: &str,
    what: &str,
    test: impl Fn(&Summary) -> bool,
) -> Summary {
    let (client, mut found) = (plain_client(), None);
    let holds = async || {
        let Ok(answer) = client.get(format!("{daemon}{AGENTS_PATH}")).send().await else {
            return false;
        };
        let agents = answer.json().await.map_or(Vec::new(), |it: Overview| it.agentdeploys);
        found = agents.into_iter().find(|it| it.name == agent).filter(&test);
        found.is_some()
    };
    until(what, holds).await;
    found.unwrap()
}

pub(crate) fn identity_in(directory: &Path) -> reqwest::Identity {
    let pem = [CERT_FILE, KEY_FILE].map(|file| fs::read(directory.join(file)).unwrap());
    reqwest::Identity::from_pem(&pem.concat()).unwrap()
}

/// The agents that have answered a call which succeeded.
#[track_caller]
pub(crate) fn passed(answer: &Answer) -> Vec<String> {
    let task = answer.json()["task"].take();
    assert_eq!(task["status"]["state"], "TASK_STATE_COMPLETED", "{}", answer.text());
    let name = |artifact: &Value| artifact["name"].as_str().unwrap().to_owned();
    task["artifacts"].as_array().unwrap().iter().map(name).collect()
}
