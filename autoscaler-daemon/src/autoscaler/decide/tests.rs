use proptest::{option, prelude::*};

use super::*;
use crate::autoscaler::knee::KneeBasis;

struct Run {
    decider: Decider,
    input: DecisionInput,
}

impl Run {
    fn new(scale: Scale, replicas: u32) -> Self {
        let knee = Knee { calls: 10.0, confidence: 1.0, basis: KneeBasis::Learned };
        let now = Duration::ZERO;
        let input = DecisionInput {
            expected: 0.0,
            offered: f64::INFINITY,
            call_seconds: 5.0,
            now,
            scale,
            replicas,
            cordoned: 0,
            knee,
            demand: 0.0,
            is_complete: true,
            cap: None,
        };
        Self { decider: Decider::default(), input }
    }

    /// Decides once a second, and applies each decision. Returns the last one.
    fn after(&mut self, seconds: u32, demand: f64) -> Decision {
        let second = |_| {
            self.input.now += Duration::from_secs(1);
            let decision = self.decider.decide(&DecisionInput { demand, ..self.input });
            if decision.replicas != self.input.replicas {
                self.decider.last_scaled = Some(self.input.now);
            }
            self.input.replicas = decision.replicas;
            decision
        };
        (0..seconds).map(second).reduce(|_, later| later).unwrap()
    }
}

#[test]
fn one_second_of_a_surge_takes_cordoned_replicas_back_and_starts_none() {
    for (cordoned, expected) in [(0, 1), (1, 2), (5, 3)] {
        let mut run = Run::new(Scale::default(), 1);
        run.after(100, 1.0);
        run.input.cordoned = cordoned;
        assert_eq!(run.after(1, 20.0).replicas, expected);
    }
}

#[test]
fn a_surge_is_met_in_seconds_and_held_and_then_let_go() {
    let mut run = Run::new(Scale::default(), 1);
    run.after(100, 4.0);
    let reason = "a surge to 80.0 calls needs 10 at 80% of a learned knee of 10.0".to_owned();
    assert_eq!(run.after(3, 80.0), Decision { replicas: 10, reason });
    let held = run.after(60, 4.0);
    assert_eq!((held.replicas, held.reason.starts_with("a recent peak of")), (10, true));
    assert_eq!(run.after(30, 4.0).replicas, 1);
}

#[test]
fn what_is_held_is_the_need_of_the_arrivals_at_the_knee_of_today() {
    let replicas_with = |offered, knee| {
        let mut run = Run::new(Scale::default(), 1);
        run.input.offered = offered;
        run.after(100, 4.0);
        assert_eq!(run.after(3, 80.0).replicas, 10);
        run.input.knee.calls = knee;
        run.after(50, 4.0).replicas
    };
    assert_eq!(replicas_with(80.0, 10.0), 10);
    assert_eq!(replicas_with(24.0, 10.0), 3, "the rest had piled up");
    assert_eq!(replicas_with(80.0, 50.0), 2, "the knee was a wrong guess");
}

#[test]
fn a_peak_is_held_for_minutes_while_bursts_recur() {
    let mut run = Run::new(Scale::default(), 1);
    let mut replicas_after_a_burst = |seconds: [u32; 2]| {
        run.after(10, 80.0);
        seconds.map(|seconds| run.after(seconds, 4.0).replicas)
    };
    assert_eq!(replicas_after_a_burst([200, 100]), [1, 1]);
    assert_eq!(replicas_after_a_burst([200, 2000]), [8, 1]);
    assert_eq!(replicas_after_a_burst([200, 100]), [1, 1]);
}

#[test]
fn the_shorter_the_calls_the_longer_a_burst_is_held() {
    let minutes_held = |call_seconds| {
        let mut run = Run::new(Scale::default(), 1);
        run.input.call_seconds = call_seconds;
        for (seconds, demand) in [(10, 80.0), (200, 4.0), (10, 80.0)] {
            run.after(seconds, demand);
        }
        (0..2000).take_while(|_| run.after(1, 4.0).replicas > 2).count() / 60
    };
    assert_eq!([0.0, 1.0, 5.0, 20.0, 1e6].map(minutes_held), [15, 15, 10, 5, 1]);
}

#[test]
fn missing_reports_lower_nothing() {
    let mut run = Run::new(Scale::default(), 5);
    run.input.is_complete = false;
    let decision = run.after(600, 0.0);
    assert_eq!((decision.replicas, decision.reason.ends_with("not reporting")), (5, true));
    run.input.is_complete = true;
    assert_eq!(run.after(29, 0.0).replicas, 5);
}

#[test]
fn no_replica_is_added_for_calls_beyond_the_cap() {
    let mut run = Run::new(Scale::default(), 1);
    run.input.cap = Some(16.0);
    let decision = run.after(100, 500.0);
    assert_eq!((decision.replicas, decision.reason.starts_with("the cap of 16")), (2, true));
}

#[test]
fn a_disabled_autoscaler_changes_nothing_and_changed_bounds_apply_at_once() {
    let slow = Scale { max: Some(3), replicas_per_scale_down: Some(1), ..Scale::default() };
    assert_eq!(Run::new(Scale { disabled: Some(true), ..slow }, 9).after(200, 0.0).replicas, 9);
    assert_eq!(Run::new(slow, 9).after(1, 500.0).replicas, 3);
}

prop_compose! {
    fn scales()(
        (min, room) in (1..6u32, 0..20u32),
        target_saturation_percentage in option::of(1..=100u32),
        [scale_up_cooldown_seconds, scale_down_cooldown_seconds] in [option::of(0..40u32), option::of(0..40u32)],
        [replicas_per_scale_up, replicas_per_scale_down] in [option::of(1..5u32), option::of(1..5u32)],
    ) -> Scale {
        Scale {
            min: Some(min), max: Some(min + room), target_saturation_percentage,
            scale_up_cooldown_seconds, scale_down_cooldown_seconds,
            replicas_per_scale_up, replicas_per_scale_down,
            ..Scale::default()
        }
    }
}

proptest! {
    #[test]
    fn no_decision_breaks_a_bound_a_cooldown_or_a_step_limit(
        scale in scales(),
        phases in prop::collection::vec((1..90u32, prop_oneof![0.0..30.0, 0.0..1e4], prop::bool::weighted(0.8)), 1..12),
    ) {
        let (mut run, mut quiet_for) = (Run::new(scale, scale.min()), u32::MAX);
        for (seconds, demand, is_complete) in phases {
            run.input.is_complete = is_complete;
            for _ in 0..seconds {
                let (from, to) = (run.input.replicas, run.after(1, demand).replicas);
                quiet_for = quiet_for.saturating_add(1);
                prop_assert!((scale.min()..=scale.max()).contains(&to));
                prop_assert!(is_complete || to >= from);
                let (cooldown, step) = match to.cmp(&from) {
                    std::cmp::Ordering::Equal => continue,
                    std::cmp::Ordering::Greater => (scale.scale_up_cooldown_seconds, scale.replicas_per_scale_up),
                    std::cmp::Ordering::Less => (scale.scale_down_cooldown_seconds, scale.replicas_per_scale_down),
                };
                prop_assert!(std::mem::take(&mut quiet_for) >= cooldown.unwrap_or(0));
                prop_assert!(to.abs_diff(from) <= step.unwrap_or(u32::MAX));
            }
        }
    }

    #[test]
    fn a_steady_load_ends_at_the_formulas_count(scale in scales(), demand in 0..100u32, from in 0..30u32) {
        let each = 10 * scale.target_percentage();
        let expected = (100 * demand).div_ceil(each).clamp(scale.min(), scale.max());
        prop_assert_eq!(Run::new(scale, from).after(1000, demand.into()).replicas, expected);
    }
}
