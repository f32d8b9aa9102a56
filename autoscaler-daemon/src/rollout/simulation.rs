//! A rollout on simulated time: callers, one broker of each version with the real draw, brake and
//! log, and the real judge.

use std::{collections::BTreeMap, time::Duration};

use fastrand::Rng;
use kynomesh_api::{AgentDeploy, RolloutStatus};
use kynomesh_load::{
    split::{Brake, Draw},
    trial_log::{LoggedCall, TrialLog},
};
use kynomesh_proto::daemon::{CallState, LoadReport, Loads, Split, Work};
use serde_json::{Value, json};

use super::judge::RolloutJudge;

/// The second at which the spec is edited. The callers begin at 0.
pub(super) const EDIT_AT: f64 = 20.0;
const OLD: usize = 0;
const NEW: usize = 1;

/// What happens to a share of the calls.
#[derive(Clone, Copy, Debug)]
pub(super) enum Harm {
    Fails,
    Hangs,
    Slows(f64),
    /// Also ends the calls in flight at its start, as a lost connection to a provider does.
    Breaks,
}

/// Times are in seconds.
#[derive(Clone, Debug)]
pub(super) struct Trouble {
    pub(super) during: std::ops::Range<f64>,
    pub(super) harm: Harm,
    pub(super) share: f64,
    pub(super) strikes_old: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Scenario {
    pub(super) strategy: Value,
    /// Each sends a call, waits for it, and pauses.
    pub(super) callers: usize,
    pub(super) pause: f64,
    pub(super) timeout: f64,
    pub(super) median: f64,
    /// The standard deviation of the logarithm of a call's duration.
    pub(super) spread: f64,
    /// The share of the calls that both versions fail, and whether they do that at once.
    pub(super) failure_ratio: f64,
    pub(super) fails_fast: bool,
    /// Whether every call of the first caller fails.
    pub(super) has_bad_caller: bool,
    pub(super) troubles: Vec<Trouble>,
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            strategy: json!({}),
            callers: 10,
            pause: 0.0,
            timeout: f64::INFINITY,
            median: 0.3,
            spread: 0.3,
            failure_ratio: 0.0,
            fails_fast: true,
            has_bad_caller: false,
            troubles: Vec::new(),
        }
    }
}

enum Event {
    Send {
        caller: usize,
    },
    /// The caller is absent if it has given up.
    End {
        caller: Option<usize>,
        broker: usize,
        logged: Option<LoggedCall>,
        is_served: bool,
    },
    Report {
        broker: usize,
    },
    Assess,
    Break {
        share: f64,
    },
}

#[derive(Default)]
struct Broker {
    log: TrialLog,
    begun: u64,
    inflight: u32,
}

pub(super) struct World {
    scenario: Scenario,
    random: Rng,
    pub(super) deploy: AgentDeploy,
    pub(super) judge: RolloutJudge,
    /// By their time in microseconds, and a number that keeps them apart.
    events: BTreeMap<(u64, u64), Event>,
    pub(super) now: f64,
    brokers: [Broker; 2],
    pub(super) has_new_replica: bool,
    draw: Draw,
    brake: Brake,
    /// The calls since the edit, and those of them that the caller has seen fail.
    pub(super) calls: u32,
    pub(super) failed: u32,
}

impl World {
    pub(super) fn new(scenario: Scenario, seed: u64) -> Self {
        let spec = json!({"name": "a", "container": {}, "updateStrategy": scenario.strategy});
        let mut world = Self {
            random: Rng::with_seed(seed),
            deploy: AgentDeploy::new("s-a", serde_json::from_value(spec).unwrap()),
            judge: RolloutJudge::default(),
            events: BTreeMap::new(),
            now: 0.0,
            brokers: Default::default(),
            has_new_replica: false,
            draw: Draw::default(),
            brake: Brake::default(),
            calls: 0,
            failed: 0,
            scenario: scenario.clone(),
        };
        world.restart_daemon();
        let sends = (0..scenario.callers).map(|caller| Event::Send { caller });
        let reports = [OLD, NEW].map(|broker| Event::Report { broker });
        for event in sends.chain(reports).chain([Event::Assess]) {
            let delay = world.random.f64();
            world.schedule(delay, event);
        }
        for Trouble { during, harm, share, .. } in scenario.troubles {
            if matches!(harm, Harm::Breaks) {
                world.schedule(during.start, Event::Break { share });
            }
        }
        world.run_until(EDIT_AT);
        world.edit("1");
        world.run_until(EDIT_AT + 2.0);
        (world.has_new_replica, world.calls, world.failed) = (true, 0, 0);
        world
    }

    pub(super) fn edit(&mut self, revision: &str) {
        let candidate = json!({"revision": revision, "version": "1", "rollsBack": true});
        let status = json!({"candidate": candidate, "replicas": 2, "updatedReplicas": 1, "readyReplicas": 1});
        self.deploy.status = serde_json::from_value(status).unwrap();
    }

    pub(super) fn restart_daemon(&mut self) {
        self.judge = RolloutJudge::default();
        self.judge.set_idle_window(Duration::from_secs(300));
    }

    /// Has the callers go away for good.
    pub(super) fn stop_callers(&mut self) {
        self.scenario.callers = 0;
    }

    pub(super) fn status(&self) -> RolloutStatus {
        self.judge.decision.status.clone().unwrap()
    }

    /// Runs until the trial has ended, or for two hours.
    pub(super) fn run_trial(&mut self) -> RolloutStatus {
        while self.judge.decision.split.is_some() && self.now < 7200.0 {
            self.run_until(self.now + 1.0);
        }
        self.status()
    }

    pub(super) fn run_until(&mut self, end: f64) {
        while let Some(next) = self.events.first_entry().filter(|it| it.key().0 as f64 <= end * 1e6)
        {
            let ((micros, _), event) = next.remove_entry();
            self.now = micros as f64 / 1e6;
            self.handle(event);
        }
        self.now = end;
    }

    fn schedule(&mut self, delay: f64, event: Event) {
        self.events.insert((((self.now + delay) * 1e6) as u64, self.random.u64(..)), event);
    }

    fn time(&self) -> Duration {
        Duration::from_secs_f64(self.now + 1e6)
    }

    fn handle(&mut self, event: Event) {
        let now = self.time();
        match event {
            Event::Send { caller } if caller >= self.scenario.callers => {}
            Event::Send { caller } => self.send(caller),
            Event::End { caller, broker, logged, is_served } => {
                let state = if is_served { CallState::Served } else { CallState::Failed };
                logged
                    .into_iter()
                    .for_each(|it| self.brokers[broker].log.end(it, Some(state), now));
                self.brokers[broker].inflight -= 1;
                if is_served && broker == NEW {
                    self.brake.release();
                }
                if let Some(caller) = caller {
                    self.failed += u32::from(!is_served);
                    let pause = -self.scenario.pause * (1.0 - self.random.f64()).ln();
                    self.schedule(pause, Event::Send { caller });
                }
            }
            Event::Report { broker } => {
                if broker == OLD || self.has_new_replica {
                    let report = self.report(broker);
                    self.judge.on_report(&report, now);
                }
                self.schedule(1.0, event);
            }
            Event::Assess => {
                self.judge.assess(&self.deploy, 100.0, now);
                let (status, decision) =
                    (self.deploy.status.get_or_insert_default(), &self.judge.decision);
                (status.rollout, status.halted) =
                    (decision.status.clone(), decision.halted.clone());
                self.schedule(1.0, event);
            }
            Event::Break { share } => self.break_calls(share),
        }
    }

    fn report(&mut self, index: usize) -> LoadReport {
        let (now, broker) = (self.time(), &mut self.brokers[index]);
        let begun = Some(Loads { calls: broker.begun, ..Loads::default() });
        LoadReport {
            id: index as u64,
            version: index.to_string(),
            ready: true,
            uptime_seconds: self.now,
            work: Some(Work { inflight: broker.inflight, begun, ..Work::default() }),
            trial: Some(broker.log.report(now)),
            ..LoadReport::default()
        }
    }

    fn send(&mut self, caller: usize) {
        let (now, split) = (self.time(), self.judge.decision.split.clone());
        let goes_to_new = |Split { percent, allowance, .. }: &Split| {
            self.has_new_replica
                && self.draw.next(*percent, |below| self.random.u32(..below))
                && self.brake.try_take(*allowance, now)
        };
        let broker = if split.iter().any(goes_to_new) { NEW } else { OLD };
        let logged = split.and_then(|_| self.brokers[broker].log.begin(false, now));
        self.brokers[broker].begun += 1;
        self.brokers[broker].inflight += 1;
        self.calls += 1;

        let (seconds, is_served) = self.outcome(caller, broker);
        let gives_up = seconds > self.scenario.timeout;
        if gives_up {
            self.failed += 1;
            self.schedule(self.scenario.timeout, Event::Send { caller });
        }
        let caller = Some(caller).filter(|_| !gives_up);
        self.schedule(seconds, Event::End { caller, broker, logged, is_served });
    }

    /// How long a call takes, and whether it is served.
    fn outcome(&mut self, caller: usize, broker: usize) -> (f64, bool) {
        let (scenario, random) = (&self.scenario, &mut self.random);
        let normal = (0..12).map(|_| random.f64()).sum::<f64>() - 6.0;
        let mut seconds = scenario.median * (scenario.spread * normal).exp();
        let mut fails =
            random.f64() < scenario.failure_ratio || scenario.has_bad_caller && caller == 0;
        for Trouble { during, harm, share, strikes_old } in &scenario.troubles {
            if during.contains(&self.now)
                && (broker == NEW || *strikes_old)
                && random.f64() < *share
            {
                match harm {
                    Harm::Fails | Harm::Breaks => fails = true,
                    Harm::Hangs => seconds += during.end - self.now,
                    Harm::Slows(factor) => seconds *= factor,
                }
            }
        }
        (if fails && scenario.fails_fast { 0.02 } else { seconds }, !fails)
    }

    fn break_calls(&mut self, share: f64) {
        let is_broken = |_: &_, event: &mut Event| {
            matches!(event, Event::End { .. }) && self.random.f64() < share
        };
        for (_, mut event) in Vec::from_iter(self.events.extract_if(.., is_broken)) {
            if let Event::End { is_served, .. } = &mut event {
                *is_served = false;
            }
            self.schedule(0.0, event);
        }
    }
}
