//! Measures the broker beside HAProxy and nginx, in one run. `docs/benchmarks.md` has the method.

mod callers;
mod cpu;
mod memory;
mod process;
mod proxy;
mod set;
mod upstream;
mod workers;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::proxy::Rig;

/// Measures the broker beside HAProxy and nginx.
#[derive(Parser)]
struct Args {
    /// The release build of kynomesh
    #[arg(long, default_value = "target/release/kynomesh")]
    broker: PathBuf,
    /// Rounds of each CPU measurement
    #[arg(long, default_value_t = 18, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// Run one part
    #[arg(long)]
    only: Option<Part>,
    /// Be the agent, on sockets in this directory
    #[arg(long, hide = true)]
    upstream: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Cpu,
    Set,
    Workers,
    Streams,
    Uploads,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    if let Some(directory) = args.upstream {
        return upstream::serve(&directory).await;
    }

    let rig = Rig::start(args.broker, maximum.unwrap_or(u64::MAX)).await?;
    let wants = |part| args.only.is_none_or(|only| only == part);
    if wants(Part::Cpu) {
        cpu::report(&rig, args.rounds).await?;
    }
    if wants(Part::Set) {
        set::report(&rig, args.rounds).await?;
    }
    if wants(Part::Workers) {
        workers::report(&rig, args.rounds).await?;
    }
    if wants(Part::Streams) {
        memory::report_streams(&rig).await?;
    }
    if wants(Part::Uploads) {
        memory::report_uploads(&rig).await?;
    }
    Ok(())
}
