//! The cleanup process. It outlives the runner, kills the runner's children, and removes the run
//! directory.
//!
//! It acts when its standard input closes, so it works even if the runner is killed.

use std::{
    cell::RefCell,
    collections::HashSet,
    fs,
    io::{self, Write},
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process_group};

/// The prefix of a run directory's name. The cleanup process refuses to remove any other directory.
pub(crate) const DIRECTORY_PREFIX: &str = "kynomesh-up-";

/// The runner's handle to the cleanup process.
pub(crate) struct Cleanup(RefCell<Child>);

impl Cleanup {
    pub(crate) fn start(kynomesh: &Path, directory: &Path) -> io::Result<Self> {
        let mut command = Command::new(kynomesh);
        command.arg("cleanup").arg(directory).stdin(Stdio::piped()).stdout(Stdio::null());
        Ok(Self(command.process_group(0).spawn()?.into()))
    }

    /// Registers a process group to be killed. A second call for the same group unregisters it.
    pub(crate) fn toggle_group(&self, group: Pid) {
        if let Some(input) = &mut self.0.borrow_mut().stdin {
            let _ = input.write_all(format!("{}\n", group.as_raw_nonzero()).as_bytes());
        }
    }

    /// Closes the cleanup process's input, which starts the cleanup, and waits for it to exit.
    pub(crate) fn finish(&self) {
        let _ = self.0.borrow_mut().wait();
    }
}

/// The cleanup process itself, which the hidden `cleanup` command runs.
pub fn run(directory: &Path) -> io::Result<()> {
    let mut groups = HashSet::new();
    for line in io::stdin().lines() {
        let group: i32 = line?.parse().map_err(io::Error::other)?;
        if !groups.remove(&group) {
            groups.insert(group);
        }
    }
    for group in groups.into_iter().filter(|group| *group > 1).filter_map(Pid::from_raw) {
        let _ = kill_process_group(group, Signal::KILL);
    }
    let name = directory.file_name().unwrap_or_default().to_string_lossy();
    match name.starts_with(DIRECTORY_PREFIX) {
        true => fs::remove_dir_all(directory),
        false => Err(io::Error::other("that is no directory of `kynomesh up`")),
    }
}
