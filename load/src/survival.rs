//! Follows the calls that run at one report until the next, by their age.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use kynomesh_proto::daemon::{AgeGroup, Survival};

#[derive(Debug, Default)]
pub(crate) struct FollowedCalls {
    pub(crate) since: Duration,
    load: u32,
    was_warming_up: bool,
    /// By age, the calls that still run, and what is known of those that have ended.
    groups: BTreeMap<u32, (u32, AgeGroup)>,
}

impl FollowedCalls {
    pub(crate) fn new(
        now: Duration,
        load: u32,
        is_warming_up: bool,
        running_by_age: &HashMap<u32, u32>,
    ) -> Self {
        let group = |(&age, &running)| (age, (running, AgeGroup { age, ..AgeGroup::default() }));
        let groups = running_by_age.iter().map(group).collect();
        Self { since: now, load, was_warming_up: is_warming_up, groups }
    }

    /// Takes the age that the call had when these began to be followed.
    pub(crate) fn end(&mut self, age: u32, now: Duration, succeeded: bool) {
        if let Some((running, group)) = self.groups.get_mut(&age) {
            *running -= 1;
            group.succeeded += u32::from(succeeded);
            group.call_seconds += (now - self.since).as_secs_f64();
        }
    }

    pub(crate) fn into_report(self, now: Duration) -> Option<Survival> {
        let Self { since, load, was_warming_up, groups } = self;
        let with_the_running = |(running, mut group): (u32, AgeGroup)| {
            group.call_seconds += f64::from(running) * (now - since).as_secs_f64();
            group
        };
        let groups = Vec::from_iter(groups.into_values().map(with_the_running));
        (!groups.is_empty()).then_some(Survival { load, was_warming_up, groups })
    }
}
