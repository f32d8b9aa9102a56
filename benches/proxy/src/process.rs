//! A child process on one core, and what Linux says that it has used.

use std::{
    ffi::OsStr,
    fs,
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, ensure};

/// The proxy has this core to itself.
pub(crate) const PROXY_CORE: &str = "0";
/// The load and the agent share this one.
pub(crate) const LOAD_CORE: &str = "1";

/// A command that runs only on `core`.
pub(crate) fn pinned(core: &str, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("taskset");
    command.args(["-c", core]).arg(program).stdin(Stdio::null());
    command
}

/// Killed when dropped.
pub(crate) struct Process(Child);

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Result<Self> {
        Ok(Self(command.spawn().with_context(|| format!("cannot run {command:?}"))?))
    }

    /// Lets all its threads run on either core.
    pub(crate) fn allow_both_cores(&self) -> Result<()> {
        let (cores, id) = (format!("{LOAD_CORE},{PROXY_CORE}"), self.0.id().to_string());
        let moved = Command::new("taskset").args(["-apc", &cores, &id]).output()?;
        ensure!(moved.status.success(), "taskset: {}", String::from_utf8_lossy(&moved.stderr));
        Ok(())
    }

    /// Time on a CPU, over all its threads.
    pub(crate) fn cpu_micros(&self) -> Result<f64> {
        let mut nanos = 0.0;
        for thread in fs::read_dir(format!("/proc/{}/task", self.0.id()))? {
            let stat = fs::read_to_string(thread?.path().join("schedstat"))?;
            nanos += stat.split(' ').next().context("empty schedstat")?.parse::<f64>()?;
        }
        Ok(nanos / 1000.0)
    }

    pub(crate) fn rss_kib(&self) -> Result<f64> {
        self.status_kib("VmRSS:")
    }

    /// The proportional set size of this process and all below it, which counts shared pages once.
    pub(crate) fn tree_pss_kib(&self) -> Result<f64> {
        let (mut ids, mut kib) = (vec![self.0.id().to_string()], 0.0);
        while let Some(id) = ids.pop() {
            kib += field_kib(&format!("/proc/{id}/smaps_rollup"), "Pss:")?;
            let children = fs::read_to_string(format!("/proc/{id}/task/{id}/children"))?;
            ids.extend(children.split_whitespace().map(str::to_owned));
        }
        Ok(kib)
    }

    pub(crate) fn peak_rss_kib(&self) -> Result<f64> {
        self.status_kib("VmHWM:")
    }

    pub(crate) fn open_descriptors(&self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.0.id()))?.count())
    }

    fn status_kib(&self, field: &str) -> Result<f64> {
        field_kib(&format!("/proc/{}/status", self.0.id()), field)
    }
}

fn field_kib(file: &str, field: &str) -> Result<f64> {
    let text = fs::read_to_string(file)?;
    let value = text.lines().find_map(|line| line.strip_prefix(field));
    Ok(value.context("the process has ended")?.trim_end_matches("kB").trim().parse()?)
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
