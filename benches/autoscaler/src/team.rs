//! Plays a trace of requests through agents that call each other.
//!
//! An agent does its own work, then calls all its peers at once, and answers when they all have. A
//! call that waits for its peers counts against its replica's knee like any other.

use fastrand::Rng;

use crate::{
    Outcome, Policy,
    fleet::Fleet,
    replica::{Conditions, Quirks},
    trace::Call,
};

/// Calls between agents are made and answered this many times a second.
const STEPS: u32 = 10;

/// Who calls whom.
pub struct Team {
    /// Its name in the benchmark's table.
    pub name: &'static str,
    /// For each agent after the entry, the earlier agent that calls it.
    callers: &'static [usize],
}

/// The teams that the benchmark plays.
pub const TEAMS: [Team; 5] = [
    Team { name: "chain of 3", callers: &[0, 1] },
    Team { name: "chain of 5", callers: &[0, 1, 2, 3] },
    Team { name: "fan-out of 3", callers: &[0, 0] },
    Team { name: "fan-out of 5", callers: &[0, 0, 0, 0] },
    Team { name: "tree of 5", callers: &[0, 0, 1, 1] },
];

/// One request's part at one agent.
#[derive(Clone, Copy)]
struct Part {
    work: f64,
    unanswered_peers: usize,
}

impl Team {
    /// How many agents it has.
    pub fn size(&self) -> usize {
        self.callers.len() + 1
    }

    fn peers(&self, agent: usize) -> impl Iterator<Item = usize> {
        (1..self.size()).filter(move |peer| self.callers[peer - 1] == agent)
    }

    /// The seconds that a request takes from this agent on, if no replica slows down.
    fn best_time(&self, agent: usize, parts: &[Part]) -> f64 {
        parts[agent].work
            + self.peers(agent).map(|it| self.best_time(it, parts)).fold(0.0, f64::max)
    }

    /// A request's work at a peer is that of another call of the trace.
    fn parts(&self, call: &Call, trace: &[Call], rng: &mut Rng) -> Vec<Part> {
        let part = |agent| Part {
            work: if agent == 0 { call.work } else { trace[rng.usize(..trace.len())].work },
            unanswered_peers: self.peers(agent).count(),
        };
        (0..self.size()).map(part).collect()
    }

    /// A request is missed if it takes over twice its best time. The outcome has no timeline.
    pub fn simulate<P: Policy>(
        &self,
        trace: &[Call],
        (knee, startup, seed): (f64, f64, u64),
        new_policy: impl Fn() -> P,
    ) -> Outcome {
        let (mut rng, conditions) = (Rng::with_seed(seed), Conditions { knee, slowness: 1.0 });
        let mut requests = Vec::from_iter(trace.iter().map(|it| self.parts(it, trace, &mut rng)));
        let quirks = Quirks { waits_for_peers: true, ..Quirks::NONE };
        let mut fleets = Vec::from_iter((0..self.size()).map(|_| Fleet::new(quirks, startup)));
        let mut policies = Vec::from_iter((0..self.size()).map(|_| new_policy()));
        let mut arrivals = trace.iter().copied().zip(0..).peekable();
        let (mut second, mut misses) = (0.0, 0);
        while arrivals.peek().is_some() || fleets[0].inflight() > 0 {
            fleets
                .iter_mut()
                .zip(&policies)
                .for_each(|(it, policy)| it.begin_second(second, policy));
            for now in (1..=STEPS).map(|step| second + f64::from(step) / f64::from(STEPS)) {
                while let Some(arrival) = arrivals.next_if(|(call, _)| call.at < now) {
                    fleets[0].place(arrival, conditions, &policies[0], &mut rng);
                }
                fleets.iter_mut().for_each(|fleet| fleet.run_until(now, conditions));
                for (agent, request) in take_worked(&mut fleets) {
                    let parts = &mut requests[request];
                    for peer in self.peers(agent) {
                        let call = Call { at: now, work: parts[peer].work };
                        fleets[peer].place((call, request), conditions, &policies[peer], &mut rng);
                    }
                    if self.answer(agent, request, parts, &mut fleets) {
                        misses +=
                            usize::from(now - trace[request].at > 2.0 * self.best_time(0, parts));
                    }
                }
            }
            second += 1.0;
            for agent in 0..self.size() {
                P::inform(&mut policies, agent, &Vec::from_iter(self.peers(agent)));
                fleets[agent].scale(second, &mut policies[agent]);
            }
        }
        Outcome {
            misses: 100.0 * misses as f64 / trace.len() as f64,
            cost: fleets.iter().map(|fleet| fleet.cost).sum(),
            ..Outcome::default()
        }
    }

    /// Ends the agent's call if it waits for no peer, and then its caller's in the same way. Returns
    /// whether the entry has answered.
    fn answer(
        &self,
        agent: usize,
        request: usize,
        parts: &mut [Part],
        fleets: &mut [Fleet],
    ) -> bool {
        if parts[agent].unanswered_peers > 0 {
            return false;
        }
        fleets[agent].replicas.iter_mut().for_each(|replica| replica.answer(request));
        let Some(caller) = agent.checked_sub(1).map(|at| self.callers[at]) else { return true };
        parts[caller].unanswered_peers -= 1;
        self.answer(caller, request, parts, fleets)
    }
}

/// Each agent and request whose own work has just ended.
fn take_worked(fleets: &mut [Fleet]) -> Vec<(usize, usize)> {
    let mut worked = Vec::new();
    for (agent, fleet) in fleets.iter_mut().enumerate() {
        let requests = fleet.replicas.iter_mut().flat_map(|replica| replica.worked.drain(..));
        worked.extend(requests.map(|request| (agent, request)));
    }
    worked
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Knative, Production, families::FAMILIES};

    #[test]
    fn a_chain_under_spikes_misses_under_a_third_as_many_requests_as_with_knative_told_each_knee() {
        let family = FAMILIES.iter().find(|it| it.name == "spiky").unwrap();
        let (mut ours, mut told) = (0.0, 0.0);
        for seed in 1..=2 {
            let (trace, setting) = (family.team_trace(seed), (16.0, 15.0, seed));
            ours += TEAMS[0].simulate(&trace, setting, Production::default).misses;
            told += TEAMS[0].simulate(&trace, setting, || Knative::new(0.8 * 16.0)).misses;
        }
        assert!(ours < told / 3.0, "{ours} {told}");
    }
}
