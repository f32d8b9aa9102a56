//! A child process that is restarted when it exits, and whose output is printed under its name.

use std::{
    io,
    os::unix::process::ExitStatusExt,
    process::{ExitStatus, Stdio},
    rc::Rc,
    thread,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};
use tokio::{
    process::{Child, Command},
    sync::oneshot,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use crate::{
    cleanup::Cleanup,
    output::{self, LastLines},
};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// The backoff is reset after a process has run for this long.
const MAX_BACKOFF: Duration = Duration::from_secs(30);
const EXIT_POLL_PERIOD: Duration = Duration::from_millis(20);
/// How long to wait for a process's remaining output after it exits.
const OUTPUT_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Process {
    name: String,
    command: Command,
    retire: CancellationToken,
    resume_flag: Option<&'static str>,
    on_crash: Box<dyn Fn(i32, Vec<String>)>,
    cleanup: Rc<Cleanup>,
}

/// A child and every process that it has started. Dropping it kills them all.
struct ProcessGroup {
    leader: Child,
    id: Pid,
    cleanup: Rc<Cleanup>,
}

impl Process {
    pub(crate) fn new(name: String, command: std::process::Command, cleanup: &Rc<Cleanup>) -> Self {
        Self {
            name,
            command: command.into(),
            retire: CancellationToken::new(),
            resume_flag: None,
            on_crash: Box::new(|_, _| ()),
            cleanup: cleanup.clone(),
        }
    }

    /// For a broker or the activator: once `retire` is cancelled, it gets SIGUSR1 and is left to exit by itself.
    pub(crate) fn retiring_on(self, retire: CancellationToken) -> Self {
        Self { retire, ..self }
    }

    /// If it fails once it is to retire, it is restarted with `flag`, which takes the signal's place.
    /// A signal would kill a process that has only just started.
    pub(crate) fn resuming_with(self, flag: &'static str) -> Self {
        Self { resume_flag: Some(flag), ..self }
    }

    /// `on_crash` gets the exit code and the last lines, whenever it exits without being asked to.
    pub(crate) fn reporting_crashes(self, on_crash: impl Fn(i32, Vec<String>) + 'static) -> Self {
        Self { on_crash: Box::new(on_crash), ..self }
    }

    /// Restarts the process until `stop` is cancelled. Then sends it SIGTERM, and returns when it
    /// has exited or, after `grace`, been killed. `on_exit` gets the exit code, as a shell gives it.
    pub(crate) async fn supervise(
        mut self,
        stop: CancellationToken,
        grace: Duration,
        on_exit: impl Fn(i32),
    ) {
        let mut backoff = FIRST_BACKOFF;
        let (retire, resumes) = (self.retire.clone(), self.resume_flag.is_some());
        while !stop.is_cancelled() && (resumes || !retire.is_cancelled()) {
            if let Some(flag) = self.resume_flag.take_if(|_| retire.is_cancelled()) {
                self.command.arg(flag);
                self.retire = CancellationToken::new();
            }
            let (began, last_lines) = (Instant::now(), LastLines::default());
            let ended = self.run(&stop, grace, last_lines.clone()).await;
            let code = exit_code(&ended);
            on_exit(code);
            if stop.is_cancelled() || retire.is_cancelled() && (code == 0 || !resumes) {
                return;
            }
            if let Err(error) = &ended {
                last_lines.push(format!("kynomesh cannot run it: {error}").as_bytes());
            }
            (self.on_crash)(code, last_lines.as_text());
            if began.elapsed() > MAX_BACKOFF {
                backoff = FIRST_BACKOFF;
            }
            let cause = ended.map_or_else(|error| error.to_string(), |status| status.to_string());
            warn!(process = self.name, cause, "it has stopped, and starts again in {backoff:?}");
            stop.run_until_cancelled(sleep(backoff)).await;
            backoff = MAX_BACKOFF.min(backoff * 2);
        }
    }

    async fn run(
        &mut self,
        stop: &CancellationToken,
        grace: Duration,
        last_lines: LastLines,
    ) -> io::Result<ExitStatus> {
        let (output, input) = io::pipe()?;
        let (done, printed) = oneshot::channel::<()>();
        let prefix = format!("[{}] ", self.name);
        thread::Builder::new()
            .spawn(move || (output::print(output, &prefix, &last_lines), done))?;
        // Its own process group keeps the terminal's Ctrl-C from reaching it before its drain.
        self.command.process_group(0).stdin(Stdio::null()).stdout(input.try_clone()?).stderr(input);
        let leader = self.command.spawn();
        self.command.stdout(Stdio::null()).stderr(Stdio::null());
        let mut group = ProcessGroup::new(leader?, &self.cleanup)?;
        debug!(process = self.name, pid = group.leader.id(), "started");

        let status = match stop.run_until_cancelled(group.wait(&self.retire)).await {
            Some(status) => status,
            None => group.terminate(grace).await,
        };
        drop(group);
        let _ = timeout(OUTPUT_TIMEOUT, printed).await;
        status
    }
}

impl ProcessGroup {
    fn new(leader: Child, cleanup: &Rc<Cleanup>) -> io::Result<Self> {
        let id = leader.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let id = id.ok_or(io::ErrorKind::NotFound)?;
        cleanup.toggle_group(id);
        Ok(Self { leader, id, cleanup: cleanup.clone() })
    }

    async fn wait(&mut self, retire: &CancellationToken) -> io::Result<ExitStatus> {
        if retire.run_until_cancelled(self.leader.wait()).await.is_none() {
            kill_process(self.id, Signal::USR1)?;
        }
        self.leader.wait().await
    }

    async fn terminate(&mut self, grace: Duration) -> io::Result<ExitStatus> {
        kill_process_group(self.id, Signal::TERM)?;
        let ending = async {
            let status = self.leader.wait().await;
            // Wait for the whole group, since a shell that wraps the agent exits before the agent.
            while test_kill_process_group(self.id).is_ok() {
                sleep(EXIT_POLL_PERIOD).await;
            }
            status
        };
        timeout(grace, ending).await?
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        let _ = kill_process_group(self.id, Signal::KILL);
        self.cleanup.toggle_group(self.id);
    }
}

fn exit_code(ended: &io::Result<ExitStatus>) -> i32 {
    const NOT_STARTED: i32 = 127;
    let code = |status: &ExitStatus| status.code().or(status.signal().map(|signal| 128 + signal));
    ended.as_ref().ok().and_then(code).unwrap_or(NOT_STARTED)
}
