//! How many old and new replicas an agent should have during a rollout. An old one goes only when
//! a new one has taken its place, so a version that never gets ready replaces nothing.

#[derive(Clone, Copy)]
pub(crate) struct Rollout {
    pub(crate) wanted: usize,
    pub(crate) old: usize,
    pub(crate) new: usize,
    /// The new ones that are ready.
    pub(crate) ready: usize,
    pub(crate) course: Course,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Course {
    /// New replicas replace old ones.
    Full,
    /// The new version has this many replicas, and replaces none.
    Trial(usize),
    /// Both versions keep what they have.
    Paused,
}

impl Rollout {
    /// The numbers of old and of new replicas to have now.
    pub(crate) fn targets(self) -> (usize, usize) {
        let Self { wanted, old, new, ready, course } = self;
        match course {
            Course::Trial(replicas) if old > 0 => (wanted, replicas.min(wanted)),
            Course::Paused if old > 0 => (old, new),
            _ => (old.min(wanted.saturating_sub(ready)), wanted),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_replica_goes_only_for_a_ready_new_one_that_has_passed_its_trial() {
        for ([wanted, old, new, ready], course, expected) in [
            ([3, 0, 0, 0], Course::Full, (0, 3)),
            ([1, 0, 3, 3], Course::Full, (0, 1)),
            ([3, 3, 1, 0], Course::Full, (3, 3)),
            ([3, 3, 3, 1], Course::Full, (2, 3)),
            ([3, 3, 1, 1], Course::Trial(1), (3, 1)),
            ([6, 3, 1, 1], Course::Trial(2), (6, 2)),
            ([0, 3, 1, 1], Course::Trial(1), (0, 0)),
            ([3, 3, 1, 1], Course::Paused, (3, 1)),
            ([3, 0, 1, 1], Course::Paused, (0, 3)),
        ] {
            let rollout = Rollout { wanted, old, new, ready, course };
            assert_eq!(rollout.targets(), expected, "{:?}", [wanted, old, new, ready]);
        }
    }
}
