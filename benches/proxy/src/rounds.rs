//! Measures several subjects in turns, so that a change in the machine's speed affects all alike.

use std::collections::BTreeMap;

use anyhow::Result;

/// Two runs of one program differ by some percent for as long as they last, so none lasts longer.
const ROUNDS_FOR_A_PROCESS: u8 = 8;

/// Measures each subject once in each round. A measurement is `N` figures, and the result has each
/// figure's median for each subject.
///
/// Every second round runs in reverse order, so that no subject always goes first.
pub(crate) async fn medians<S, const N: usize>(
    subjects: &[S],
    rounds: u8,
    measure: impl AsyncFn(&S) -> Result<[f64; N]>,
) -> Result<[Vec<f64>; N]> {
    let rounds = run_rounds(subjects, rounds, measure).await?;
    let median_of =
        |subject: usize, figure: usize| median(rounds.iter().map(|round| round[subject][figure]));
    Ok(std::array::from_fn(|figure| (0..subjects.len()).map(|at| median_of(at, figure)).collect()))
}

/// The same for figures of speed, with subjects that `start` makes anew now and then.
pub(crate) async fn cpu_medians<K, S, const N: usize>(
    kinds: &[K],
    rounds: u8,
    start: impl AsyncFn(&K) -> Result<S>,
    measure: impl AsyncFn(&S) -> Result<[f64; N]>,
) -> Result<[Vec<f64>; N]> {
    let mut all = Vec::new();
    for done in (0..rounds).step_by(ROUNDS_FOR_A_PROCESS.into()) {
        let mut subjects = Vec::new();
        for kind in kinds {
            subjects.push(start(kind).await?);
        }
        all.extend(run_rounds(&subjects, ROUNDS_FOR_A_PROCESS.min(rounds - done), &measure).await?);
    }
    // The machine's speed drifts, so each figure is first taken as a share of its own round's sum.
    Ok(std::array::from_fn(|figure| {
        let sum = |round: &Vec<[f64; N]>| round.iter().map(|it| it[figure]).sum::<f64>();
        let share = |at: usize| median(all.iter().map(|round| round[at][figure] / sum(round)));
        (0..kinds.len()).map(|at| share(at) * median(all.iter().map(sum))).collect()
    }))
}

/// For each round, the measurements in the order of `subjects`.
async fn run_rounds<S, M>(
    subjects: &[S],
    rounds: u8,
    measure: impl AsyncFn(&S) -> Result<M>,
) -> Result<Vec<Vec<M>>> {
    let (mut all, mut order) = (Vec::new(), Vec::from_iter(0..subjects.len()));
    for _ in 0..rounds {
        let mut round = BTreeMap::new();
        for &index in &order {
            round.insert(index, measure(&subjects[index]).await?);
        }
        all.push(round.into_values().collect());
        order.reverse();
    }
    Ok(all)
}

fn median(samples: impl Iterator<Item = f64>) -> f64 {
    let mut samples: Vec<_> = samples.collect();
    samples.sort_by(f64::total_cmp);
    (samples[samples.len() / 2] + samples[(samples.len() - 1) / 2]) / 2.0
}
