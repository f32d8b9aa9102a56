//! A child that is started again when it ends, and whose lines are printed under its name.

use std::{
    io::{self, BufRead, BufReader, PipeReader, Read, Write},
    process::{ExitStatus, Stdio},
    rc::Rc,
    thread,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::{
    process::{Child, Command},
    sync::oneshot,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use super::janitor::Janitor;

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// A process that has run for this long starts from the first again.
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
const GROUP_PERIOD: Duration = Duration::from_millis(20);
/// Longer lines are printed in pieces.
const LINE_BYTES: u64 = 64 << 10;
/// How long a process's last lines are waited for.
const LAST_LINES_TIME: Duration = Duration::from_secs(1);

pub(super) struct Process {
    name: String,
    command: Command,
    janitor: Rc<Janitor>,
}

/// A child and all that it has started. Dropping it kills them.
struct Group {
    leader: Child,
    id: Pid,
    janitor: Rc<Janitor>,
}

impl Process {
    pub(super) fn new(name: String, command: std::process::Command, janitor: &Rc<Janitor>) -> Self {
        Self { name, command: command.into(), janitor: janitor.clone() }
    }

    /// Returns once `stop` has come and the process has ended, which it has `grace` to do.
    pub(super) async fn keep_running(
        mut self,
        stop: CancellationToken,
        grace: Duration,
        on_exit: impl Fn(),
    ) {
        let mut backoff = FIRST_BACKOFF;
        while !stop.is_cancelled() {
            let began = Instant::now();
            let ended = self.run(&stop, grace).await;
            on_exit();
            if stop.is_cancelled() {
                return;
            }
            if began.elapsed() > LONGEST_BACKOFF {
                backoff = FIRST_BACKOFF;
            }
            let cause = ended.map_or_else(|error| error.to_string(), |status| status.to_string());
            warn!(process = self.name, cause, "it has stopped, and starts again in {backoff:?}");
            stop.run_until_cancelled(sleep(backoff)).await;
            backoff = LONGEST_BACKOFF.min(backoff * 2);
        }
    }

    async fn run(&mut self, stop: &CancellationToken, grace: Duration) -> io::Result<ExitStatus> {
        let (output, input) = io::pipe()?;
        let (done, printed) = oneshot::channel::<()>();
        let prefix = format!("[{}] ", self.name);
        thread::Builder::new().spawn(move || (print(output, &prefix), done))?;
        // In a group of its own, it does not get the terminal's Ctrl-C before its drain.
        self.command.process_group(0).stdin(Stdio::null()).stdout(input.try_clone()?).stderr(input);
        let leader = self.command.spawn();
        self.command.stdout(Stdio::null()).stderr(Stdio::null());
        let mut group = Group::new(leader?, &self.janitor)?;
        debug!(process = self.name, pid = group.leader.id(), "started");

        let status = match stop.run_until_cancelled(group.leader.wait()).await {
            Some(status) => status,
            None => group.terminate(grace).await,
        };
        drop(group);
        let _ = timeout(LAST_LINES_TIME, printed).await;
        status
    }
}

impl Group {
    fn new(leader: Child, janitor: &Rc<Janitor>) -> io::Result<Self> {
        let id = leader.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let id = id.ok_or(io::ErrorKind::NotFound)?;
        janitor.note(id);
        Ok(Self { leader, id, janitor: janitor.clone() })
    }

    async fn terminate(&mut self, grace: Duration) -> io::Result<ExitStatus> {
        kill_process_group(self.id, Signal::TERM)?;
        let ending = async {
            let status = self.leader.wait().await;
            // A shell that wraps the agent ends before it.
            while test_kill_process_group(self.id).is_ok() {
                sleep(GROUP_PERIOD).await;
            }
            status
        };
        timeout(grace, ending).await?
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = kill_process_group(self.id, Signal::KILL);
        self.janitor.note(self.id);
    }
}

/// Goes on reading when nothing can be printed, or the child would block.
fn print(output: PipeReader, prefix: &str) {
    let mut output = BufReader::new(output);
    let mut line = prefix.as_bytes().to_vec();
    while let Ok(1..) = output.by_ref().take(LINE_BYTES).read_until(b'\n', &mut line) {
        if !line.ends_with(b"\n") {
            line.push(b'\n');
        }
        let _ = io::stderr().write_all(&line);
        line.truncate(prefix.len());
    }
}
