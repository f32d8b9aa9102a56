//! Before its drain, a replica that is to go serves its live conversations and takes no new one.

use std::{
    rc::Rc,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::future::join_all;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::{
    config::limits,
    discovery::Discovery,
    load::WorkMeter,
    siblings::{Member, Question, SiblingClient},
    tasks::ReplicaTasks,
};

const CHECK_PERIOD: Duration = Duration::from_millis(100);
/// Between checks for a sibling, while the daemon is away.
const PING_PERIOD: Duration = Duration::from_secs(1);
const LAST_REPORT_TIME: Duration = Duration::from_secs(1);

pub(crate) struct Retirement {
    member: Arc<Member>,
    tasks: Arc<ReplicaTasks>,
    meter: Arc<WorkMeter>,
    /// Set when it begins to retire.
    pub(super) retires_by: OnceLock<Instant>,
    /// Cancelled when the drain is over, and then when the daemon has answered a report of that.
    pub(super) ended: CancellationToken,
    pub(super) end_reported: CancellationToken,
}

impl Retirement {
    pub(crate) fn new(
        member: Arc<Member>,
        tasks: Arc<ReplicaTasks>,
        meter: Arc<WorkMeter>,
    ) -> Self {
        let (retires_by, ended, end_reported) = Default::default();
        Self { member, tasks, meter, retires_by, ended, end_reported }
    }

    /// Takes from the hold what an earlier broker of this replica has used of it.
    pub(crate) fn resume(&self, elapsed: Duration) {
        let left = self.member.membership.hold.saturating_sub(elapsed);
        self.retires_by.get_or_init(|| Instant::now() + left);
    }

    /// Returns when the replica may drain, with the part of `propagation` that has yet to pass.
    pub(crate) async fn retire(&self, discovery: &Discovery, propagation: Duration) -> Duration {
        let (began, hold) = (Instant::now(), self.member.membership.hold);
        let deadline = *self.retires_by.get_or_init(|| began + hold);
        info!(
            conversations = self.tasks.table.live_conversations(),
            hold_seconds = deadline.duration_since(began).as_secs(),
            "retiring"
        );
        // Load balancers may send it new connections until this time.
        let mut gets_traffic_until = began + propagation;
        let wait = async {
            // After a restart, only the first plan says whether any other replica takes traffic.
            if self.tasks.is_restart {
                self.member.wait_for_daemon().await;
            }
            loop {
                let awaits_replacement = self.member.is_only_replica()
                    && !discovery.view().is_absent
                    && began.elapsed() < limits::REPLACEMENT_TIME;
                // A send in flight may yet end in a question for its caller.
                let is_in_use = self.meter.load_with_waiting() > 0
                    || self.tasks.table.has_live_conversation()
                    || !self.tasks.resumed.is_cancelled();
                if awaits_replacement {
                    gets_traffic_until = Instant::now() + propagation;
                } else if !is_in_use && Instant::now() >= gets_traffic_until {
                    return;
                }
                sleep(CHECK_PERIOD).await;
            }
        };
        tokio::select! {
            () = wait => {}
            () = tokio::time::sleep_until(deadline) => {}
            () = until_set_has_gone(&self.member) => warn!("neither a daemon nor a sibling is left; the set seems to have been deleted"),
        }
        gets_traffic_until.saturating_duration_since(Instant::now())
    }

    /// Returns if the set seems to have been deleted, and so its journal too.
    pub(crate) async fn until_set_has_gone(&self) {
        until_set_has_gone(&self.member).await;
    }

    /// Tells the siblings that this replica has left, so that none waits for it to answer.
    pub(crate) async fn announce_leaving(&self) {
        let left = Question::Left(self.member.id);
        ask_all(&new_client(&self.member), left, limits::OFFER_PING_TIME).await;
    }

    /// Call it when the drain is over.
    pub(crate) fn end(&self) {
        self.tasks.count_deadline();
        self.ended.cancel();
    }

    /// Waits until the daemon knows what [`Self::end`] has counted. No scrape would come in time.
    /// The daemon may list a new broker before that has a plan, and so has to hear of its end too.
    pub(crate) async fn report_end(&self) {
        if self.member.recent_plan().is_some() || self.member.is_waiting_for_daemon() {
            let _ = timeout(LAST_REPORT_TIME, self.end_reported.cancelled()).await;
        }
    }
}

/// A pod cannot tell the deletion of its set from its own. But with the set, the daemon and every
/// sibling that takes work have gone too, and no caller could reach a conversation through them.
async fn until_set_has_gone(member: &Arc<Member>) {
    let (began, client) = (Instant::now(), new_client(member));
    loop {
        sleep(PING_PERIOD).await;
        let last_plan = member.last_plan.lock().map_or(began, |plan| plan.at);
        if last_plan.elapsed() >= limits::DELETED_SET_TIME
            && !ask_all(&client, Question::Ping, limits::LOOKUP_TIME).await
        {
            return;
        }
    }
}

/// One that outlasts the drain's deadline.
fn new_client(member: &Arc<Member>) -> Rc<SiblingClient> {
    Rc::new(SiblingClient::new(member.clone(), CancellationToken::new()))
}

/// Whether any sibling says yes within `time`.
async fn ask_all(client: &Rc<SiblingClient>, question: Question, time: Duration) -> bool {
    let all = client.member.siblings.all();
    let asking = all
        .iter()
        .filter(|it| !it.has_left())
        .map(|it| timeout(time, SiblingClient::ask(client, it, question)));
    join_all(asking).await.into_iter().any(|reply| matches!(reply, Ok(Some(_))))
}
