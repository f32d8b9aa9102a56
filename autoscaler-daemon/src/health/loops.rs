//! Finds agents that call each other without end.
//!
//! The brokers stop such a loop at `maxHops` if they can tell which call has caused which. If they
//! cannot, it still shows: the calls within a cycle far outnumber those that enter it.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use kynomesh_proto::daemon::{LoadReport, PeerSends};

use crate::autoscaler::replicas::MISSING_AFTER;

const WINDOW: Duration = Duration::from_secs(30);
/// Fewer sends than this within a cycle say nothing.
const MIN_SENDS: u64 = 50;

/// The recent sends at one agent.
#[derive(Default)]
pub(crate) struct SendLog {
    /// By its id, each broker's last counts and when they came.
    brokers: BTreeMap<u64, (Sends, Duration)>,
    /// What each report has added, the oldest first.
    added: VecDeque<(Duration, Sends)>,
}

/// The sends at one agent.
#[derive(Clone, Default)]
pub(crate) struct Sends {
    all: PeerSends,
    by_peer: BTreeMap<String, PeerSends>,
}

/// Each agent's recent sends, by its name.
type Agents<'a> = BTreeMap<&'a str, Sends>;

fn add(sum: &mut PeerSends, now: &PeerSends, before: &PeerSends) {
    let grow = |sum: u64, now: u64, before| sum.saturating_add(now.saturating_sub(before));
    sum.begun = grow(sum.begun, now.begun, before.begun);
    sum.untraced = grow(sum.untraced, now.untraced, before.untraced);
    sum.refused = grow(sum.refused, now.refused, before.refused);
    sum.running = sum.running.saturating_add(now.running.saturating_sub(before.running));
}

impl Sends {
    /// Adds what `now` has more than `before`, after `pick` has chosen which counts to take.
    fn add(&mut self, now: &Self, before: &Self, pick: fn(&PeerSends) -> PeerSends) {
        add(&mut self.all, &pick(&now.all), &before.all);
        for (peer, counts) in &now.by_peer {
            let before = before.by_peer.get(peer).copied().unwrap_or_default();
            add(self.by_peer.entry(peer.clone()).or_default(), &pick(counts), &before);
        }
    }
}

impl SendLog {
    pub(crate) fn on_report(&mut self, report: &LoadReport, now: Duration) {
        let work = report.work.as_ref();
        let (begun, running) =
            work.map_or((0, 0), |it| (it.begun.unwrap_or_default().calls, it.inflight));
        let all = PeerSends { begun, running, ..PeerSends::default() };
        let counts = Sends { all, by_peer: report.peer_sends.clone().into_iter().collect() };
        let before =
            self.brokers.insert(report.id, (counts.clone(), now)).map(|(before, _)| before);
        // What a broker has counted long before this daemon heard of it is not recent.
        let is_new = report.uptime_seconds < WINDOW.as_secs_f64();
        if let Some(before) =
            before.or(is_new.then(Sends::default)).filter(|_| !counts.by_peer.is_empty())
        {
            let mut added = Sends::default();
            added.add(&counts, &before, |it| PeerSends { running: 0, ..*it });
            self.added.push_back((now, added));
        }
    }

    /// Those of the last [`WINDOW`], and those that run now.
    pub(crate) fn recent(&mut self, now: Duration) -> Sends {
        self.brokers.retain(|_, (_, at)| now <= *at + MISSING_AFTER);
        while self.added.pop_front_if(|(at, _)| *at + WINDOW < now).is_some() {}
        let (mut sum, none) = (Sends::default(), Sends::default());
        self.added.iter().for_each(|(_, added)| sum.add(added, &none, |it| *it));
        for (last, _) in self.brokers.values() {
            sum.add(last, &none, |it| PeerSends { running: it.running, ..PeerSends::default() });
        }
        sum
    }
}

/// Why `agent` is looping, if it is.
pub(crate) fn find_loop(agent: &str, agents: &Agents, max_hops: u32) -> Option<String> {
    let callers = &agents.get(agent)?.by_peer;
    let round = |caller: &str| path(agent, caller, agents).map(|it| [it, vec![agent]].concat());
    if let Some((caller, sends)) =
        callers.iter().filter(|(_, it)| it.refused > 0).max_by_key(|(_, it)| it.refused)
    {
        let (count, seconds) = (sends.refused, WINDOW.as_secs());
        let refusal = format!("maxHops ({max_hops}) has stopped {count} in {seconds} s");
        return Some(match round(caller) {
            Some(cycle) => format!("requests go round {}; {refusal}", cycle.join(" → ")),
            None => format!("requests from {caller} have passed too many agents; {refusal}"),
        });
    }
    let mut cycles =
        callers.iter().filter(|(_, it)| it.begun > 0).filter_map(|(caller, _)| round(caller));
    let cycle = cycles.find(|cycle| feeds_itself(&cycle[1..], agents, max_hops))?;
    Some(format!(
        "requests seem to go round {}; maxHops cannot stop them, since these agents pass on no trace context",
        cycle.join(" → ")
    ))
}

/// Whether over `max_hops` sends begin or run between these agents for each that enters.
fn feeds_itself(cycle: &[&str], agents: &Agents, max_hops: u32) -> bool {
    let (mut all, mut within, none) =
        (PeerSends::default(), PeerSends::default(), PeerSends::default());
    for sends in cycle.iter().filter_map(|agent| agents.get(agent)) {
        add(&mut all, &sends.all, &none);
        cycle
            .iter()
            .filter_map(|peer| sends.by_peer.get(*peer))
            .for_each(|it| add(&mut within, it, &none));
    }
    let outnumbers =
        |within: u64, all: u64| within / all.saturating_sub(within).max(1) > max_hops.into();
    within.begun >= MIN_SENDS
        && within.untraced >= within.begun / 10
        && (outnumbers(within.begun, all.begun)
            || outnumbers(within.running.into(), all.running.into()))
}

/// The shortest way by which recent sends have led from one agent to another, with both.
fn path<'a>(from: &'a str, to: &str, agents: &Agents<'a>) -> Option<Vec<&'a str>> {
    let (mut seen, mut next) = (vec![from], VecDeque::from([vec![from]]));
    while let Some(path) = next.pop_front() {
        let last = *path.last()?;
        if last == to {
            return Some(path);
        }
        for (callee, sends) in agents {
            if sends.by_peer.get(last).is_some_and(|it| it.begun > 0) && !seen.contains(callee) {
                seen.push(callee);
                next.push_back([&path[..], &[callee]].concat());
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `a` calls `b`, which calls `a` again. `outside` is what else comes to `a`.
    fn loop_at_a(each_way: PeerSends, outside: (u64, u32)) -> Option<String> {
        let at = |peer: &str, (begun, running): (u64, u32)| Sends {
            all: PeerSends {
                begun: each_way.begun + begun,
                running: each_way.running + running,
                ..each_way
            },
            by_peer: [(peer.to_owned(), each_way)].into(),
        };
        find_loop("a", &[("a", at("b", outside)), ("b", at("a", (0, 0)))].into(), 16)
    }

    #[test]
    fn a_cycle_is_a_loop_only_if_it_meets_the_limit_or_feeds_itself_unseen() {
        let untraced = PeerSends { begun: 900, untraced: 800, refused: 0, running: 3 };
        let seems =
            |it: Option<String>| it.is_some_and(|it| it.contains("seem to go round a → b → a"));
        assert!(seems(loop_at_a(untraced, (100, 3))));
        assert!(seems(loop_at_a(PeerSends { running: 90, ..untraced }, (900, 10))));
        assert_eq!(loop_at_a(untraced, (300, 3)), None);
        assert_eq!(loop_at_a(PeerSends { untraced: 0, ..untraced }, (1, 1)), None);

        let stopped = loop_at_a(PeerSends { begun: 8, refused: 1, ..PeerSends::default() }, (1, 0));
        assert_eq!(
            stopped.unwrap(),
            "requests go round a → b → a; maxHops (16) has stopped 1 in 30 s"
        );
    }
}
