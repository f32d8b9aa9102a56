//! Finds the calls that have piled up on some replicas while the others have room.
//!
//! That happens in a surge, before new replicas serve. Such calls cannot move, so no further replica
//! would help them.

/// A replica has a backlog if it carries this many times both the knee and the median load.
const BACKLOG_FACTOR: f64 = 2.0;

/// The load beyond which a replica's calls are a backlog. Takes the loads of those that get new work.
pub(super) fn backlog_level(knee: f64, mut loads: Vec<f64>) -> f64 {
    loads.sort_by(f64::total_cmp);
    loads.get(loads.len() / 2).map_or(f64::INFINITY, |median| BACKLOG_FACTOR * median.max(knee))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overload_is_a_backlog_only_while_most_replicas_have_none() {
        let level = |loads: &[f64]| backlog_level(10.0, loads.to_vec());
        assert_eq!(level(&[400.0, 3.0, 2.0]), 20.0);
        for loads in [&[400.0][..], &[400.0, 3.0], &[400.0, 300.0, 2.0], &[]] {
            assert!(level(loads) > 400.0, "{loads:?}");
        }
    }
}
