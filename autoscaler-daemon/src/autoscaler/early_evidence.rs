//! Reads from a [`LifeTable`] what load a replica carries, until the learner has found the knee.
//!
//! This is a proportional hazards model: beyond the knee, calls of every age end less often by one
//! factor. It is too coarse to say where a knee is, but is quick to say that none has been passed.

use std::collections::BTreeSet;

use kynomesh_proto::daemon::Cohort;

use super::{
    knee::{CANDIDATES, EarlyEvidence, candidate},
    life_table::{LOW_LOAD, LifeTable, Row},
};

/// A candidate is ruled out if its log-likelihood is this far below the best one's.
const RULED_OUT: f64 = 1.6;
/// A slowdown has shown if the best candidate is this far above a model with no knee. That is tested
/// again at each level of load, so it needs a wider margin.
const SLOWDOWN: f64 = 5.0;
/// If calls are s times slower, their pace of ending is divided by s^POWER. The power is higher if old
/// calls are likelier to end than young ones, and lower if they are less likely, within this range.
const POWER: f64 = 1.2;
const POWER_RANGE: (f64, f64) = (0.5, 1.6);
/// A proof needs at least this many calls that have ended at a low load.
const MIN_ENDED_AT_LOW_LOAD: f64 = 2.0;

/// Takes in higher and higher loads, until one shows a slowdown. What happens far beyond the knee
/// fits the model badly, and would drown what the lower loads have shown.
///
/// `waiting_share` is as for [`fit`](super::evidence::fit). While there are too few calls at a low
/// load to compare with, what was `proven` before stands.
pub(super) fn read(table: &LifeTable, waiting_share: f64, proven: f64) -> EarlyEvidence {
    let rows = table.telling_rows();
    let power = (POWER * (1.0 + table.ageing())).clamp(POWER_RANGE.0, POWER_RANGE.1);
    let levels = BTreeSet::from_iter(rows.iter().flat_map(|row| row.keys().copied()));
    let load_at = |level| Cohort { level, ..Cohort::default() }.load_at_start();
    let highest = levels.last().map_or(0.0, |level| load_at(*level));
    let knees = (0..CANDIDATES).step_by(2).map(candidate).take_while(|knee| *knee < highest);
    // The last has its knee at the highest load, and so stands for no knee.
    let mut fits = Vec::from_iter(knees.chain([highest]).map(|knee| Fit::new(knee, rows.len())));

    let at_low_load = rows.iter().flat_map(|row| row.range(..=LOW_LOAD));
    let can_prove = at_low_load.map(|(_, cell)| cell.ended).sum::<f64>() >= MIN_ENDED_AT_LOW_LOAD;
    let mut evidence =
        EarlyEvidence { proven: if can_prove { 0.0 } else { proven }, slowdown_at: None };
    for level in levels {
        for fit in &mut fits {
            let slowness = 1.0 + (1.0 - waiting_share) * (load_at(level) / fit.knee - 1.0).max(0.0);
            fit.add(&rows, level, slowness.powf(-power));
        }
        let best = fits.iter().max_by(|a, b| a.log_likelihood.total_cmp(&b.log_likelihood));
        let Some((best, no_knee)) = best.zip(fits.last()) else { break };
        if best.log_likelihood - no_knee.log_likelihood > SLOWDOWN {
            return EarlyEvidence { slowdown_at: Some(best.knee), ..evidence };
        }
        let lowest = fits.iter().find(|it| best.log_likelihood - it.log_likelihood < RULED_OUT);
        evidence.proven = lowest.filter(|_| can_prove).map_or(evidence.proven, |it| it.knee);
    }
    evidence
}

/// How well one candidate knee explains the levels of load that have been added.
struct Fit {
    knee: f64,
    /// For each row, the calls that have ended, and the seconds, each weighted by its pace.
    totals: Vec<(f64, f64)>,
    /// Over the calls that have ended.
    sum_of_log_paces: f64,
    log_likelihood: f64,
}

impl Fit {
    fn new(knee: f64, rows: usize) -> Self {
        Self { knee, totals: vec![(0.0, 0.0); rows], sum_of_log_paces: 0.0, log_likelihood: 0.0 }
    }

    /// `pace` is how often calls should end at this level, where 1 is as often as below the knee.
    fn add(&mut self, rows: &[&Row], level: u32, pace: f64) {
        for (row, (ended, seconds)) in rows.iter().zip(&mut self.totals) {
            if let Some(cell) = row.get(&level) {
                (*ended, *seconds) = (*ended + cell.ended, *seconds + pace * cell.seconds);
                self.sum_of_log_paces += cell.ended * pace.ln();
            }
        }
        let of_row = |(ended, seconds): &(f64, f64)| ended * seconds.max(1e-9).ln();
        self.log_likelihood = self.sum_of_log_paces - self.totals.iter().map(of_row).sum::<f64>();
    }
}

#[cfg(test)]
mod tests {
    use kynomesh_proto::daemon::{AgeGroup, Survival};
    use proptest::prelude::*;

    use super::*;

    /// Each entry is a load, whether its replicas were warming up, and how many of their calls ended
    /// in 1,000 seconds.
    fn evidence(seen: &[(u32, bool, u32)]) -> EarlyEvidence {
        let mut table = LifeTable::default();
        for &(load, was_warming_up, ended) in seen {
            for second in 0..1000 {
                let succeeded = u32::from(second < ended);
                let groups = vec![AgeGroup { age: 3, succeeded, call_seconds: 1.0 }];
                table.add(&Survival { load, was_warming_up, groups });
            }
        }
        read(&table, 0.0, 0.0)
    }

    #[test]
    fn a_load_at_which_calls_end_as_often_is_proven_and_a_slowdown_ends_the_proof() {
        let fast = [(4, false, 100), (32, false, 100)];
        let EarlyEvidence { proven, slowdown_at: None } = evidence(&fast) else { panic!() };
        assert!((26.0..=36.0).contains(&proven), "{proven}");
        let slowed = evidence(&[fast[0], fast[1], (128, false, 25)]);
        assert_eq!(slowed.proven, proven);
        assert!(slowed.slowdown_at.is_some_and(|it| (32.0..64.0).contains(&it)), "{slowed:?}");
    }

    #[test]
    fn nothing_is_proven_by_a_cold_replica_two_overloads_or_calls_at_their_end() {
        for seen in [
            [(4, true, 100), (32, false, 100)],
            [(40, false, 100), (64, false, 100)],
            [(4, false, 900), (32, false, 900)],
        ] {
            assert_eq!(evidence(&seen), EarlyEvidence::default(), "{seen:?}");
        }
        let mut table = LifeTable::default();
        for (load, succeeded, call_seconds) in [(4, 0, 1.0), (40, 40, 400.0), (64, 40, 400.0)] {
            let groups = vec![AgeGroup { age: 3, succeeded, call_seconds }];
            table.add(&Survival { load, was_warming_up: false, groups });
        }
        assert_eq!(read(&table, 0.0, 3.0).proven, 3.0, "one second at a low load says nothing");
        assert!(evidence(&[(4, true, 100), (32, true, 100)]).proven > 20.0);
    }

    proptest! {
        #[test]
        fn no_report_gives_an_impossible_result(
            seen in prop::collection::vec(
                (prop_oneof![0..12u32, any::<u32>()], 0..3u32, prop_oneof![0..2u32, any::<u32>()], prop_oneof![0.0..50.0, prop::num::f64::ANY]),
                0..20,
            ),
        ) {
            let mut table = LifeTable::default();
            for (load, age, succeeded, call_seconds) in seen {
                let groups = vec![AgeGroup { age, succeeded, call_seconds }];
                table.add(&Survival { load, was_warming_up: false, groups });
                table.tick();
            }
            let EarlyEvidence { proven, slowdown_at } = read(&table, 0.0, 0.0);
            prop_assert!(table.ageing().is_finite() && proven <= 4096.0);
            prop_assert!(slowdown_at.is_none_or(f64::is_finite));
        }
    }
}
