//! Offers new conversations to siblings that are less busy than this replica.

use std::{rc::Rc, sync::Arc, time::Duration};

use tokio::time::sleep;

use super::advertised_load::AdvertisedLoad;
use crate::{
    admission::Cap,
    discovery::Discovery,
    net::{ProxyResult, Request},
    siblings::{Question, SiblingClient, Waited},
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
    pub(crate) fn has_less_busy_sibling(&self) -> bool {
        let siblings = &self.siblings.member.siblings;
        !siblings.is_empty() && siblings.least_loaded_below(self.load_to_compare(), &[]).is_some()
    }

    /// Offers a new conversation to the least busy sibling, and returns nothing if none takes it.
    pub(crate) async fn offer(&self, request: &mut Request) -> Option<ProxyResult> {
        self.offer_below(self.load_to_compare(), request).await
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
        self.offer_below(load, &mut request).await
    }

    /// A replica that should not take the call itself goes on to the next sibling.
    async fn offer_below(&self, load: u32, request: &mut Request) -> Option<ProxyResult> {
        let (all, mut declined) = (&self.siblings.member.siblings, Vec::new());
        while declined.len() < if load == u32::MAX { OFFERS } else { 1 } {
            let sibling = all.least_loaded_below(load, &declined)?;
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
