//! A child process on one core, and what Linux says that it has used.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread::sleep,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::Instant;

use crate::wait::until;

/// The proxy has this core to itself.
pub(crate) const PROXY_CORE: &str = "0";
/// The load and the agent share this one.
pub(crate) const LOAD_CORE: &str = "1";
const EXIT_TIME: Duration = Duration::from_secs(2);
const INTERRUPT_PERIOD: Duration = Duration::from_millis(10);

/// A command that runs only on `core`.
pub(crate) fn pinned(core: &str, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("taskset");
    command.args(["-c", core]).arg(program).stdin(Stdio::null());
    command
}

/// Confines all threads of a running process to these cores.
pub(crate) fn set_cores(id: u32, cores: &str) -> Result<()> {
    let moved = Command::new("taskset").args(["-apc", cores, &id.to_string()]).output()?;
    ensure!(moved.status.success(), "taskset: {}", String::from_utf8_lossy(&moved.stderr));
    Ok(())
}

pub(crate) fn total_cpu_micros(processes: &[&Process]) -> Result<f64> {
    processes.iter().map(|process| process.cpu_micros()).sum()
}

/// Ended when dropped.
pub(crate) struct Process(Child);

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Result<Self> {
        Ok(Self(command.spawn().with_context(|| format!("cannot run {command:?}"))?))
    }

    pub(crate) fn id(&self) -> u32 {
        self.0.id()
    }

    /// Lets all its threads run on either core.
    pub(crate) fn allow_both_cores(&self) -> Result<()> {
        set_cores(self.id(), &format!("{LOAD_CORE},{PROXY_CORE}"))
    }

    /// Time on a CPU, over all its threads.
    pub(crate) fn cpu_micros(&self) -> Result<f64> {
        Ok(schedstat(&self.id().to_string(), 0)? / 1000.0)
    }

    /// How often one of its threads has been given a CPU.
    pub(crate) fn wake_ups(&self) -> Result<f64> {
        schedstat(&self.id().to_string(), 2)
    }

    /// Has strace write down its system calls, in `directory`.
    pub(crate) async fn trace(&self, directory: &Path) -> Result<Trace> {
        let (id, file) = (self.id().to_string(), directory.join("strace.txt"));
        let strace =
            Self::spawn(pinned(LOAD_CORE, "strace").args(["-qqf", "-p", &id, "-o"]).arg(&file))?;
        let is_traced = async || self.status_field("TracerPid:").is_ok_and(|tracer| tracer > 0.0);
        until("strace has attached", is_traced).await?;
        Ok(Trace { _strace: strace, file })
    }

    pub(crate) fn rss_kib(&self) -> Result<f64> {
        self.status_field("VmRSS:")
    }

    /// The proportional set size of this process and all below it, which counts shared pages once.
    pub(crate) fn tree_pss_kib(&self) -> Result<f64> {
        let pss = |id: &String| number_in(&format!("/proc/{id}/smaps_rollup"), "Pss:");
        self.tree().iter().map(pss).sum()
    }

    /// The time on a CPU of this process and all below it, with children that have ended.
    pub(crate) fn tree_cpu_micros(&self) -> Result<f64> {
        let living: f64 = self.tree().iter().filter_map(|id| schedstat(id, 0).ok()).sum();
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.id()))?;
        // `cutime` and `cstime`, which are in hundredths of a second.
        let ended = stat.rsplit(')').take(1).flat_map(str::split_whitespace).skip(13).take(2);
        Ok(living / 1000.0 + ended.map(str::parse::<f64>).sum::<Result<f64, _>>()? * 10_000.0)
    }

    fn tree(&self) -> Vec<String> {
        let (mut unread, mut all) = (vec![self.id().to_string()], Vec::new());
        while let Some(id) = unread.pop() {
            // It may have just ended.
            let children = fs::read_to_string(format!("/proc/{id}/task/{id}/children"));
            unread.extend(children.unwrap_or_default().split_whitespace().map(str::to_owned));
            all.push(id);
        }
        all
    }

    /// The part of that which no other process can share.
    pub(crate) fn private_kib(&self) -> Result<f64> {
        self.status_field("RssAnon:")
    }

    pub(crate) fn peak_rss_kib(&self) -> Result<f64> {
        self.status_field("VmHWM:")
    }

    pub(crate) fn open_descriptors(&self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.id()))?.count())
    }

    fn status_field(&self, field: &str) -> Result<f64> {
        number_in(&format!("/proc/{}/status", self.id()), field)
    }
}

pub(crate) struct Trace {
    _strace: Process,
    file: PathBuf,
}

impl Trace {
    /// So far. A call that another thread's interrupts has two lines.
    pub(crate) fn system_calls(&self) -> Result<f64> {
        Ok(fs::read_to_string(&self.file)?.lines().filter(|it| !it.contains(" resumed>")).count()
            as f64)
    }
}

/// The sum over a process's threads.
fn schedstat(id: &str, column: usize) -> Result<f64> {
    let mut sum = 0.0;
    for thread in fs::read_dir(format!("/proc/{id}/task"))? {
        let stat = fs::read_to_string(thread?.path().join("schedstat"))?;
        sum += stat.split_whitespace().nth(column).context("short schedstat")?.parse::<f64>()?;
    }
    Ok(sum)
}

fn number_in(file: &str, field: &str) -> Result<f64> {
    let text = fs::read_to_string(file)?;
    let value = text.lines().find_map(|line| line.strip_prefix(field));
    Ok(value.context("the process has ended")?.trim_end_matches("kB").trim().parse()?)
}

impl Drop for Process {
    /// Lets it exit by itself if it will, since only then does an instrumented binary write its
    /// profile. A broker skips its drain at the second interrupt.
    fn drop(&mut self) {
        let deadline = Instant::now() + EXIT_TIME;
        while Instant::now() < deadline && self.0.try_wait().is_ok_and(|exit| exit.is_none()) {
            let _ = kill_process(Pid::from_child(&self.0), Signal::INT);
            sleep(INTERRUPT_PERIOD);
        }
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
