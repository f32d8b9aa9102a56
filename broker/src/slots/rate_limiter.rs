//! Holds each caller to `callsPerMinute` over all replicas.
//!
//! One broker keeps each caller's count, and the others ask it. All choose it by the same hash of
//! the caller and the brokers' ids, so a replica that comes or goes moves only its own share of the
//! callers. Those start again from zero.

use std::{rc::Rc, sync::Arc, time::Duration};

use siphasher::sip::SipHasher13;
use tokio::time::{Instant, timeout};

use crate::{
    admission::{CallerKey, Cap, SendCounts},
    config::limits,
    net::{Request, Response},
    siblings::{Contact, NoRoomFor, Question, Sibling, SiblingClient},
};

#[derive(Clone)]
pub(crate) struct RateLimiter {
    pub(crate) cap: Arc<Cap>,
    pub(crate) counts: Arc<SendCounts>,
    /// Absent if the broker runs alone.
    pub(crate) siblings: Option<Rc<SiblingClient>>,
}

impl RateLimiter {
    /// Counts a send, or fails with the time until there is room for one.
    pub(crate) async fn count(&self, caller: CallerKey) -> Result<(), Duration> {
        if let Some(wait) = self.counts.known_refusal(caller) {
            return Err(wait);
        }
        let Some(reply) = self.ask_keeper(caller).await else { return self.count_here(caller) };
        let Some(NoRoomFor(wait)) = NoRoomFor::read_from(reply.headers()) else { return Ok(()) };
        self.counts.remember_refusal(caller, wait);
        Err(wait)
    }

    /// The reply to a sibling's [`Question::Count`].
    pub(crate) fn answer(&self, caller: CallerKey) -> Response {
        let mut reply = Response::default();
        if let Err(wait) = self.count_here(caller) {
            NoRoomFor(wait).write_to(reply.headers_mut());
        }
        reply
    }

    fn count_here(&self, caller: CallerKey) -> Result<(), Duration> {
        self.cap.calls_per_minute().map_or(Ok(()), |limit| self.counts.count(caller, limit))
    }

    /// Returns nothing if this broker keeps the count, or has to for lack of an answer.
    async fn ask_keeper(&self, caller: CallerKey) -> Option<Response> {
        let siblings = self.siblings.as_ref()?;
        let keeper = keeper_of(caller, siblings)?;
        let asking = siblings.send(&keeper, Question::Count(caller), Request::default());
        let asked_at = Instant::now();
        let Ok(reply) = timeout(limits::LOOKUP_TIME, asking).await else {
            siblings.start_pinging(&keeper, Contact::Failing(asked_at));
            return None;
        };
        reply?.ok().filter(|reply| reply.status().is_success())
    }
}

fn keeper_of(caller: CallerKey, siblings: &SiblingClient) -> Option<Arc<Sibling>> {
    let rank = |broker: u64| SipHasher13::new_with_keys(caller.0, broker).hash(&[]);
    let all = siblings.member.siblings.all();
    let first = all.iter().filter(|it| !it.is_unreachable()).max_by_key(|it| rank(it.id))?;
    (rank(first.id) > rank(siblings.member.id)).then(|| first.clone())
}
