//! How many old and new replicas an agent should have during a rollout. An old one goes only when
//! a new one has taken its place, so a version that never gets ready replaces nothing.

#[derive(Clone, Copy)]
pub(crate) struct Rollout {
    pub(crate) wanted: usize,
    pub(crate) old: usize,
    pub(crate) new: usize,
    /// The new ones that have been ready for long enough.
    pub(crate) proven: usize,
    /// How many new ones may be unproven at a time.
    pub(crate) surge: usize,
    pub(crate) is_paused: bool,
}

impl Rollout {
    /// The numbers of old and of new replicas to have now.
    pub(crate) fn targets(self) -> (usize, usize) {
        let Self { wanted, old, new, proven, surge, is_paused } = self;
        if is_paused && old > 0 {
            return (old, new);
        }
        let old = old.min(wanted.saturating_sub(proven));
        (old, (proven + surge).max(new).max(wanted - old).min(wanted))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_replica_goes_only_for_a_proven_new_one() {
        for ([wanted, old, new, proven], is_paused, expected) in [
            ([3, 0, 0, 0], false, (0, 3)),
            ([1, 0, 3, 3], false, (0, 1)),
            ([3, 3, 0, 0], false, (3, 1)),
            ([3, 3, 1, 0], false, (3, 1)),
            ([3, 3, 1, 1], false, (2, 2)),
            ([3, 3, 1, 1], true, (3, 1)),
            ([3, 0, 1, 1], true, (0, 3)),
            ([6, 3, 1, 0], false, (3, 3)),
        ] {
            let rollout = Rollout { wanted, old, new, proven, surge: 1, is_paused };
            assert_eq!(rollout.targets(), expected, "{:?}", [wanted, old, new, proven]);
        }
    }
}
