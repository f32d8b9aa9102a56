//! How brokers divide a shared cap among themselves while the daemon is away.
//!
//! Each applies the daemon's rule to what the others have said that they hold. That rule gives free
//! slots out in the order of the ids, so two brokers that have heard at different times do not take
//! the same slot.

use std::{collections::BTreeMap, time::Duration};

use crate::share::ShareAllocator;

/// What a broker tells its siblings of its slots.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Standing {
    /// The most slots that it can be using.
    pub held: u32,
    /// The broker that it takes for the leader.
    pub leader: Option<u64>,
    /// Whether a plan has told it the cap, and has given it a share.
    pub takes_part: bool,
    /// Whether it still gets plans.
    pub has_daemon: bool,
}

/// The leader, if that is one of the brokers that answer, and they all follow it.
pub fn agreed_leader(own: u64, brokers: &BTreeMap<u64, Standing>) -> Option<u64> {
    let own = brokers.get(&own)?;
    let leader = brokers.get(&own.leader?)?;
    let mut followers = brokers.values().filter(|it| it.takes_part == own.takes_part);
    let is_agreed =
        leader.takes_part == own.takes_part && followers.all(|it| it.leader == own.leader);
    own.leader.filter(|_| is_agreed)
}

/// The share of the broker `own`. `brokers` has it and those that answer it.
pub fn share_of(own: u64, cap: u32, leader: Option<u64>, brokers: &BTreeMap<u64, Standing>) -> u32 {
    let mut allocator = ShareAllocator::default();
    // A daemon that runs gives the free slots out itself. An allocator that warms up gives out none.
    if !brokers.values().any(|it| it.has_daemon) {
        allocator.note_no_brokers();
    }
    for (id, standing) in brokers {
        allocator.on_report(*id, (1, standing.held), !standing.takes_part, Duration::ZERO);
    }
    allocator.set_leader(leader);
    allocator.shares(cap, 0, Duration::ZERO).get(&own).map_or(0, |(_, share)| *share)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holding<const N: usize>(held: [u32; N], leader: Option<u64>) -> BTreeMap<u64, Standing> {
        let standing = |held| Standing { held, leader, takes_part: true, has_daemon: false };
        (1..).zip(held.map(standing)).collect()
    }

    #[test]
    fn only_slots_that_nobody_holds_are_divided_and_only_if_nobody_has_a_daemon() {
        let shares = |brokers: &_| [1, 2, 3].map(|own| share_of(own, 10, None, brokers));
        assert_eq!(shares(&holding([0, 0, 0], None)), [4, 3, 3]);
        let mut brokers = holding([0, 1, 7], None);
        assert_eq!(shares(&brokers), [2, 1, 3]);
        brokers.entry(3).and_modify(|it| it.has_daemon = true);
        assert_eq!(shares(&brokers), [0, 1, 3]);
    }

    #[test]
    fn a_lead_ends_when_the_leader_is_silent_or_one_broker_follows_it_no_more() {
        assert_eq!(agreed_leader(1, &holding([0, 0], Some(3))), None);
        let mut brokers = holding([0, 0, 9], Some(3));
        assert_eq!(agreed_leader(3, &brokers), Some(3));
        brokers.entry(1).and_modify(|it| it.leader = None);
        assert_eq!(agreed_leader(3, &brokers), None);
    }
}
