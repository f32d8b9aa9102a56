//! A standard error that nobody reads stops nothing.

use std::{
    io::{BufRead, BufReader, PipeReader, Read, Write, pipe},
    process::{Child, Command},
    time::SystemTime,
};

use kynomesh_trust::{self as trust, Identity, LONG_LIFETIME, Purpose};
use rustix::{
    io::ioctl_fionbio,
    process::{Pid, Signal, kill_process},
};
use serde_json::json;
use tempfile::{NamedTempFile, TempDir};

use crate::support::*;

/// A process whose standard error is a pipe that is full from the start.
struct Unread {
    child: Child,
    pipe: PipeReader,
    _directory: TempDir,
}

impl Unread {
    fn start(mut command: Command) -> Self {
        let ((pipe, mut input), directory) = (pipe().unwrap(), TempDir::new().unwrap());
        ioctl_fionbio(&input, true).unwrap();
        while input.write(&[b'\n'; 4096]).is_ok() {}
        ioctl_fionbio(&input, false).unwrap();
        let child = command.env("TMPDIR", directory.path()).stderr(input).spawn().unwrap();
        Self { child, pipe, _directory: directory }
    }

    /// Stops it, and reads all that it has to say.
    fn stop_and_read(&mut self) -> String {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        let mut said = String::new();
        self.pipe.read_to_string(&mut said).unwrap();
        said
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

async fn until_served(url: &str) {
    let is_served =
        async || plain_client().get(url).send().await.is_ok_and(|it| it.status() == 200);
    until(url, is_served).await;
}

#[tokio::test]
async fn up_serves_while_its_agent_prints_and_says_how_many_lines_it_has_dropped() {
    let (file, port, daemon_port) = (NamedTempFile::new().unwrap(), free_port(), free_port());
    let binary = env!("CARGO_BIN_EXE_kynomesh");
    let script = format!("yes {} | head -n 6000; exec {binary} sample-agent", "x".repeat(1000));
    let mut agent = sample("a", &[], json!({"min": 0, "max": 1, "idleSeconds": 1}));
    agent["container"] = json!({"command": ["sh", "-c", script]});
    std::fs::write(&file, manifest(&[agent])).unwrap();
    let mut command = kynomesh(&["up", file.path().to_str().unwrap()]);
    command.args([format!("--port={port}"), format!("--daemon-port={daemon_port}")]);
    let mut up = Unread::start(command);
    let entry = format!("http://127.0.0.1:{port}");
    until_served(&format!("{entry}{CARD}")).await;
    let task = Replica::at(&entry).send(Binding::Rest, "hello", &Task::default(), true).await;
    assert_eq!(task.state, "COMPLETED");

    let said = up.stop_and_read();
    let counts =
        said.lines().filter_map(|it| it.split_once("in time lines=")?.1.parse::<usize>().ok());
    let (dropped, kept) = (counts.sum::<usize>(), said.matches("] xxx").count());
    assert!(dropped > 0 && dropped + kept >= 6000, "{dropped} were dropped, and {kept} kept");
}

#[tokio::test]
async fn a_broker_serves_with_its_access_log_unread_and_keeps_its_last_lines() {
    let (_agent, [agent, _]) = start_sample_agent(&[]).await;
    let [listen, admin] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
    let flags = ["--agent", &agent, "--listen", &listen, "--admin-listen", &admin];
    let mut command = kynomesh(&["broker", "--access-log"]);
    command.args(flags);
    let mut broker = Unread::start(command);
    for _ in 0..20 {
        until_served(&format!("http://{listen}{CARD}")).await;
    }
    let metrics = fetch(plain_client().get(format!("http://{admin}/metrics"))).await;
    assert_eq!(sum_of(metrics.text(), "broker_log_lines_dropped_total"), 0.0);
    let said = broker.stop_and_read();
    assert!(said.matches("status=200").count() == 20 && said.contains("drained"), "{said}");
}

#[tokio::test]
async fn the_daemon_the_journal_and_the_activator_serve_with_their_logs_unread() {
    let (directory, now) = (TempDir::new().unwrap(), SystemTime::now());
    let (path, authority) = (directory.path(), trust::new_authority(now).unwrap());
    let own =
        trust::issue(&authority, Purpose::Identity, &["a".into()], now, LONG_LIFETIME).unwrap();
    let identity = Identity::write(&path.join("identity"), &authority, &own).unwrap();
    std::fs::write(path.join("agents.json"), "[]").unwrap();
    let identity = format!("--identity-dir={}", identity.0.display());
    let [daemon, journal, activator] = [(); 3].map(|()| format!("127.0.0.1:{}", free_port()));
    let flags = ["--listen=127.0.0.1:0", "--agent-name=a", "--daemon", &daemon, &identity];
    let agent = json!({"flags": flags, "wakeSeconds": 1}).to_string();
    let store = ["--dir=store", "--key-file=key"];
    let commands = [
        (&daemon, vec!["daemon", "--set=s", "--run-dir=.", &identity, "--listen"]),
        (&journal, vec!["journal", "--set=s", store[0], store[1], &identity, "--listen"]),
        (&activator, vec!["activator", "--agent", &agent, "--admin-listen"]),
    ];
    let mut processes = commands.map(|(address, args)| {
        let mut command = kynomesh(&args);
        command.arg(address).current_dir(path);
        (address, Unread::start(command))
    });
    for (address, process) in processes.iter_mut().rev() {
        until_served(&format!("http://{address}/healthz")).await;
        assert!(process.stop_and_read().contains("listening"));
    }
}

#[test]
fn an_error_at_the_start_is_not_lost_behind_a_full_pipe() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let listen = format!("--listen={}", taken.local_addr().unwrap());
    let broker = Unread::start(kynomesh(&["broker", "--agent=unix:none", &listen]));
    let last = BufReader::new(&broker.pipe).lines().map(Result::unwrap).last().unwrap();
    assert!(last.starts_with("error: ") && last.contains("--listen"), "{last}");
}
