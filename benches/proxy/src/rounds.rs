//! Measures several subjects in turns, so that a change in the machine's speed affects all alike.

use anyhow::Result;

/// Measures each subject once in each round. A measurement is `N` figures, and the result has each
/// figure's median for each subject.
///
/// Every second round runs in reverse order, so that no subject always goes first.
pub(crate) async fn medians<S, const N: usize>(
    subjects: &[S],
    rounds: u8,
    measure: impl AsyncFn(&S) -> Result<[f64; N]>,
) -> Result<[Vec<f64>; N]> {
    let mut samples = vec![Vec::new(); subjects.len()];
    let mut order: Vec<_> = (0..subjects.len()).collect();
    for _ in 0..rounds {
        for &index in &order {
            samples[index].push(measure(&subjects[index]).await?);
        }
        order.reverse();
    }
    Ok(std::array::from_fn(|figure| {
        samples.iter().map(|own| median(own.iter().map(|it| it[figure]).collect())).collect()
    }))
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    (samples[samples.len() / 2] + samples[(samples.len() - 1) / 2]) / 2.0
}
