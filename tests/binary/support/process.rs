//! A `kynomesh` process, which always ends with its test.

use std::{
    io::{BufRead, BufReader, Read, Write},
    process::{Child, Command, ExitStatus, Stdio},
    thread,
};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use serde_json::Value;
use tokio::sync::watch;

use super::*;

pub(crate) fn kynomesh(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kynomesh"));
    command.args(args).stdin(Stdio::null());
    command
}

/// Runs a command that has to fail with one line, and returns that line.
pub(crate) fn one_line_failure(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(matches!(output.status.code(), Some(1 | 2)), "{command:?}: {}: {said}", output.status);
    assert_eq!(said.lines().count(), 1, "{said}");
    said
}

/// The exit code, standard output and standard error.
pub(crate) fn output_of(args: &[&str], input: &str) -> (i32, String, String) {
    let mut command = kynomesh(args);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    (output.status.code().unwrap(), out, err)
}

/// The exit code, and the lines on standard error.
pub(crate) fn run(args: &[&str], input: &str) -> (i32, Vec<String>) {
    let (code, _, said) = output_of(args, input);
    (code, said.lines().map(str::to_owned).collect())
}

pub(crate) struct Process {
    child: Child,
    /// Standard output and standard error.
    lines: watch::Receiver<Vec<String>>,
}

impl Process {
    pub(crate) fn start(command: &mut Command) -> Self {
        command.env("KYNOMESH_LOG_FORMAT", "json").stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (all, lines) = watch::channel(Vec::new());
        let pipes: [Box<dyn Read + Send>; 2] =
            [Box::new(child.stdout.take().unwrap()), Box::new(child.stderr.take().unwrap())];
        for pipe in pipes {
            let all = all.clone();
            thread::spawn(move || {
                for line in BufReader::new(pipe).lines().map_while(Result::ok) {
                    println!("{line}");
                    all.send_modify(|all| all.push(line));
                }
            });
        }
        Self { child, lines }
    }

    /// The lines so far that hold `text`.
    pub(crate) fn lines_with(&self, text: &str) -> Vec<String> {
        self.lines.borrow().iter().filter(|line| line.contains(text)).cloned().collect()
    }

    /// Waits for the first line that holds `text`.
    pub(crate) async fn line_with(&self, text: &str) -> String {
        let mut lines = self.lines.clone();
        let found = lines.wait_for(|lines| lines.iter().any(|line| line.contains(text)));
        let has_come = soon(text, found).await.is_ok();
        assert!(has_come, "the process ended without saying {text:?}");
        self.lines_with(text).remove(0)
    }

    /// The same, for a log record.
    pub(crate) async fn logged(&self, text: &str) -> Value {
        serde_json::from_str(&self.line_with(text).await).unwrap()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        let pid = Pid::from_child(&self.child);
        kill_process(pid, signal).unwrap();
        // A process that is to freeze may still answer until each of its threads has had a core.
        if signal == Signal::STOP {
            waitpid(Some(pid), WaitOptions::UNTRACED).unwrap();
        }
    }

    pub(crate) fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub(crate) async fn exit(&mut self) -> ExitStatus {
        until("the process to exit", async || !self.is_running()).await;
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A sample agent on free ports, with the URLs of its HTTP and its gRPC.
pub(crate) async fn start_sample_agent(flags: &[&str]) -> (Process, [String; 2]) {
    let agent =
        Process::start(kynomesh(&["sample-agent", "--port=0", "--grpc-port=0"]).args(flags));
    let record = agent.logged("\"listening\"").await;
    (agent, ["http", "grpc"].map(|field| format!("http://{}", record[field].as_str().unwrap())))
}
