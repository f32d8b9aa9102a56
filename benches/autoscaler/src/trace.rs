//! Calls and when they arrive.

use std::{f64::consts::TAU, path::Path, time::SystemTime};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

/// One call.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// When it arrives, in seconds.
    pub at: f64,
    /// The seconds that it takes on an idle replica.
    pub work: f64,
}

/// Reads a CSV file with the columns `TIMESTAMP` and `GeneratedTokens`.
pub fn read(path: &Path) -> Result<Vec<Call>> {
    let mut file = csv::ReaderBuilder::new().trim(csv::Trim::All).from_path(path)?;
    let headers = file.headers()?.clone();
    let column = |name| {
        let found = headers.iter().position(|header| header.eq_ignore_ascii_case(name));
        found.with_context(|| format!("there is no column named {name}"))
    };
    let (time, tokens) = (column("TIMESTAMP")?, column("GeneratedTokens")?);
    let mut calls = Vec::new();
    for (index, row) in file.records().enumerate() {
        let row = row?;
        let call = || -> Result<Call> {
            let at = humantime::parse_rfc3339_weak(&row[time])?
                .duration_since(SystemTime::UNIX_EPOCH)?;
            Ok(Call {
                at: at.as_secs_f64(),
                work: 0.5 + 0.03 * f64::from(row[tokens].parse::<u32>()?),
            })
        };
        calls.push(call().with_context(|| format!("line {}", index + 2))?);
    }
    ensure!(!calls.is_empty(), "there are no calls");
    let first = calls.iter().map(|call| call.at).fold(f64::INFINITY, f64::min);
    Ok(sorted(calls.into_iter().map(|call| Call { at: call.at - first, ..call })))
}

/// Repeats each call `times` times. The copies arrive at random within the following second.
pub fn repeated(calls: &[Call], times: usize, seed: u64) -> Vec<Call> {
    let mut rng = Rng::with_seed(seed);
    let copies = calls.iter().flat_map(|call| (0..times).map(move |copy| (call, copy)));
    sorted(
        copies.map(|(call, copy)| Call {
            at: call.at + if copy > 0 { rng.f64() } else { 0.0 },
            ..*call
        }),
    )
}

pub(crate) fn sorted(calls: impl Iterator<Item = Call>) -> Vec<Call> {
    let mut calls: Vec<_> = calls.collect();
    calls.sort_by(|a, b| a.at.total_cmp(&b.at));
    calls
}

/// Poisson arrivals that keep `load(time)` calls in flight on an agent that never slows down.
/// Their work is log-normal around `mean_work`.
pub fn synthetic(seconds: f64, mean_work: f64, seed: u64, load: impl Fn(f64) -> f64) -> Vec<Call> {
    const SIGMA: f64 = 0.7;
    const STEP: f64 = 0.1;
    let mut rng = Rng::with_seed(seed);
    let mut exponential = move || -(1.0 - rng.f64()).ln();
    let mut calls = Vec::new();
    for start in (0..(seconds / STEP) as u32).map(|step| f64::from(step) * STEP) {
        let mut at = start;
        while let next = at + exponential() * mean_work / load(start)
            && next < start + STEP
        {
            at = next;
            let normal = (2.0 * exponential()).sqrt() * (TAU * (-exponential()).exp()).cos();
            calls.push(Call { at, work: mean_work * (SIGMA * normal - SIGMA * SIGMA / 2.0).exp() });
        }
    }
    calls
}

/// A name, and the load at each time of an hour as a share of its peak.
pub type Shape = (&'static str, fn(f64) -> f64);

/// The shapes of load that are replayed when no trace is given.
pub const SHAPES: [Shape; 4] = [
    ("steps", |time| [0.1, 0.5, 1.0, 0.25, 0.75, 0.1][(time / 600.0) as usize % 6]),
    ("ramps", |time| 1.0 - 0.95 * (time % 1800.0 / 900.0 - 1.0).abs()),
    ("bursts", |time| if time % 400.0 > 340.0 { 1.0 } else { 0.15 }),
    ("wave", |time| 0.55 - 0.45 * (TAU * time / 3600.0).cos()),
];
