//! An agent's knee, the calls that one replica carries before it slows down, and what is known of it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The knees that are told apart: from 1 to 4,096, each 4.4% above the last.
pub(crate) const CANDIDATES: usize = 12 * PER_DOUBLING + 1;
const PER_DOUBLING: usize = 16;

/// A candidate with this much against it is ruled out.
const RULED_OUT: f32 = 3.0;
/// Of those with less than this, the highest is taken. One too high soon shows itself; under one
/// too low, no replica ever gets the load that would.
const AS_GOOD: f32 = 0.75;
/// No more counts against a candidate, so that a knee which has moved can be followed.
const MOST_DOUBT: f32 = 18.0;
/// Until slowing is seen, the knee is taken to be this much above the load that showed none.
const GUESS_FACTOR: f64 = 1.6;
const FIRST_GUESS: f64 = 8.0;

pub(crate) fn candidate(index: usize) -> f64 {
    (index as f64 / PER_DOUBLING as f64).exp2()
}

/// The knee to steer by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Knee {
    /// Calls in flight on one replica.
    pub calls: f64,
    /// From 0 to 1: the lowest knee that fits the evidence, over the highest.
    pub confidence: f64,
    /// Where the figure comes from.
    pub basis: Basis,
}

/// Where a knee's figure comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Basis {
    /// No slowing has been seen up to this many calls, so the figure is a guess above it.
    AtLeast(f64),
    /// Slowing has been seen.
    Learned,
    /// The spec gives it, or a cap below it.
    Set,
}

impl fmt::Display for Knee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.basis {
            Basis::AtLeast(_) => write!(f, "an assumed knee of {:.0}", self.calls),
            Basis::Learned => write!(f, "a learned knee of {:.1}", self.calls),
            Basis::Set => write!(f, "a set capacity of {:.0}", self.calls),
        }
    }
}

/// For each candidate, the evidence against it, as a negative log-likelihood. The best has none.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(try_from = "Vec<f32>")]
pub(crate) struct Doubts(Vec<f32>);

impl Default for Doubts {
    fn default() -> Self {
        Self(vec![0.0; CANDIDATES])
    }
}

impl TryFrom<Vec<f32>> for Doubts {
    type Error = String;

    fn try_from(doubts: Vec<f32>) -> Result<Self, String> {
        let is_sound = doubts.len() == CANDIDATES
            && doubts.iter().all(|doubt| doubt.is_finite() && *doubt >= 0.0)
            && doubts.contains(&0.0);
        is_sound
            .then_some(Self(doubts))
            .ok_or(format!("expected {CANDIDATES} doubts, the least being 0"))
    }
}

impl Doubts {
    pub(crate) fn add(&mut self, evidence: impl Iterator<Item = f64>) {
        self.0.iter_mut().zip(evidence).for_each(|(doubt, more)| *doubt += more as f32);
        let least = self.0.iter().copied().fold(f32::INFINITY, f32::min);
        self.0.iter_mut().for_each(|doubt| *doubt = (*doubt - least).min(MOST_DOUBT));
    }

    pub(crate) fn rules_out(&self, index: usize) -> bool {
        self.0[index] >= RULED_OUT
    }

    pub(crate) fn knee(&self) -> Knee {
        let at_least = candidate(self.0.iter().position(|doubt| *doubt < RULED_OUT).unwrap_or(0));
        let highest = |limit| self.0.iter().rposition(|doubt| *doubt < limit).unwrap_or(0);
        if highest(RULED_OUT) == CANDIDATES - 1 {
            let calls = FIRST_GUESS.max(at_least * GUESS_FACTOR);
            return Knee { calls, confidence: 0.0, basis: Basis::AtLeast(at_least) };
        }
        let confidence = at_least / candidate(highest(RULED_OUT));
        Knee { calls: candidate(highest(AS_GOOD)), confidence, basis: Basis::Learned }
    }
}
