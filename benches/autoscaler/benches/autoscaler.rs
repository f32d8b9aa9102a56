//! `cargo bench --bench autoscaler -- TRACE.csv`

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::{Parser, value_parser};
use kynomesh_autoscaler_bench::{
    Environment, Knative, Outcome, Paced, Policy, Production, chart,
    families::FAMILIES,
    scenarios, simulate,
    team::TEAMS,
    trace::{self, Call},
};
use kynomesh_daemon::KneeBasis;

/// Replays traces through the autoscaler and its baselines.
#[derive(Parser)]
struct Args {
    /// CSV files with the columns TIMESTAMP and GeneratedTokens [default: synthetic traces]
    traces: Vec<PathBuf>,
    /// The true knees to try
    #[arg(long, value_delimiter = ',', default_value = "4,16,64", value_parser = value_parser!(u16).range(1..))]
    knee: Vec<u16>,
    /// How many times each call of a file arrives
    #[arg(long, value_delimiter = ',', default_value = "1,4", value_parser = value_parser!(u8).range(1..))]
    repeat: Vec<u8>,
    /// The seconds until a new replica serves
    #[arg(long, default_value_t = 15)]
    startup: u16,
    /// Each figure is the mean over this many seeds
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u8).range(1..))]
    seeds: u8,
    /// Play only the start of each trace, in which the knee is still being learned
    #[arg(long, default_value_t = u16::MAX, hide_default_value = true, value_parser = value_parser!(u16).range(1..))]
    minutes: u16,
    /// Play chains and fan-outs of agents under bursts, and not one agent
    #[arg(long, conflicts_with = "traces")]
    teams: bool,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

impl Args {
    fn start_of(&self, mut trace: Vec<Call>) -> Vec<Call> {
        trace.retain(|call| call.at < 60.0 * f64::from(self.minutes));
        trace
    }
}

fn main() -> Result<()> {
    let args = Args::parse();
    if args.teams {
        print_teams(&args);
        return Ok(());
    }
    // Cargo runs a benchmark in its package's directory.
    let here = PathBuf::from(env::var_os("PWD").unwrap_or_default());
    let mut files = Vec::new();
    for path in &args.traces {
        let calls = trace::read(&here.join(path)).with_context(|| path.display().to_string())?;
        files.push((path.file_stem().unwrap_or_default().display().to_string(), calls));
    }
    let charts = Path::new(env!("CARGO_TARGET_TMPDIR")).join("autoscaler");
    fs::create_dir_all(&charts)?;

    println!("Misses, and thousands of replica-seconds. Charts are in {}.\n", charts.display());
    println!(
        "| Trace | K | Knative | Paced, knee 20 | Paced, told K | Knative, told K | kynomesh \
         | More misses (worst seed) | Cost ratio (worst seed) | Knee at the end |\n{}|",
        "|---".repeat(10)
    );
    let mut rows = Vec::new();
    for knee in args.knee.iter().copied().map(f64::from) {
        for ((name, calls), &times) in
            files.iter().flat_map(|it| args.repeat.iter().map(move |x| (it, x)))
        {
            let trace = |seed| trace::repeated(calls, times.into(), seed);
            rows.push(row(&format!("{name} x{times}"), knee, trace, &args, &charts)?);
        }
        for (name, shape) in trace::SHAPES.iter().filter(|_| files.is_empty()) {
            let trace = |seed| trace::synthetic(3600.0, 6.0, seed, |time| 8.0 * knee * shape(time));
            rows.push(row(name, knee, trace, &args, &charts)?);
        }
        for family in FAMILIES.iter().filter(|_| files.is_empty()) {
            let name =
                format!("{}{}", family.name, if family.is_held_out { " (held out)" } else { "" });
            rows.push(row(&name, knee, |seed| family.trace(seed), &args, &charts)?);
        }
    }
    let [misses, cost] = [0, 1].map(|at| Stats::of(rows.iter().map(|row| row[at])).mean);
    println!(
        "\nOver all {} rows: {misses:+.2} points of misses, at {cost:.2} times the cost.",
        rows.len()
    );
    if files.is_empty() && args.minutes >= 60 {
        print_scenarios(&args);
    }
    Ok(())
}

/// Prints it, and returns how many more misses there are than the baseline's, and the ratio of costs.
fn row(
    name: &str,
    knee: f64,
    trace: impl Fn(u64) -> Vec<Call>,
    args: &Args,
    charts: &Path,
) -> Result<[f64; 2]> {
    let run = |seed| {
        let policies: [&mut dyn Policy; 5] = [
            &mut Knative::new(70.0),
            &mut Paced::new(0.8 * 20.0),
            &mut Paced::new(0.8 * knee),
            &mut Knative::new(0.8 * knee),
            &mut Production::default(),
        ];
        let environment =
            Environment { knee: &|_| knee, slowness: &|_| 1.0, startup: args.startup.into(), seed };
        let trace = args.start_of(trace(seed));
        policies.map(|policy| simulate(&trace, &environment, policy))
    };
    let runs: Vec<[Outcome; 5]> = (1..=args.seeds.into()).map(run).collect();
    let values = |of: &dyn Fn(&[Outcome; 5]) -> f64| Stats::of(runs.iter().map(of));

    print!("| {name} | {knee} ");
    for at in 0..5 {
        let (misses, cost) = (values(&|run| run[at].misses), values(&|run| run[at].cost));
        print!("| {:.1}%, {:.0} ", misses.mean, cost.mean / 1000.0);
    }
    let misses = values(&|[.., told, ours]| ours.misses - told.misses);
    let cost = values(&|[.., told, ours]| ours.cost / told.cost);
    let knees: Vec<_> = runs.iter().filter_map(|[.., ours]| ours.timeline.last()?.knee).collect();
    let learned = Stats::of(knees.iter().map(|knee| knee.calls));
    let assumed =
        if knees.iter().all(|knee| knee.basis == KneeBasis::Learned) { "" } else { ", assumed" };
    println!(
        "| {:+.1} ({:+.1}) | {:.2} ({:.2}) | {:.1} to {:.1}{assumed} |",
        misses.mean, misses.max, cost.mean, cost.max, learned.min, learned.max
    );

    let ([.., told, ours], title) = (&runs[0], format!("{name}, knee {knee}"));
    let file = charts.join(format!("{name}-{knee}.svg").replace(' ', "-"));
    chart::draw(&file, &title, [("kynomesh", ours), ("Knative, told K", told)])?;
    Ok([misses.mean, cost.mean])
}

fn print_teams(args: &Args) {
    println!("| Team | Trace | Knative, told K | kynomesh | Ratio of misses | Ratio of costs |");
    println!("{}|", "|---".repeat(6));
    let mut all = Vec::new();
    for team in &TEAMS {
        for family in FAMILIES.iter().filter(|it| it.has_bursts()) {
            let play = |(knee, seed): (f64, u64)| {
                let (trace, setting) =
                    (args.start_of(family.team_trace(seed)), (knee, args.startup.into(), seed));
                let told = team.simulate(&trace, setting, || Knative::new(0.8 * knee));
                [told, team.simulate(&trace, setting, Production::default)]
            };
            let seeds = |&knee: &u16| (1..=args.seeds.into()).map(move |seed| (knee.into(), seed));
            let runs = Vec::from_iter(args.knee.iter().flat_map(seeds).map(play));
            print_team_row(&format!("{} | {}", team.name, family.name), &runs);
            all.extend(runs);
        }
    }
    print_team_row("all | all", &all);
}

/// Each run has the baseline's outcome, and then ours.
fn print_team_row(name: &str, runs: &[[Outcome; 2]]) {
    let [told, ours] = [0, 1].map(|at| Stats::of(runs.iter().map(|run| run[at].misses)).mean);
    let cost = Stats::of(runs.iter().map(|[told, ours]| ours.cost / told.cost)).mean;
    println!("| {name} | {told:.2}% | {ours:.2}% | {:.2} | {cost:.2} |", ours / told);
}

fn print_scenarios(args: &Args) {
    let spread = |scenario: fn(f64, u64) -> f64, scale: f64| {
        let seeds =
            |&knee: &u16| (1..=args.seeds.into()).map(move |seed| scenario(knee.into(), seed));
        let all = Stats::of(args.knee.iter().flat_map(seeds).map(|figure| figure * scale));
        format!("{:.0} | {:.0}", all.mean, all.max)
    };
    println!("\n| Scenario | Mean | Worst |\n|---|---|---|");
    println!("| Overload: seconds to learn the knee | {} |", spread(scenarios::overload, 1.0));
    println!("| Fixed callers: the same | {} |", spread(scenarios::fixed_callers, 1.0));
    println!(
        "| Slow provider: % that the knee moves | {} |",
        spread(scenarios::slow_provider, 100.0)
    );
    println!("| The knee halves: seconds to follow | {} |", spread(scenarios::halving, 1.0));
    println!(
        "| A cold start: the highest knee, as % of the true one | {} |",
        spread(scenarios::cold_start, 100.0)
    );
    println!("| The agent sheds: % of calls refused | {} |", spread(scenarios::shedding, 1.0));
    let max = |_, seed| scenarios::no_knee(seed).into_iter().max().unwrap_or(0).into();
    println!("| No knee: the most replicas | {} |", spread(max, 1.0));
    let one =
        |_, seed| scenarios::no_knee(seed).iter().take_while(|count| **count > 1).count() as f64;
    println!("| No knee: seconds until one replica is trusted with all | {} |", spread(one, 1.0));
}

struct Stats {
    min: f64,
    mean: f64,
    max: f64,
}

impl Stats {
    fn of(values: impl Iterator<Item = f64>) -> Self {
        let all: Vec<_> = values.collect();
        Self {
            min: all.iter().copied().fold(f64::INFINITY, f64::min),
            mean: all.iter().sum::<f64>() / all.len() as f64,
            max: all.iter().copied().fold(f64::NEG_INFINITY, f64::max),
        }
    }
}
