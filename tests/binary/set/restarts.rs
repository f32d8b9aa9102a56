//! A broker that is killed and restarts, in front of an agent that lives on.

use rustix::process::{Signal, kill_process};
use serde_json::json;
use tempfile::TempDir;

use crate::support::*;

/// Returns when the first replica's new broker has found its agent.
async fn restart_first_broker(set: &Set) {
    let readies = || {
        let lines = set.runner.lines_with("[a-1 broker]");
        lines.iter().filter(|it| it.contains("the agent is ready")).count()
    };
    let before = readies();
    kill_process(set.pids("a-1 broker")[0], Signal::KILL).unwrap();
    until("a new broker", async || readies() > before).await;
}

async fn until_siblings(replica: &Replica) {
    until("its sibling", async || replica.metric("broker_ready_siblings").await >= 1.0).await;
}

#[tokio::test]
async fn it_finds_its_agents_conversations_again_and_each_task_is_listed_once() {
    let set = Set::of(&[sample("a", &["--name=$(PORT)"], json!({"min": 2, "max": 2}))]).await;
    let (all, nothing) = (set.replicas("a", 2).await, Task::default());
    let done = all[0].send(Binding::Rest, "hello", &nothing, true).await;
    let asked = all[0].send(Binding::Rest, "ask", &nothing, true).await;
    let other = all[1].send(Binding::Rest, "hello", &nothing, true).await;
    restart_first_broker(&set).await;
    until_siblings(&all[0]).await;

    for replica in &all {
        let expected = [&other, &asked, &done].map(|task| task.id.clone());
        assert_eq!(replica.list(Binding::Rest, 9, "").await.0, expected);
    }
    assert_eq!(all[0].list(Binding::Rest, 1, "").await.2, 3);
    let context = Task { context: done.context, ..nothing };
    assert_eq!(all[1].send(Binding::Rest, "next", &context, true).await.by, done.by);
    assert_eq!(all[1].send(Binding::Grpc, "answer", &asked, true).await.by, done.by);
}

#[tokio::test]
async fn with_no_daemon_it_has_the_cap_that_it_had() {
    let mut agent = sample("a", &[], json!({}));
    agent["rateLimit"] = json!({"maxInFlight": 100, "scope": "Replica"});
    let set = Set::of(&[agent]).await;
    let replica = &set.replicas("a", 1).await[0];
    until("the cap", async || replica.metric("broker_max_inflight_requests").await == 100.0).await;
    kill_process(set.pids("daemon")[0], Signal::STOP).unwrap();
    restart_first_broker(&set).await;
    assert_eq!(replica.metric("broker_max_inflight_requests").await, 100.0);
}

/// A sample agent, whose brokers are started by hand as the siblings of a group.
struct Supervised {
    group: Group,
    flags: [String; 2],
    _agent: Process,
    _directory: TempDir,
}

impl Supervised {
    async fn new() -> Self {
        let (group, directory) = (Group::of(1).await, TempDir::new().unwrap());
        let (agent, [http, _]) = start_sample_agent(&[]).await;
        let control = format!("--control-socket={}/broker.sock", directory.path().display());
        let flags = [control, format!("--agent={http}")];
        Self { group, flags, _agent: agent, _directory: directory }
    }

    async fn start_broker(&self, extra: &[&str]) -> Broker {
        let own = ["--replica-name=own", "--hold-seconds=900", "--sibling-listen=127.0.0.1:0"];
        let shared = self.flags.iter().chain(&self.group.membership).map(String::as_str);
        let flags: Vec<_> = shared.chain(own).chain(extra.iter().copied()).collect();
        let broker = Broker::start(&flags).await;
        until("its sibling", async || broker.metric("broker_ready_siblings").await == 1.0).await;
        broker
    }
}

async fn kill(mut broker: Broker) {
    broker.process.signal(Signal::KILL);
    broker.process.exit().await;
}

#[tokio::test]
async fn one_that_was_retiring_goes_on_with_that_and_the_one_after_it_serves() {
    let (replica, nothing) = (Supervised::new().await, Task::default());
    let send = async |broker: &Broker, text, ids| {
        let url = format!("http://{}", broker.address);
        Replica::at(&url).send(Binding::Rest, text, ids, true).await
    };
    let first = replica.start_broker(&[]).await;
    until("it to be ready", async || first.probe("/readyz").await == 200).await;
    let asked = send(&first, "ask", &nothing).await;
    let _drain = Process::start(&mut kynomesh(&["drain", &replica.flags[0]]));
    first.process.line_with("\"retiring\"").await;
    kill(first).await;

    let mut second = replica.start_broker(&[]).await;
    second.process.line_with("found the agent's tasks again").await;
    assert_eq!(second.probe("/readyz").await, 503);
    assert_eq!(send(&second, "answer", &asked).await.state, "COMPLETED");
    assert!(second.process.exit().await.success());

    let third = replica.start_broker(&[]).await;
    until("it to be ready", async || third.probe("/readyz").await == 200).await;
}

#[tokio::test]
async fn one_that_had_got_sigterm_is_followed_by_one_that_serves() {
    let replica = Supervised::new().await;
    let first = replica.start_broker(&["--propagation-seconds=100"]).await;
    first.process.signal(Signal::USR1);
    first.process.line_with("\"retiring\"").await;
    first.process.signal(Signal::TERM);
    first.process.line_with("\"draining\"").await;
    kill(first).await;
    let second = replica.start_broker(&[]).await;
    until("it to be ready", async || second.probe("/readyz").await == 200).await;
}
