//! Counts a process's allocations and instructions, with valgrind's tool callgrind.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Result, ensure};

use crate::process::Process;

/// The functions through which mimalloc and the C library are asked for memory.
const ALLOCATORS: [&str; 6] =
    ["mi_malloc_aligned", "mi_zalloc_aligned", "mi_realloc_aligned", "malloc", "calloc", "realloc"];

/// The flags with which valgrind writes the counts of each process to one file in `directory`.
pub(crate) fn flags(directory: &Path) -> Vec<String> {
    let fixed = ["--quiet", "--tool=callgrind", "--combine-dumps=yes", "--compress-strings=no"];
    let file = format!("--callgrind-out-file={}/callgrind.%p", directory.display());
    fixed.map(str::to_owned).into_iter().chain([file]).collect()
}

/// The allocations and the instructions so far, of a process that runs under [`flags`].
pub(crate) fn totals(process: &Process, directory: &Path) -> Result<[f64; 2]> {
    let id = process.id();
    let dump = Command::new("vgdb")
        .args([&format!("--pid={id}"), "dump"])
        .stdin(Stdio::null())
        .output()?;
    ensure!(dump.status.success(), "vgdb: {}", String::from_utf8_lossy(&dump.stderr));

    let (mut allocations, mut instructions, mut callee) = (0.0, 0.0, "");
    let text = fs::read_to_string(directory.join(format!("callgrind.{id}")))?;
    for (key, value) in text.lines().filter_map(|line| line.split_once(['=', ':'])) {
        let first_number = || value.split_whitespace().next().unwrap_or_default().parse::<f64>();
        match key {
            "cfn" => callee = value,
            "calls" if ALLOCATORS.contains(&callee) => allocations += first_number()?,
            "totals" => instructions += first_number()?,
            _ => {}
        }
    }
    ensure!(allocations > 0.0, "no allocator was called; does the binary have its symbols?");
    Ok([allocations, instructions])
}
