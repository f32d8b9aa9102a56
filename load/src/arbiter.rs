//! The daemon as the arbiter of new contexts: it tells a broker which siblings it need not ask.
//!
//! A broker **promises** that the arbiter knows of each context that it has or claims. It sends a
//! filter of those that it has, and names each later claim in a query before it takes the context.
//! So a sibling whose promise holds, and whose filter lacks an id, does not have that context.
//!
//! A promise is a lease. The broker keeps it for [`PROMISE_TIME`] after the report that renews it.
//! The arbiter trusts it for as long after the report before that one, which is surely earlier.

use std::{collections::BTreeMap, time::Duration};

use kynomesh_proto::daemon::{Brokers, OwnerHints, OwnerQuery, Promise};

use crate::context_filter::ContextFilter;

/// It outlasts two periods of reports, and some delay.
pub const PROMISE_TIME: Duration = Duration::from_millis(3500);
/// Promises are wanted for so long after a caller has chosen a context.
const WANTED_TIME: Duration = Duration::from_secs(3600);

/// For the brokers of one agent. All times are on one monotonic clock.
#[derive(Default)]
pub struct Arbiter {
    brokers: BTreeMap<u64, Broker>,
    last_claim_at: Option<Duration>,
}

struct Broker {
    joined_at: Duration,
    last_report: u64,
    reported_at: Duration,
    promise: Option<HeldPromise>,
}

struct HeldPromise {
    id: u64,
    filter: ContextFilter,
    /// The broker has renewed it after it had a plan of this time.
    since: Option<Duration>,
}

impl Arbiter {
    /// Takes a broker's report of this number. One with no promise ends the one before.
    pub fn on_report(&mut self, broker: u64, number: u64, promise: Option<Promise>, now: Duration) {
        let new = Broker { joined_at: now, last_report: number, reported_at: now, promise: None };
        let broker = self.brokers.entry(broker).or_insert(new);
        let held = broker.promise.take();
        broker.promise = promise.and_then(|Promise { id, filter, seen_plan }| {
            let renewed = (seen_plan == broker.last_report).then_some(broker.reported_at);
            let since = renewed.or(held.as_ref().and_then(|it| it.since));
            let filter = match held {
                Some(held) if held.id == id => held.filter,
                _ => ContextFilter::from_bytes(filter)?,
            };
            Some(HeldPromise { id, filter, since })
        });
        (broker.last_report, broker.reported_at) = (number, now);
    }

    /// Call it when plans no longer list the broker.
    pub fn remove(&mut self, broker: u64) {
        self.brokers.remove(&broker);
    }

    /// Whether callers choose their contexts, so that promises spare questions.
    pub fn wants_promises(&self, now: Duration) -> bool {
        self.last_claim_at.is_some_and(|at| now.saturating_sub(at) < WANTED_TIME)
    }

    /// The id of the promise that it holds of this broker, or 0.
    pub fn promise_of(&self, broker: u64) -> u64 {
        self.brokers.get(&broker).and_then(|it| it.promise.as_ref()).map_or(0, |it| it.id)
    }

    /// Records the query's claims, and fills in all of the reply but the likely owners.
    pub fn answer(&mut self, query: &OwnerQuery, now: Duration) -> OwnerHints {
        let Some(asker) = self.brokers.get_mut(&query.asker) else { return OwnerHints::default() };
        if !query.claims.is_empty() {
            self.last_claim_at = Some(now);
        }
        if let Some(promise) = &mut asker.promise {
            query.claims.iter().for_each(|id| promise.filter.insert(*id));
        }
        // A sibling has to know the asker. If it lost the arbiter later, it would not ask it otherwise.
        let joined_at = asker.joined_at;
        let holds = |since: Duration| joined_at < since && now < since + PROMISE_TIME;
        let siblings = self.brokers.iter().filter(|(id, _)| **id != query.asker);
        let promises = siblings.filter_map(|(id, it)| Some((*id, it.promise.as_ref()?)));
        let promises: Vec<_> = promises.filter(|(_, it)| it.since.is_some_and(holds)).collect();
        let may_have = |id: &u64| {
            let matching = promises.iter().filter(|(_, it)| it.filter.may_have(*id));
            Brokers { ids: matching.map(|(broker, _)| *broker).collect() }
        };
        OwnerHints {
            brokers: Vec::new(),
            promised: promises.iter().map(|(broker, _)| *broker).collect(),
            may_have: query.ids.iter().map(may_have).collect(),
            askers_promise: self.promise_of(query.asker),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_renewal_that_was_held_up_is_trusted_no_longer_than_its_broker_keeps_it() {
        let (mut arbiter, at) = (Arbiter::default(), Duration::from_secs);
        let query = OwnerQuery { asker: 1, ..OwnerQuery::default() };
        let filter = ContextFilter::of(&[]).into_bytes();
        arbiter.on_report(1, 1, None, at(0));
        arbiter.on_report(2, 1, None, at(1));
        arbiter.on_report(2, 2, Some(Promise { id: 2, filter, seen_plan: 1 }), at(2));
        assert_eq!(arbiter.answer(&query, at(2)).promised, [2]);
        // It was sent at 3 seconds, and so binds until 6.5.
        arbiter.on_report(2, 3, Some(Promise { id: 2, filter: Vec::new(), seen_plan: 2 }), at(5));
        assert_eq!(arbiter.answer(&query, at(5)).promised, [2]);
        assert!(arbiter.answer(&query, at(7)).promised.is_empty());
    }
}
