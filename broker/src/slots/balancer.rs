//! Offers new conversations to siblings that are less busy than this replica, or that have the
//! version which a split has drawn.

use std::{rc::Rc, sync::Arc, time::Duration};

use tokio::time::sleep;

use super::advertised_load::AdvertisedLoad;
use crate::{
    admission::Cap,
    discovery::Discovery,
    net::{ProxyResult, Request},
    siblings::{Question, SiblingClient, Waited},
    tasks::Side,
    telemetry::Metrics,
};

/// How many siblings are offered a call that this replica should not take.
const OFFERS: usize = 3;
/// How often a waiting call looks for a better replica.
const CHECK_PERIOD: Duration = Duration::from_millis(500);

pub(crate) struct Balancer {
    pub(crate) siblings: Rc<SiblingClient>,
    pub(crate) load: AdvertisedLoad,
    pub(crate) cap: Arc<Cap>,
    pub(crate) discovery: Arc<Discovery>,
    pub(crate) metrics: Arc<Metrics>,
}

impl Balancer {
    /// Whether a new conversation might be better served by a sibling.
    pub(crate) fn may_offer(&self) -> bool {
        self.load.trial.is_on() || self.has_less_busy_sibling()
    }

    /// Offers a new conversation to the least busy sibling, and returns nothing if it is to stay here.
    ///
    /// Under a split its version is drawn first. It goes to the other only if no replica of that
    /// version takes it.
    pub(crate) async fn offer(&self, request: &mut Request) -> Option<ProxyResult> {
        let trial = &self.load.trial;
        if !trial.is_on() {
            return self.offer_to(Side::Old, Some(self.load_to_compare()), request).await;
        }
        for side in trial.draw(request.headers()) {
            let may_stay = side == trial.own_side() && self.is_open();
            let own_load = may_stay.then(|| self.load_to_compare());
            let result = self.offer_to(side, own_load, request).await;
            if result.is_some() || may_stay && trial.try_take(request.headers()) {
                return result;
            }
        }
        None
    }

    /// Returns when a waiting call should go to a sibling, with the load to compare that one's with.
    /// A call that `has_moved` already goes on only from a replica that takes no new work.
    pub(crate) async fn until_better_replica(&self, has_moved: bool) -> u32 {
        loop {
            sleep(CHECK_PERIOD).await;
            if self.has_less_busy_sibling() && !(has_moved && self.discovery.takes_new_work()) {
                return self.load_to_compare();
            }
        }
    }

    /// Offers a call that has `waited` here. That time counts at the sibling too.
    pub(crate) async fn hand_on(
        &self,
        load: u32,
        mut request: Request,
        waited: Duration,
    ) -> Option<ProxyResult> {
        self.metrics.handed_on.inc();
        Waited(waited).write_to(request.headers_mut());
        self.offer_to(self.load.trial.own_side(), Some(load), &mut request).await
    }

    fn has_less_busy_sibling(&self) -> bool {
        let (siblings, side) = (&self.siblings.member.siblings, self.load.trial.own_side());
        !siblings.is_empty()
            && siblings.least_loaded(side, Some(self.load_to_compare()), &[]).is_some()
    }

    fn is_open(&self) -> bool {
        self.discovery.takes_new_work() && !self.load.is_closed()
    }

    /// Offers a call to a sibling that has clearly less than `own_load`, or with none to any. A
    /// replica that should not take the call itself goes on to the next sibling.
    async fn offer_to(
        &self,
        side: Side,
        own_load: Option<u32>,
        request: &mut Request,
    ) -> Option<ProxyResult> {
        let (all, mut declined) = (&self.siblings.member.siblings, Vec::new());
        let load = own_load.unwrap_or(u32::MAX);
        while declined.len() < if load == u32::MAX { OFFERS } else { 1 } {
            let sibling = all.least_loaded(side, own_load, &declined)?;
            if let Some(result) =
                self.siblings.forward(&sibling, Question::Offer(load), request).await
            {
                self.metrics.forwarded_for_load.inc();
                return Some(result);
            }
            declined.push(sibling.id);
        }
        None
    }

    /// This replica's load, raised when it would rather not take new work.
    fn load_to_compare(&self) -> u32 {
        match self.load.get() {
            _ if !self.discovery.takes_new_work() => u32::MAX,
            // At a full cap, any sibling that has less is worth a try.
            load if self.cap.is_full() => load.saturating_add((load / 10).max(1)),
            load => load,
        }
    }
}
