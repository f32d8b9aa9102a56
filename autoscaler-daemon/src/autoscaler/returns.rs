//! Learns whether an agent's callers come back to their contexts, for `holdIdle: Auto`.

use kynomesh_api::HoldIdle;
use serde::{Deserialize, Serialize};

/// So many abandoned contexts, with no return, show that an agent is one-shot.
const ONE_SHOT_CONTEXTS: u64 = 100;
/// The same once a caller has returned. Few do so at some agents, and those few matter.
const ONE_SHOT_CONTEXTS_AFTER_RETURN: u64 = 10_000;

/// It is a fact about the callers, and so outlasts a new version of the agent.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CallerReturns {
    has_seen_return: bool,
    /// Since the last return. It stops at the number that decides.
    abandoned_contexts: u64,
}

impl CallerReturns {
    /// Takes what a broker has seen since its last report.
    pub(crate) fn add(&mut self, has_seen_return: bool, abandoned_contexts: u64) {
        self.has_seen_return |= has_seen_return;
        self.abandoned_contexts = match has_seen_return {
            true => 0,
            false => self.abandoned_contexts.saturating_add(abandoned_contexts).min(self.needed()),
        };
    }

    /// Whether an idle context keeps its replica.
    pub(crate) fn holds_idle(self, setting: HoldIdle) -> bool {
        match setting {
            HoldIdle::Auto => self.abandoned_contexts < self.needed(),
            HoldIdle::Always => true,
            HoldIdle::Never => false,
        }
    }

    fn needed(self) -> u64 {
        if self.has_seen_return { ONE_SHOT_CONTEXTS_AFTER_RETURN } else { ONE_SHOT_CONTEXTS }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_is_conversational_until_it_proves_one_shot_and_one_return_overturns_that() {
        let mut returns = CallerReturns::default();
        for (has_seen_return, abandoned, holds) in [
            (false, 99, true),
            (false, 1, false),
            (true, 500, true),
            (false, 9_999, true),
            (false, u64::MAX, false),
        ] {
            returns.add(has_seen_return, abandoned);
            let settings = [HoldIdle::Auto, HoldIdle::Always, HoldIdle::Never];
            assert_eq!(settings.map(|it| returns.holds_idle(it)), [holds, true, false]);
        }
    }
}
