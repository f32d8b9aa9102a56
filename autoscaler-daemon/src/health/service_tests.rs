use std::time::Duration;

use kynomesh_api::{AgentDeploy, VerdictState, VerdictState::*};
use kynomesh_load::meter::{Meter, StartedCall};
use kynomesh_proto::{
    daemon::{HeldCalls, LoadReport, Traffic},
    unserved::*,
};
use serde_json::json;

use super::monitor::{Health, HealthMonitor};

const NEVER: u64 = u64::MAX;

/// An agent with one replica, whose broker reports each second.
struct Agent {
    monitor: HealthMonitor,
    deploy: AgentDeploy,
    report: LoadReport,
    meter: Meter,
    /// Each with the second in which it is served.
    running: Vec<(StartedCall, u64)>,
    second: u64,
}

impl Agent {
    fn new() -> Self {
        let spec = json!({"name": "a", "container": {}, "replicas": 1});
        let deploy = json!({"metadata": {}, "spec": spec, "status": {"readyReplicas": 1}});
        let mut agent = Self {
            monitor: HealthMonitor::default(),
            deploy: serde_json::from_value(deploy).unwrap(),
            report: LoadReport {
                replica: "a-0".into(),
                ready: true,
                results: Some(Default::default()),
                ..LoadReport::default()
            },
            meter: Meter::default(),
            running: Vec::new(),
            second: 0,
        };
        agent.tick();
        agent
    }

    /// One that has served many sends of a second, until just now.
    fn with_history() -> Self {
        let mut agent = Self::new();
        assert_eq!(agent.first_trouble(60, |it| it.send(1, 1)), None);
        agent.tick();
        agent
    }

    fn now(&self) -> Duration {
        Duration::from_secs(self.second)
    }

    fn traffic(&mut self) -> &mut Traffic {
        self.report.transports.entry("rest".into()).or_default()
    }

    fn send(&mut self, calls: u64, seconds: u64) {
        for _ in 0..calls {
            self.running.push((self.meter.begin(self.now()), self.second.saturating_add(seconds)));
            self.traffic().requests += 1;
        }
    }

    /// Sends that get to the agent, and end at once.
    fn answer_with(&mut self, reason: &str, calls: u64) {
        for _ in 0..calls {
            let call = self.meter.begin(self.now());
            self.meter.end(call, self.now(), false);
            self.report.results.as_mut().unwrap().add(Duration::ZERO, None);
            self.traffic().requests += 1;
        }
        self.count(reason, calls);
    }

    fn count(&mut self, reason: &str, calls: u64) {
        *self.report.unserved.entry(reason.into()).or_default() += calls;
    }

    fn tick(&mut self) -> Health {
        self.second += 1;
        let now = self.now();
        for (call, _) in self.running.extract_if(.., |(_, end)| *end <= now.as_secs()) {
            self.report.results.as_mut().unwrap().add(now - call.began_at(), Some(true));
            self.meter.end(call, now, true);
        }
        self.report.work = Some(self.meter.read(now));
        self.monitor.on_report(&self.report, now);
        self.monitor.assess(&self.deploy, false, now)
    }

    /// Does `calls` in each second, until there is trouble. Returns after how many, and which.
    fn first_trouble(&mut self, seconds: u64, calls: impl Fn(&mut Self)) -> Trouble {
        (1..=seconds).find_map(|second| {
            calls(self);
            let verdict = self.tick().verdict;
            verdict.state.is_trouble().then_some((second, verdict.state, verdict.cause))
        })
    }

    fn assert_recovers(&mut self) {
        let is_healthy = |_| {
            self.send(2, 1);
            self.tick().verdict.state == Healthy
        };
        assert!((0..31).any(is_healthy));
    }
}

type Trouble = Option<(u64, VerdictState, String)>;

#[track_caller]
fn assert_trouble(trouble: Trouble, within: u64, expected: VerdictState, words: &str) {
    let (seconds, state, cause) = trouble.unwrap_or_else(|| panic!("no trouble for {words}"));
    let is_expected = seconds <= within && state == expected && cause.contains(words);
    assert!(is_expected, "{state:?} after {seconds} s: {cause}");
}

#[test]
fn each_reason_but_a_callers_own_is_trouble_within_a_minute_if_it_strikes_every_call() {
    for reason in &REASONS {
        for mut agent in [Agent::new(), Agent::with_history()] {
            let trouble = agent.first_trouble(60, |it| match reason.kind {
                Kind::AgentFailure | Kind::AgentError | Kind::Canceled | Kind::CallerLeft => {
                    it.answer_with(reason.name, 1)
                }
                _ => it.count(reason.name, 1),
            });
            match reason.kind {
                Kind::CallersOwn => assert_eq!(trouble, None),
                Kind::NoRoom | Kind::CallerAtLimit | Kind::CallerLeftQueue | Kind::Denied => {
                    assert_trouble(trouble, 60, Refusing, reason.name)
                }
                _ => assert_trouble(trouble, 60, Failing, reason.name),
            }
            agent.assert_recovers();
        }
    }
}

#[test]
fn a_few_of_any_reason_among_good_calls_are_counted_and_are_no_trouble() {
    for reason in &REASONS {
        let mut agent = Agent::new();
        let trouble = agent.first_trouble(400, |it| {
            it.send(30, 1);
            it.count(reason.name, u64::from(it.second % 10 == 0));
        });
        let unserved = agent.tick().service.unserved;
        assert_eq!((trouble, unserved[0].recent, unserved[0].total), (None, 30, 40), "{reason:?}");
    }
}

#[test]
fn a_flood_of_one_callers_mistakes_is_no_trouble_while_another_is_served() {
    for reason in [AGENT_ERROR, "UNAUTHENTICATED", TASK_CANCELED] {
        // Short sends now and then, and long ones with no history.
        for (period, seconds) in [(20, 1), (600, 600)] {
            let mut agent = Agent::new();
            agent.send(1, seconds);
            agent.first_trouble(5, |_| ());
            let trouble = agent.first_trouble(700, |it| {
                it.send(u64::from(it.second % period == 0), seconds);
                it.answer_with(reason, 20);
            });
            assert_eq!(trouble, None, "{reason} {period}");
        }
    }
}

#[test]
fn a_burst_of_strangers_at_an_idle_agent_is_no_trouble() {
    let mut agent = Agent::new();
    agent.count("UNAUTHENTICATED", 500);
    assert_eq!(agent.first_trouble(400, |_| ()), None);
}

#[test]
fn sends_that_hang_are_trouble_soon_with_a_history_and_in_the_end_without() {
    let cases = [
        (Agent::with_history(), 3, 42, "on a-0, 3 sends have run for over 40 s, and the longest"),
        (Agent::with_history(), 1, 2050, "1 send has run for over 1800 s"),
        (Agent::new(), 10, 2050, "none has been served yet"),
    ];
    for (mut agent, sends, within, words) in cases {
        agent.send(sends, NEVER);
        assert_eq!(agent.first_trouble(within * 4 / 5, |_| ()), None);
        assert_trouble(agent.first_trouble(within, |_| ()), within / 5 + 1, Failing, words);
        assert!((0..600).all(|_| agent.tick().verdict.state == Failing));
        assert_eq!(agent.tick().service.overdue_sends, sends);
    }
}

#[test]
fn long_work_is_no_trouble() {
    let every_minute = |it: &mut Agent| it.send(u64::from(it.second.is_multiple_of(60)), 600);
    assert_eq!(Agent::new().first_trouble(3000, every_minute), None);

    let mut agent = Agent::with_history();
    agent.send(5, 600);
    assert_eq!(agent.first_trouble(700, |it| it.send(u64::from(it.second % 10 == 0), 1)), None);
    // By now it has shown that it may take so long.
    agent.send(5, 600);
    assert_eq!(agent.first_trouble(700, |_| ()), None);

    let mut agent = Agent::with_history();
    agent.send(5, 3000);
    assert_eq!(agent.first_trouble(3000, |it| it.traffic().stream_messages += 1), None);
}

#[test]
fn tasks_that_never_end_among_good_ones_are_trouble_only_if_they_are_many() {
    for (period, is_trouble) in [(5, true), (50, false)] {
        let trouble = Agent::new().first_trouble(4000, |it| {
            it.send(1, if it.second % period == 0 { NEVER } else { 1 });
        });
        assert_eq!(trouble.is_some(), is_trouble, "{trouble:?}");
    }
}

#[test]
fn what_the_activator_counts_is_trouble_for_an_agent_with_no_replica() {
    let (mut monitor, mut deploy) = (HealthMonitor::default(), Agent::new().deploy);
    (deploy.spec.replicas, deploy.status) = (Some(0), None);
    let report = |calls| HeldCalls {
        unserved: [(OVERLOADED.to_owned(), calls)].into(),
        ..HeldCalls::default()
    };
    monitor.on_activator_report(&report(7), &report(57), Duration::ZERO);
    let verdict = monitor.assess(&deploy, false, Duration::ZERO).verdict;
    assert_trouble(Some((0, verdict.state, verdict.cause)), 0, Refusing, "50 of the last 50");
}
