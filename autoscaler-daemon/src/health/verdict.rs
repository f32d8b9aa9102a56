//! From the facts about an agent to its verdict. The first rule that applies decides.

use std::time::Duration;

use kynomesh_api::{ProcessExit, RolloutPhase, RolloutStatus, Verdict, VerdictState};

use super::{
    calls::{CallCounts, FAILING_RATIO, MIN_BAD_CALLS, REFUSAL_WINDOW},
    service::ServiceTroubles,
};

const REFUSING_RATIO: f64 = 0.01;
/// From here on the replica's broker keeps calls away from it, so its share of failures says little.
const FAILURES_IN_A_ROW: u32 = 5;
/// How long a process that has exited more than once counts as crashing after it has recovered.
const CRASH_TIME: Duration = Duration::from_secs(120);
/// How long a replica may be silent or unready. Shorter gaps are a normal part of scaling.
const GAP_TIME: Duration = Duration::from_secs(5);
const SATURATED_TIME: Duration = Duration::from_secs(10);
/// The most replicas that a sentence names.
const MAX_NAMES: usize = 3;

/// Each `…_for` is the time for which something has held without a break.
pub(super) struct Facts<'a> {
    pub(super) desired: u32,
    pub(super) ready: u32,
    /// Those that report and do not drain.
    pub(super) replicas: Vec<ReplicaFacts<'a>>,
    /// Those that have stopped reporting without a drain.
    pub(super) silent: Vec<&'a str>,
    pub(super) reports_missing_for: Option<Duration>,
    /// Whether the daemon has only just started, so that brokers may not have found it yet.
    pub(super) is_daemon_new: bool,
    /// It begins anew whenever one more becomes ready.
    pub(super) lacks_replicas_for: Option<Duration>,
    pub(super) start_timeout: Duration,
    pub(super) saturated_for: Option<Duration>,
    pub(super) recent: CallCounts,
    /// The calls within [`REFUSAL_WINDOW`].
    pub(super) offered: CallCounts,
    pub(super) service: ServiceTroubles<'a>,
    /// With the time since then.
    pub(super) last_exit: Option<(&'a ProcessExit, Duration)>,
    /// Why a pod cannot start, if the controller knows, and it is not a crash.
    pub(super) pod_problem: Option<&'a str>,
    pub(super) rollout: Option<&'a RolloutStatus>,
    pub(super) looping: Option<&'a str>,
}

pub(super) struct ReplicaFacts<'a> {
    pub(super) name: &'a str,
    pub(super) version: &'a str,
    pub(super) recent: CallCounts,
    pub(super) failures_in_a_row: u32,
    /// Only for one that has been ready before.
    pub(super) unready_for: Option<Duration>,
}

type Rule = fn(&Facts) -> Option<String>;

/// Whether what a rule finds may be the effect of a peer's trouble.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Own,
    MaybePeer,
}

const RULES: &[(VerdictState, Origin, Rule)] = &[
    (VerdictState::Failing, Origin::Own, |facts| rollout_in(RolloutPhase::Halted, facts)),
    (VerdictState::Failing, Origin::Own, |facts| facts.pod_problem.map(str::to_owned)),
    (VerdictState::Crashing, Origin::Own, crash),
    (VerdictState::Looping, Origin::Own, |facts| facts.looping.map(str::to_owned)),
    (VerdictState::Failing, Origin::MaybePeer, failed_calls),
    (VerdictState::Failing, Origin::Own, lost_readiness),
    (VerdictState::Failing, Origin::MaybePeer, |facts| facts.service.agent_failures.clone()),
    (VerdictState::Failing, Origin::MaybePeer, hung_sends),
    (VerdictState::NotReporting, Origin::Own, missing_reports),
    (VerdictState::Failing, Origin::Own, start_timeout),
    (VerdictState::Failing, Origin::Own, |facts| facts.service.broker_failures.clone()),
    (VerdictState::Refusing, Origin::MaybePeer, refusals),
    (VerdictState::Refusing, Origin::MaybePeer, |facts| facts.service.refusals.clone()),
    (VerdictState::Refusing, Origin::Own, |facts| facts.service.denials.clone()),
    (VerdictState::Saturated, Origin::MaybePeer, saturation),
    (VerdictState::RolledBack, Origin::Own, |facts| rollout_in(RolloutPhase::RolledBack, facts)),
    (VerdictState::Starting, Origin::Own, start),
];

/// Also says whether a peer's trouble could cause it.
pub(super) fn verdict(facts: &Facts) -> (Verdict, bool) {
    let found =
        RULES.iter().find_map(|(state, origin, rule)| Some((*state, *origin, rule(facts)?)));
    let (state, origin, cause) =
        found.unwrap_or_else(|| (VerdictState::Healthy, Origin::Own, ready_replicas(facts)));
    (Verdict { state, cause }, origin == Origin::MaybePeer)
}

fn rollout_in(phase: RolloutPhase, facts: &Facts) -> Option<String> {
    facts.rollout.filter(|it| it.phase == phase).map(RolloutStatus::describe)
}

fn crash(facts: &Facts) -> Option<String> {
    let (ProcessExit { replica, container, code, restarts, has_recovered, .. }, age) =
        facts.last_exit?;
    let restarted = match restarts {
        0 => String::new(),
        1 => ", and has been restarted once".to_owned(),
        _ => format!(", and has been restarted {restarts} times"),
    };
    (!has_recovered || *restarts >= 2 && age < CRASH_TIME)
        .then(|| format!("the {container} process of {replica} exited with code {code}{restarted}"))
}

fn is_failing(calls: CallCounts) -> bool {
    calls.failed >= MIN_BAD_CALLS && calls.failure_ratio() >= FAILING_RATIO
}

/// Blames a version or some replicas only if the others are seen to do much better.
fn failed_calls(facts: &Facts) -> Option<String> {
    let keeps_failing =
        |it: &ReplicaFacts| it.failures_in_a_row >= FAILURES_IN_A_ROW && it.recent.failed > 0;
    let is_sick = |it: &&ReplicaFacts| {
        keeps_failing(it) || is_failing(it.recent) && it.recent.failure_ratio() >= 0.5
    };
    let (sick, others): (Vec<_>, Vec<_>) = facts.replicas.iter().partition(is_sick);
    let others: Vec<_> = others.into_iter().filter(|it| it.recent.ended > 0).collect();
    let Some(first) = sick.first().filter(|_| !others.is_empty()) else {
        let CallCounts { failed, ended, .. } = facts.recent;
        return (is_failing(facts.recent) || !sick.is_empty())
            .then(|| format!("{failed} of the last {ended} calls failed{}", on_version(facts)));
    };
    let names = list(sick.iter().map(|it| it.name));
    let is_version = |it: &&ReplicaFacts| it.version == first.version;
    Some(
        match !first.version.is_empty()
            && sick.iter().all(is_version)
            && !others.iter().any(is_version)
        {
            true => format!(
                "calls fail on version {} ({names}), and succeed on the other",
                first.version
            ),
            false => format!("calls fail on {names}, and succeed on the other replicas"),
        },
    )
}

/// Names the version that has failed the most calls, if it has a name.
fn on_version(facts: &Facts) -> String {
    let worst = facts.replicas.iter().max_by_key(|it| it.recent.failed);
    let version = worst.map(|it| it.version).filter(|version| !version.is_empty());
    version.map(|version| format!(", on version {version}")).unwrap_or_default()
}

fn hung_sends(facts: &Facts) -> Option<String> {
    let (what, replicas) = facts.service.hung_sends.as_ref()?;
    Some(format!("on {}, {what}", list(replicas.iter().copied())))
}

fn lost_readiness(facts: &Facts) -> Option<String> {
    let names =
        list(facts.replicas.iter().filter(|it| it.unready_for >= Some(GAP_TIME)).map(|it| it.name));
    (!names.is_empty()).then(|| format!("the health check has stopped passing on {names}"))
}

fn missing_reports(facts: &Facts) -> Option<String> {
    let is_excused = facts.is_daemon_new && facts.silent.is_empty();
    let (reporting, ready) = (facts.replicas.len(), facts.ready);
    (facts.reports_missing_for >= Some(GAP_TIME) && !is_excused).then(|| match &facts.silent[..] {
        [] => format!(
            "{reporting} of {ready} ready replicas report; see that they can reach the daemon"
        ),
        silent => format!("no report comes from {}", list(silent.iter().copied())),
    })
}

fn start_timeout(facts: &Facts) -> Option<String> {
    (facts.lacks_replicas_for >= Some(facts.start_timeout)).then(|| {
        let seconds = facts.start_timeout.as_secs();
        format!("{} after {seconds} s; the log of a broker says why", ready_replicas(facts))
    })
}

fn refusals(facts: &Facts) -> Option<String> {
    let CallCounts { refused, ended, .. } = facts.offered;
    let (offered, seconds) = (refused.saturating_add(ended), REFUSAL_WINDOW.as_secs());
    (refused >= MIN_BAD_CALLS && refused as f64 >= REFUSING_RATIO * offered as f64).then(|| {
        format!("{refused} of {offered} calls in {seconds} s were refused at rateLimit.maxInFlight")
    })
}

fn saturation(facts: &Facts) -> Option<String> {
    (facts.saturated_for >= Some(SATURATED_TIME))
        .then(|| format!("its load is above its capacity, and scale.max is {}", facts.desired))
}

fn start(facts: &Facts) -> Option<String> {
    match facts.ready < facts.desired {
        true => Some(ready_replicas(facts)),
        false => (facts.desired > 0 && facts.is_daemon_new && facts.replicas.is_empty())
            .then(|| "its replicas have yet to report".to_owned()),
    }
}

fn ready_replicas(Facts { ready, desired, .. }: &Facts) -> String {
    match desired {
        0 => "it has no replica, and needs none".to_owned(),
        _ => format!("{} of {desired} replicas are ready", ready.min(desired)),
    }
}

fn list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: Vec<_> = names.collect();
    match names.split_at(names.len().min(MAX_NAMES)) {
        (named, []) => named.join(", "),
        (named, more) => format!("{} and {} more", named.join(", "), more.len()),
    }
}
