//! Has one replica carry more than the others, in order to learn how much it can.
//!
//! Replicas that are scaled well stay below the knee, and so show nothing of where it is. A knee that
//! is taken to be too low would then stay so for good, and cost replicas that are not needed.

use super::knee::{FIRST_GUESS, Knee, KneeBasis};

/// Until a slowdown is seen, the replica carries this many times the load that has shown none, so its
/// calls take at most so many times as long.
const STEP_WHILE_ASSUMED: f64 = 1.6;
/// Calls of under this many seconds lose little time to a larger step, and show its result at once.
const SHORT_CALL_SECONDS: f64 = 1.0;
const STEP_FOR_SHORT_CALLS: f64 = 2.5;
/// After a slowdown it carries this many times the estimate, until the confidence in that is enough.
const STEP_ONCE_LEARNED: f64 = 1.2;
const ENOUGH_CONFIDENCE: f64 = 0.8;

/// One replica that is to carry more than the others.
#[derive(Clone, Debug, PartialEq)]
pub struct CapacityTest {
    replica: String,
    extra_load: u32,
}

impl CapacityTest {
    /// How many calls more than the others this replica should carry. It brings that about by telling
    /// its siblings of a load that is lower by so much.
    pub fn extra_load_of(&self, replica: &str) -> u32 {
        if replica == self.replica { self.extra_load } else { 0 }
    }

    /// `inflight` is the load of all the replicas that are `ready`.
    pub(super) fn plan(
        knee: Knee,
        typical_seconds: Option<f64>,
        inflight: f64,
        ready: &[&str],
    ) -> Option<Self> {
        let are_calls_short = typical_seconds.is_some_and(|it| it < SHORT_CALL_SECONDS);
        let step = if are_calls_short { STEP_FOR_SHORT_CALLS } else { STEP_WHILE_ASSUMED };
        let goal = match knee.basis {
            KneeBasis::AtLeast(proven) => FIRST_GUESS.max(proven * step),
            KneeBasis::Learned if knee.confidence < ENOUGH_CONFIDENCE => {
                knee.calls * STEP_ONCE_LEARNED
            }
            KneeBasis::Learned | KneeBasis::Set => return None,
        };
        let others = ready.len().checked_sub(1).filter(|count| *count > 0)?;
        let load_of_each_other = (inflight - goal).max(0.0) / others as f64;
        let extra_load = Some((goal - load_of_each_other) as u32).filter(|calls| *calls > 0)?;
        // The choice must not change from one second to the next.
        Some(Self { replica: (*ready.iter().min()?).to_owned(), extra_load })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_replica_is_brought_to_the_goal_and_only_while_the_knee_is_in_doubt() {
        let extra = |basis, confidence, inflight, ready: &[&str]| {
            let calls = if basis == KneeBasis::AtLeast(10.0) { 18.0 } else { 10.0 };
            let test =
                CapacityTest::plan(Knee { calls, confidence, basis }, Some(3.0), inflight, ready);
            test.map(|test| ["a", "b"].map(|replica| test.extra_load_of(replica)))
        };
        let (assumed, three) = (KneeBasis::AtLeast(10.0), ["c", "a", "b"]);
        assert_eq!(extra(assumed, 0.0, 24.0, &three), Some([12, 0]), "16 beside 4 and 4");
        assert_eq!(extra(KneeBasis::Learned, 0.5, 24.0, &three), Some([6, 0]), "12 beside 6 and 6");
        assert_eq!(extra(assumed, 0.0, 48.0, &three), None, "all are at the goal already");
        assert_eq!(extra(assumed, 0.0, 4.0, &["a"]), None);
        assert_eq!(extra(KneeBasis::Learned, 0.9, 24.0, &three), None);
        assert_eq!(extra(KneeBasis::Set, 1.0, 24.0, &three), None);
    }
}
