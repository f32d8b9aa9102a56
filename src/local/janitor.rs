//! A small process that outlives the runner, to end its children and remove its directory.
//!
//! It acts when its standard input closes, so it works when the runner is killed too.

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

/// How the name of a runner's directory begins. No other is removed.
pub(super) const DIRECTORY_PREFIX: &str = "kynomesh-up-";

/// The runner's side.
pub(super) struct Janitor(RefCell<Child>);

impl Janitor {
    pub(super) fn start(kynomesh: &Path, directory: &Path) -> io::Result<Self> {
        let mut command = Command::new(kynomesh);
        command.arg("janitor").arg(directory).stdin(Stdio::piped()).stdout(Stdio::null());
        Ok(Self(command.process_group(0).spawn()?.into()))
    }

    /// Says that a process group has begun, or, said again, that it has ended.
    pub(super) fn note(&self, group: Pid) {
        if let Some(input) = &mut self.0.borrow_mut().stdin {
            let _ = input.write_all(format!("{}\n", group.as_raw_nonzero()).as_bytes());
        }
    }

    /// Has it clean up now, and waits for that.
    pub(super) fn dismiss(&self) {
        let _ = self.0.borrow_mut().wait();
    }
}

/// The janitor's side.
pub(crate) fn sweep(directory: &Path) -> io::Result<()> {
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
