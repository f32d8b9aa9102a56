//! An agent's knee, the calls that one replica carries before it slows down, and how it is
//! estimated.

use std::fmt;

use serde::{Deserialize, Serialize};

pub(super) const HIGHEST_KNEE: u32 = 4096;
/// The number of candidate knees. They run from 1 to the highest, each 4.4% above the last.
pub(crate) const CANDIDATES: usize = HIGHEST_KNEE.ilog2() as usize * PER_DOUBLING + 1;
const PER_DOUBLING: usize = 16;

/// A candidate with this penalty or more is ruled out.
const RULED_OUT: f32 = 4.0;
/// The estimate is the candidate that the real knee is below with this probability. It leans low,
/// since an overestimate makes calls slow, and a capacity test corrects an underestimate.
const QUANTILE: f64 = 0.25;
/// Penalties are capped, so that the estimate can recover when the real knee changes.
const MAX_PENALTY: f32 = 18.0;
/// Until a slowdown is seen, the knee is assumed to be this many times the load that showed none,
/// less one call. At the default target a replica then carries under 1.6 times that load, so its calls
/// take less than that much longer. The one call is a margin for small knees, which are the least sure.
const GUESS_FACTOR: f64 = 2.0;
/// The knee that is assumed before anything is known.
pub(super) const FIRST_GUESS: f64 = 6.0;
/// An early sign of a slowdown tends to put the knee too low, so the guess stays at least this high.
const LEAST_EARLY_GUESS: f64 = 4.0;
/// An agent that waits for peers for over this share of its time gets a lower guess, of this many
/// times the load that showed no slowdown. Its own is hard to tell from theirs, and they all add up.
const GUESS_WHILE_WAITING: (f64, f64) = (0.1, 1.6);

pub(crate) fn candidate(index: usize) -> f64 {
    (index as f64 / PER_DOUBLING as f64).exp2()
}

/// The estimate of the knee that scaling decisions use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Knee {
    /// Calls in flight on one replica.
    pub calls: f64,
    /// From 0 to 1: the lowest knee that fits the evidence, over the highest.
    pub confidence: f64,
    /// Where the estimate comes from.
    pub basis: KneeBasis,
}

/// Where the estimate of a knee comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KneeBasis {
    /// No slowdown has been seen up to this many calls, so the estimate is a guess above that.
    AtLeast(f64),
    /// It is fitted to slowdowns that have been seen.
    Learned,
    /// It is the spec's `replicaCapacity`, or a lower cap on each replica.
    Set,
}

impl Knee {
    /// For an agent that waits for peers in this share of its time.
    pub(crate) fn for_waiting_share(self, share: f64) -> Self {
        let (least_share, factor) = GUESS_WHILE_WAITING;
        match self.basis {
            KneeBasis::AtLeast(proven) if share > least_share => {
                Self { calls: self.calls.min(FIRST_GUESS.max(proven * factor)), ..self }
            }
            _ => self,
        }
    }

    /// The calls that a replica is known to carry at full speed, without the part that is a guess.
    pub(crate) fn proven_calls(self) -> f64 {
        match self.basis {
            KneeBasis::AtLeast(calls) => calls,
            KneeBasis::Learned | KneeBasis::Set => self.calls,
        }
    }
}

impl fmt::Display for Knee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.basis {
            KneeBasis::AtLeast(_) => write!(f, "an assumed knee of {:.0}", self.calls),
            KneeBasis::Learned => write!(f, "a learned knee of {:.1}", self.calls),
            KneeBasis::Set => write!(f, "a set capacity of {:.0}", self.calls),
        }
    }
}

/// What [calls that still run](super::early_evidence) have shown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct EarlyEvidence {
    /// A load that has shown no slowdown.
    pub(crate) proven: f64,
    /// Roughly where a slowdown begins, if one has shown.
    pub(crate) slowdown_at: Option<f64>,
}

/// For each candidate knee, the evidence against it, as a negative log-likelihood. The best
/// candidate has 0.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(try_from = "Vec<f32>")]
pub(crate) struct KneePenalties(Vec<f32>);

impl Default for KneePenalties {
    fn default() -> Self {
        Self(vec![0.0; CANDIDATES])
    }
}

impl TryFrom<Vec<f32>> for KneePenalties {
    type Error = String;

    fn try_from(penalties: Vec<f32>) -> Result<Self, String> {
        let is_valid = penalties.len() == CANDIDATES
            && penalties.iter().all(|penalty| penalty.is_finite() && *penalty >= 0.0)
            && penalties.contains(&0.0);
        is_valid
            .then_some(Self(penalties))
            .ok_or(format!("expected {CANDIDATES} doubts, the least being 0"))
    }
}

impl KneePenalties {
    pub(crate) fn add(&mut self, evidence: impl Iterator<Item = f64>) {
        self.0.iter_mut().zip(evidence).for_each(|(penalty, more)| *penalty += more as f32);
        let least = self.0.iter().copied().fold(f32::INFINITY, f32::min);
        self.0.iter_mut().for_each(|penalty| *penalty = (*penalty - least).min(MAX_PENALTY));
    }

    /// The same, with the candidates below `calls` ruled out.
    pub(crate) fn with_none_below(&self, calls: f64) -> Self {
        let mut raised = self.clone();
        raised.add(self.0.iter().enumerate().map(|(index, penalty)| {
            if candidate(index) < calls {
                (RULED_OUT - penalty).max(0.0).ceil().into()
            } else {
                0.0
            }
        }));
        raised
    }

    pub(crate) fn rules_out(&self, index: usize) -> bool {
        self.0[index] >= RULED_OUT
    }

    /// `early` counts only while the knee is assumed.
    pub(crate) fn knee(&self, early: EarlyEvidence) -> Knee {
        let at_least =
            candidate(self.0.iter().position(|penalty| *penalty < RULED_OUT).unwrap_or(0));
        let highest = self.0.iter().rposition(|penalty| *penalty < RULED_OUT).unwrap_or(0);
        if highest == CANDIDATES - 1 {
            let at_least = at_least.max(early.proven);
            let guess = FIRST_GUESS.max((at_least - 1.0) * GUESS_FACTOR);
            // A slowdown that is likely, though not certain, holds the guess down.
            let early_knee =
                early.slowdown_at.map_or(f64::INFINITY, |it| it.max(LEAST_EARLY_GUESS));
            let calls = guess.min(self.quantile(0.5).min(early_knee).max(at_least));
            return Knee { calls, confidence: 0.0, basis: KneeBasis::AtLeast(at_least) };
        }
        Knee {
            calls: self.quantile(QUANTILE),
            confidence: at_least / candidate(highest),
            basis: KneeBasis::Learned,
        }
    }

    /// The candidate that the real knee is below with this probability.
    fn quantile(&self, probability: f64) -> f64 {
        let likelihoods = self.0.iter().map(|penalty| f64::from(-penalty).exp());
        let wanted = probability * likelihoods.clone().sum::<f64>();
        let mut so_far = 0.0;
        let is_reached = |likelihood| {
            so_far += likelihood;
            so_far >= wanted
        };
        candidate(likelihoods.into_iter().position(is_reached).unwrap_or(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_saved_of_an_early_proof_gives_the_same_knee() {
        let (new, early) =
            (KneePenalties::default(), EarlyEvidence { proven: 32.0, slowdown_at: None });
        assert_eq!(new.with_none_below(32.0).knee(EarlyEvidence::default()), new.knee(early));
        assert_eq!(new.with_none_below(0.0), new);
    }

    #[test]
    fn the_guess_is_above_the_proven_load_unless_a_slowdown_is_likely() {
        let knee_with = |penalty_above_20: f64, early| {
            let mut penalties = KneePenalties::default();
            penalties.add((0..CANDIDATES).map(|index| match candidate(index) {
                ..16.0 => 9.0,
                ..20.0 => 0.0,
                _ => penalty_above_20,
            }));
            let Knee { calls, basis, .. } = penalties.knee(early);
            (calls.round(), basis)
        };
        let knee = |penalty_above_20| knee_with(penalty_above_20, EarlyEvidence::default());
        assert_eq!(knee(0.0), (30.0, KneeBasis::AtLeast(16.0)));
        assert_eq!(knee(3.9), (19.0, KneeBasis::AtLeast(16.0)));
        assert_eq!(knee(4.0), (17.0, KneeBasis::Learned));

        let early = |slowdown_at| EarlyEvidence { proven: 21.0, slowdown_at };
        assert_eq!(knee_with(0.0, early(None)), (40.0, KneeBasis::AtLeast(21.0)));
        assert_eq!(knee_with(0.0, early(Some(25.0))).0, 25.0);
        assert_eq!(knee_with(0.0, early(Some(2.0))).0, 21.0);
        assert_eq!(knee_with(4.0, early(None)), knee(4.0));
    }
}
