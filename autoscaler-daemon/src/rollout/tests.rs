use std::collections::BTreeMap;

use fastrand::Rng;
use kynomesh_api::{RolloutOrder, RolloutPhase::*};
use kynomesh_proto::daemon::{LoadReport, RolloutRole};
use serde_json::{Value, json};

use super::simulation::{EDIT_AT, Harm, Scenario, Trouble, World};

fn canary() -> Value {
    json!({"canary": {"steps": [{"percent": 5, "seconds": 120}, {"percent": 50, "seconds": 60}]}})
}

/// The new version alone has this harm, from the start.
fn bad(harm: Harm, share: f64) -> Scenario {
    let trouble = Trouble { during: 0.0..1e5, harm, share, strikes_old: false };
    Scenario { troubles: vec![trouble], ..Scenario::default() }
}

/// Both versions are the same, but for a slow start of the new one.
fn good_version(seed: u64) -> Scenario {
    let mut random = Rng::with_seed(seed);
    let mut between = |low: f64, high: f64| low * (high / low).powf(random.f64());
    let (median, callers, pause) = (between(0.1, 20.0), between(2.0, 30.0), between(0.05, 5.0));
    let outages = (0..seed % 4).map(|_| {
        let (start, seconds) = (EDIT_AT + between(1.0, 100.0), between(0.2, 60.0));
        let harms = [Harm::Fails, Harm::Breaks, Harm::Hangs, Harm::Slows(10.0)];
        let harm = harms[between(1.0, 1e4) as usize % harms.len()];
        Trouble {
            during: start..start + seconds,
            harm,
            share: between(0.3, 3.0),
            strikes_old: true,
        }
    });
    let mut troubles: Vec<_> = outages.collect();
    let cold = 0.0..EDIT_AT + between(2.0, 10.0);
    troubles.push(Trouble { during: cold, harm: Harm::Hangs, share: 1.0, strikes_old: false });
    Scenario {
        strategy: if random.u8(..3) == 0 { canary() } else { json!({}) },
        callers: callers as usize,
        pause,
        timeout: if random.bool() { f64::INFINITY } else { median * 20.0 },
        median,
        spread: 1.2 * random.f64(),
        failure_ratio: 0.2 * random.f64(),
        fails_fast: random.bool(),
        has_bad_caller: random.u8(..5) == 0,
        troubles,
    }
}

#[test]
fn at_most_one_in_a_hundred_good_versions_is_rolled_back() {
    let mut ends = BTreeMap::<_, Vec<_>>::new();
    for seed in 0..1000 {
        let mut world = World::new(good_version(seed), seed);
        let status = world.run_trial();
        if status.phase.is_stopped() {
            println!("seed {seed}: {}", status.reason);
        }
        ends.entry(status.phase.label()).or_default().push((world.now - EDIT_AT) as u32);
    }
    for (phase, seconds) in &mut ends {
        seconds.sort_unstable();
        println!("{phase}: {}, after a median of {} s", seconds.len(), seconds[seconds.len() / 2]);
    }
    let count = |phase: kynomesh_api::RolloutPhase| ends.get(phase.label()).map_or(0, Vec::len);
    assert!(count(RolledBack) <= 10 && count(Passed) >= 800 && count(Observing) == 0);
}

#[test]
fn a_bad_version_is_rolled_back_within_a_minute_and_fails_few_calls() {
    let harms =
        [(Harm::Fails, "failed"), (Harm::Hangs, "did not answer"), (Harm::Slows(5.0), "as long")];
    for (harm, words) in harms {
        for (strategy, most_failed) in [(json!({}), 0.05), (canary(), 0.01)] {
            for seed in 0..50 {
                let timeout = if seed % 2 == 0 { 5.0 } else { f64::INFINITY };
                let scenario = Scenario { strategy: strategy.clone(), timeout, ..bad(harm, 1.0) };
                let mut world = World::new(scenario, seed);
                let (status, seconds) = (world.run_trial(), world.now - EDIT_AT);
                world.run_until(EDIT_AT + 120.0);
                let failed = f64::from(world.failed) / f64::from(world.calls);
                let case = format!("{harm:?} {strategy} {seed}: {seconds} s, {failed}, {status:?}");
                assert!(status.phase == RolledBack && status.reason.contains(words), "{case}");
                assert!(seconds < 60.0 && failed < most_failed, "{case}");
            }
        }
    }
}

#[test]
fn a_version_is_stopped_only_beyond_its_limits_whatever_the_traffic() {
    let halt = |halt| json!({"halt": halt});
    for (scenario, expected) in [
        (bad(Harm::Fails, 0.3), RolledBack),
        (bad(Harm::Fails, 0.03), Passed),
        (bad(Harm::Slows(2.0), 1.0), Passed),
        (Scenario { timeout: 5.0, ..bad(Harm::Hangs, 0.3) }, RolledBack),
        (
            Scenario { failure_ratio: 0.2, has_bad_caller: true, ..bad(Harm::Fails, 1.0) },
            RolledBack,
        ),
        (Scenario { callers: 3, ..bad(Harm::Hangs, 1.0) }, RolledBack),
        (Scenario { callers: 4, pause: 4.0, ..bad(Harm::Fails, 1.0) }, RolledBack),
        (Scenario { callers: 30, median: 600.0, ..bad(Harm::Fails, 1.0) }, RolledBack),
        (Scenario { callers: 30, median: 600.0, ..Scenario::default() }, Passed),
        (
            Scenario { strategy: halt(json!({"maxSlowdown": 8})), ..bad(Harm::Slows(5.0), 1.0) },
            Passed,
        ),
        (
            Scenario {
                strategy: halt(json!({"maxFailurePercentage": 50})),
                ..bad(Harm::Fails, 0.3)
            },
            Passed,
        ),
    ] {
        for seed in 0..10 {
            let status = World::new(scenario.clone(), seed).run_trial();
            assert_eq!(status.phase, expected, "{seed}: {scenario:?} {status:?}");
        }
    }
}

#[test]
fn a_version_that_breaks_down_late_in_a_long_step_is_stopped_soon() {
    let strategy = json!({"canary": {"steps": [{"percent": 50, "seconds": 600}]}});
    let mut scenario = Scenario { strategy, failure_ratio: 0.05, ..bad(Harm::Fails, 1.0) };
    scenario.troubles[0].during.start = 400.0;
    let mut world = World::new(scenario, 1);
    assert_eq!(world.run_trial().phase, RolledBack);
    assert!((400.0..430.0).contains(&world.now), "{}", world.now);
}

#[test]
fn a_good_version_takes_each_step_for_its_time_and_at_its_share() {
    let mut world = World::new(Scenario { strategy: canary(), ..Scenario::default() }, 1);
    for (second, phase, step, percent) in
        [(115.0, Observing, 1, 5), (130.0, Observing, 2, 50), (190.0, Passed, 2, 100)]
    {
        world.run_until(EDIT_AT + second);
        let status = world.status();
        assert_eq!((status.phase, status.step, status.percent), (phase, step, percent));
    }
}

#[test]
fn an_idle_agent_goes_on_at_once_and_one_with_few_calls_after_a_stated_time() {
    let idle = World::new(Scenario { callers: 0, ..Scenario::default() }, 1).status();
    assert_eq!(idle.describe(), "version 1 goes on unjudged: the agent is idle");

    let strategy = json!({"halt": {"minCalls": 100_000}});
    let mut world = World::new(Scenario { strategy, ..Scenario::default() }, 1);
    world.run_until(EDIT_AT + 60.0);
    assert!(world.status().reason.ends_with("for up to 5 min more"));
    assert_eq!(world.run_trial().phase, Unjudged);
    assert!((330.0..336.0).contains(&(world.now - EDIT_AT)));
}

#[test]
fn a_version_that_has_driven_its_callers_away_does_not_go_on_as_idle() {
    let mut world = World::new(bad(Harm::Fails, 1.0), 1);
    world.run_until(world.now + 1.5);
    world.stop_callers();
    assert_eq!(world.run_trial().phase, RolledBack);
}

#[test]
fn a_version_that_has_served_nothing_does_not_go_on_with_a_new_daemon() {
    let mut world = World::new(bad(Harm::Fails, 1.0), 1);
    world.run_until(world.now + 1.5);
    world.stop_callers();
    world.run_until(world.now + 10.0);
    for _ in 0..2 {
        world.restart_daemon();
        world.run_until(world.now + 400.0);
        assert!(!world.status().phase.goes_on(), "{:?}", world.status());
    }
}

#[test]
fn nothing_goes_on_in_an_outage_of_both_versions() {
    let mut scenario = bad(Harm::Fails, 1.0);
    (scenario.troubles[0].strikes_old, scenario.troubles[0].during.end) = (true, 600.0);
    let mut world = World::new(Scenario { pause: 1.0, ..scenario }, 1);
    assert!(world.run_trial().phase.goes_on() && world.now > 600.0);
}

#[test]
fn a_verdict_outlasts_the_daemon_and_ends_with_an_order_or_an_edit() {
    let mut world = World::new(bad(Harm::Fails, 1.0), 1);
    let stopped = world.run_trial();
    let mut after = |change: &dyn Fn(&mut World)| {
        change(&mut world);
        world.run_until(world.now + 2.0);
        (world.status().phase, world.judge.decision.role_of("1"))
    };
    let order = |order: RolloutOrder, revision: &'static str| {
        move |world: &mut World| {
            let annotation = (RolloutOrder::ANNOTATION.to_owned(), order.value_for(revision));
            world.deploy.metadata.annotations = Some([annotation].into());
        }
    };
    assert_eq!(after(&World::restart_daemon), (stopped.phase, RolloutRole::Halted));
    assert_eq!(after(&order(RolloutOrder::Promote, "0")), (RolledBack, RolloutRole::Halted));
    assert_eq!(after(&order(RolloutOrder::Promote, "1")), (Promoted, RolloutRole::None));
    assert_eq!(after(&order(RolloutOrder::Abort, "1")), (RolledBack, RolloutRole::Halted));
    assert_eq!(after(&|world| world.edit("2")), (Observing, RolloutRole::OnTrial));
}

#[test]
fn a_new_daemon_does_not_take_a_busy_agent_for_idle() {
    let mut world = World::new(Scenario { callers: 1, pause: 1.0, ..Scenario::default() }, 1);
    for _ in 0..20 {
        world.restart_daemon();
        world.run_until(world.now + 3.0);
        assert!(!world.status().phase.goes_on(), "{:?}", world.status());
    }
}

#[test]
fn an_upgrade_from_brokers_with_no_split_goes_on_unless_a_version_was_halted() {
    let halted = json!({"version": "bad", "calls": 20, "failedCalls": 20});
    for (halted, expected) in [(Value::Null, Unjudged), (halted, Halted)] {
        let mut world = World::new(Scenario::default(), 1);
        world.restart_daemon();
        let candidate = json!({"revision": "1", "version": "new", "rollsBack": false});
        let status =
            json!({"candidate": candidate, "halted": halted, "replicas": 1, "readyReplicas": 1});
        world.deploy.status = serde_json::from_value(status).unwrap();
        let (report, now) =
            (LoadReport { ready: true, ..LoadReport::default() }, Default::default());
        world.judge.assess(&world.deploy, 1.0, now);
        world.judge.on_report(&report, now);
        world.judge.assess(&world.deploy, 1.0, now);
        assert_eq!(world.status().phase, expected);
    }
}
