//! Finds the calls that have piled up on some replicas while others take the new ones.
//!
//! That happens in a surge, before new replicas serve. Such calls cannot move, so no further replica
//! would help them.

/// A backlog is what a replica carries beyond this many times both the knee and the median load.
const BACKLOG_FACTOR: f64 = 2.0;
/// It also has to get under this share of an even part of the new calls. If it gets more, the others
/// are idle because they fail or are halted, and more replicas do help.
const PASSED_OVER: f64 = 0.5;

#[derive(Clone, Copy, Debug)]
pub(super) struct ReplicaLoad<'a> {
    pub(super) name: &'a str,
    pub(super) inflight: f64,
    /// A fading sum of the calls that it has begun.
    pub(super) new_calls: f64,
    /// Whether it is ready and not cordoned.
    pub(super) takes_work: bool,
}

/// The backlog of each of the `replicas`, in their order.
pub(super) fn backlogs(knee: f64, replicas: &[ReplicaLoad]) -> Vec<f64> {
    let mut loads =
        Vec::from_iter(replicas.iter().filter(|it| it.takes_work).map(|it| it.inflight));
    loads.sort_by(f64::total_cmp);
    let median = loads.get(loads.len().saturating_sub(1) / 2).copied().unwrap_or(f64::INFINITY);
    let even_part = replicas.iter().map(|it| it.new_calls).sum::<f64>() / loads.len().max(1) as f64;
    let backlog = |replica: &ReplicaLoad| match replica.new_calls < PASSED_OVER * even_part {
        true => (replica.inflight - BACKLOG_FACTOR * median.max(knee)).max(0.0),
        false => 0.0,
    };
    replicas.iter().map(backlog).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overload_is_a_backlog_only_while_others_have_room_and_take_the_new_calls() {
        let total = |replicas: &[(f64, f64)]| -> f64 {
            let load = |&(inflight, new_calls): &_| ReplicaLoad {
                name: "",
                inflight,
                new_calls,
                takes_work: true,
            };
            backlogs(10.0, &Vec::from_iter(replicas.iter().map(load))).iter().sum()
        };
        assert_eq!(total(&[(400.0, 0.0), (3.0, 5.0), (2.0, 5.0)]), 380.0);
        assert_eq!(total(&[(400.0, 0.0), (3.0, 5.0)]), 380.0);
        assert_eq!(total(&[(400.0, 50.0), (0.0, 0.0), (0.0, 1.0)]), 0.0, "two are halted or fail");
        assert_eq!(total(&[(400.0, 0.0), (300.0, 5.0), (250.0, 5.0)]), 0.0, "none has room");
        assert_eq!(total(&[(400.0, 0.0)]) + total(&[]), 0.0);
    }
}
