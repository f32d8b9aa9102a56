//! Measures the broker beside another build of it, HAProxy and nginx, in one run.
//! `docs/benchmarks.md` has the method.

mod agent;
mod agent_streams;
mod agent_tasks;
mod bare_hyper;
mod callers;
mod callgrind;
mod cpu;
mod journal;
mod journal_broker;
mod journal_keeping;
mod journal_keys;
mod journal_reads;
mod large_sets;
mod lists;
mod load;
mod mcp;
mod memory;
mod new_contexts;
mod paths;
mod postgres;
mod process;
mod proxy;
mod queue;
mod real_load;
mod replicas;
mod rounds;
mod security;
mod set;
mod set_files;
mod sleep;
mod subject;
mod table;
mod testbed;
mod translation;
mod wait;
mod workers;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{real_load::Pace, testbed::Testbed};

/// Measures the broker beside another build of it, HAProxy and nginx.
#[derive(Parser)]
struct Args {
    /// The release build of kynomesh
    #[arg(long, value_name = "PATH", default_value = "target/production/kynomesh")]
    broker: PathBuf,
    /// Another kynomesh binary to compare it with
    #[arg(long, value_name = "PATH")]
    baseline: Option<PathBuf>,
    /// Leave out HAProxy and nginx
    #[arg(long)]
    no_peers: bool,
    /// Rounds of each measurement of CPU, and of idle memory
    #[arg(long, default_value_t = 18, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// Rounds of each measurement of memory under load and of a large set, which take longer
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..))]
    memory_rounds: u8,
    /// Rounds of each measurement of the journal. What keeping a task adds has half as many
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u8).range(1..))]
    journal_rounds: u8,
    /// Calls at full speed in each of those rounds
    #[arg(long, default_value_t = load::CALLS_IN_A_BURST)]
    journal_calls: usize,
    /// Tasks a second at the stock agent, whole and streamed, and then the same at a high rate
    #[arg(long, num_args = 4, default_values_t = [40, 5, 2000, 100], value_parser = clap::value_parser!(u32).range(1..))]
    task_rates: Vec<u32>,
    /// For how long tasks begin at such a rate in each round
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    task_seconds: u32,
    /// Tasks in the smaller journal that is read, and in the larger
    #[arg(long, num_args = 2, default_values_t = [10_000, 1_000_000])]
    stored_tasks: Vec<usize>,
    /// Run only these parts
    #[arg(long, value_delimiter = ',')]
    only: Vec<Part>,
    /// Run as the agent, on sockets in this directory
    #[arg(long, hide = true)]
    agent: Option<PathBuf>,
    /// With that, run as a proxy to the agent, on this port
    #[arg(long, hide = true)]
    bare_hyper: Option<u16>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Cpu,
    FullSpeed,
    Set,
    Paths,
    Lists,
    Mcp,
    LargeSets,
    NewContexts,
    SetMemory,
    Calls,
    Events,
    Rest,
    Counts,
    Callers,
    Queue,
    Sleep,
    Translation,
    Workers,
    Idle,
    Streams,
    Uploads,
    /// The next four
    Journal,
    JournalBroker,
    JournalKeeping,
    JournalKeys,
    JournalReads,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    if let Some(directory) = args.agent {
        return match args.bare_hyper {
            Some(port) => bare_hyper::serve(port, &directory).await,
            None => agent::serve(&directory).await,
        };
    }

    // This process makes calls too. On the proxy's core it would interrupt the proxy at each reply.
    process::set_cores(std::process::id(), process::LOAD_CORE)?;
    let descriptors = maximum.unwrap_or(u64::MAX);
    let new_testbed =
        || Testbed::start(args.broker.clone(), args.baseline.clone(), !args.no_peers, descriptors);
    let testbed = new_testbed().await?;
    let wants = |part| args.only.is_empty() || args.only.contains(&part);
    if wants(Part::Cpu) {
        cpu::report_alone(&testbed, args.rounds).await?;
    }
    if wants(Part::FullSpeed) {
        cpu::report_in_a_set(&testbed, args.rounds).await?;
    }
    if wants(Part::Set) {
        set::report_cpu(&testbed, args.rounds).await?;
    }
    if wants(Part::Paths) {
        paths::report(&testbed, args.rounds).await?;
    }
    if wants(Part::Lists) {
        lists::report(&testbed, args.rounds).await?;
    }
    if wants(Part::Mcp) {
        mcp::report(&testbed, args.rounds).await?;
    }
    if wants(Part::LargeSets) {
        large_sets::report(&testbed, args.memory_rounds).await?;
    }
    if wants(Part::NewContexts) {
        new_contexts::report(&testbed, args.rounds).await?;
    }
    if wants(Part::SetMemory) {
        set::report_memory(&testbed, args.memory_rounds).await?;
    }
    for (part, pace) in
        [(Part::Calls, Pace::Calls), (Part::Events, Pace::Events), (Part::Rest, Pace::Rest)]
    {
        if wants(part) {
            real_load::report_cpu(&testbed, pace, args.rounds).await?;
        }
    }
    if wants(Part::Counts) {
        real_load::report_counts(&testbed, &new_testbed().await?.under_callgrind()).await?;
    }
    if wants(Part::Callers) {
        security::report(&testbed, args.rounds).await?;
    }
    if wants(Part::Queue) {
        queue::report_cpu(&testbed, args.rounds).await?;
        queue::report_memory(&testbed, args.memory_rounds).await?;
    }
    if wants(Part::Sleep) {
        sleep::report(&testbed).await?;
    }
    if wants(Part::Translation) {
        translation::report_cpu(&testbed, args.rounds).await?;
        translation::report_memory(&testbed, args.memory_rounds).await?;
    }
    if wants(Part::Workers) {
        workers::report(&testbed, args.rounds).await?;
    }
    if wants(Part::Idle) {
        memory::report_idle(&testbed, args.rounds).await?;
    }
    if wants(Part::Streams) {
        memory::report_streams(&testbed, args.memory_rounds).await?;
    }
    if wants(Part::Uploads) {
        memory::report_uploads(&testbed, args.memory_rounds).await?;
    }
    if wants(Part::Journal) || wants(Part::JournalBroker) {
        journal_broker::report(&testbed, args.journal_rounds, args.journal_calls).await?;
    }
    if wants(Part::Journal) || wants(Part::JournalKeeping) {
        let rates = [0, 2].map(|at| [args.task_rates[at], args.task_rates[at + 1]]);
        let rounds = args.journal_rounds.div_ceil(2);
        journal_keeping::report(&testbed, rounds, rates, args.task_seconds).await?;
    }
    if wants(Part::Journal) || wants(Part::JournalKeys) {
        journal_keys::report(&testbed, args.journal_rounds).await?;
    }
    if wants(Part::Journal) || wants(Part::JournalReads) {
        let tasks = [args.stored_tasks[0], args.stored_tasks[1]];
        journal_reads::report(&testbed, args.journal_rounds, tasks).await?;
    }
    Ok(())
}
