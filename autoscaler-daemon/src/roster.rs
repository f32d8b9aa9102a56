//! An agent's brokers as plans list them.
//!
//! Each of N brokers gets a plan each second, so whole lists cost N². Beyond [`MAX_WHOLE_LIST`], a
//! broker that has the current list gets only the loads of some siblings.

use kynomesh_proto::daemon::{Plan, Sibling};

/// An agent with the default `scale.max` stays below this, even in a rollout.
pub(crate) const MAX_WHOLE_LIST: usize = 128;
const SAMPLED_LOADS: usize = 64;

pub(crate) struct Roster {
    brokers: Vec<Sibling>,
    lists_all: bool,
    /// Rises with each change but that of a load. It begins at random, so that no broker has it
    /// from an earlier daemon.
    version: u64,
}

impl Default for Roster {
    fn default() -> Self {
        Self { brokers: Vec::new(), lists_all: false, version: fastrand::u64(1..u64::MAX / 2) }
    }
}

impl Roster {
    pub(crate) fn update(&mut self, brokers: Vec<Sibling>, lists_all: bool) {
        let is_same = brokers.iter().map(standing).eq(self.brokers.iter().map(standing));
        self.version += u64::from(!is_same || lists_all != self.lists_all);
        (self.brokers, self.lists_all) = (brokers, lists_all);
    }

    pub(crate) fn has_ready_sibling(&self, of: u64) -> bool {
        self.brokers.iter().any(|it| it.id != of && it.ready)
    }

    /// Lists the siblings of the broker `to`, which has reported that it has `known_version`.
    pub(crate) fn fill_in(&self, plan: &mut Plan, to: u64, known_version: u64) {
        let is_sample = known_version == self.version && self.brokers.len() > MAX_WHOLE_LIST;
        let (start, count) = match is_sample {
            true => (fastrand::usize(..self.brokers.len()), SAMPLED_LOADS),
            false => (0, usize::MAX),
        };
        let (before, after) = self.brokers.split_at(start);
        let siblings = after.iter().chain(before).filter(|it| it.id != to);
        plan.siblings = siblings.take(count).cloned().collect();
        (plan.is_sample, plan.roster_version) = (is_sample, self.version);
        plan.lists_all = self.lists_all;
    }
}

/// What must reach every broker. A cordon is listed as the highest load.
fn standing(broker: &Sibling) -> (u64, &str, [bool; 3]) {
    (broker.id, &broker.address, [broker.ready, broker.is_on_trial, broker.load == u32::MAX])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn brokers(count: usize) -> Vec<Sibling> {
        (0..count as u64).map(|id| Sibling { id, ready: true, ..Sibling::default() }).collect()
    }

    /// How many siblings a broker is sent that had the list before `change`.
    fn listed_after(count: usize, change: fn(&mut Vec<Sibling>, &mut bool)) -> usize {
        let (mut roster, mut plan) = (Roster::default(), Plan::default());
        roster.update(brokers(count), false);
        roster.fill_in(&mut plan, 0, 0);
        assert_eq!((plan.siblings.len(), plan.is_sample), (count - 1, false));
        let (mut changed, mut lists_all, known) = (brokers(count), false, plan.roster_version);
        change(&mut changed, &mut lists_all);
        roster.update(changed, lists_all);
        roster.fill_in(&mut plan, 0, known);
        assert_eq!(plan.is_sample, plan.siblings.len() == SAMPLED_LOADS);
        plan.siblings.len()
    }

    #[test]
    fn only_a_large_list_that_has_not_changed_is_sampled() {
        assert_eq!(listed_after(128, |all, _| all[5].load = 3), 127);
        assert_eq!(listed_after(200, |all, _| all[5].load = 3), SAMPLED_LOADS);
        assert_eq!(listed_after(200, |all, _| all[5].load = u32::MAX), 199);
        assert_eq!(listed_after(200, |all, _| all[5].ready = false), 199);
        assert_eq!(listed_after(200, |all, _| all[5].is_on_trial = true), 199);
        assert_eq!(listed_after(200, |all, _| all.truncate(199)), 198);
        assert_eq!(listed_after(200, |_, lists_all| *lists_all = true), 199);
    }
}
