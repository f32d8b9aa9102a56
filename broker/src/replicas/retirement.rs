//! Before its drain, a replica that is to go serves its live conversations and takes no new one.

use std::{rc::Rc, sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{protocol::Question, replica::Replica, sibling_client::SiblingClient};
use crate::{config::limits, discovery::Discovery};

const CHECK_PERIOD: Duration = Duration::from_millis(100);
/// Between checks for a sibling, while the daemon is away.
const PING_PERIOD: Duration = Duration::from_secs(1);

/// Returns when the replica may drain, with the part of `propagation` that has yet to pass.
pub(crate) async fn retire(
    replica: &Arc<Replica>,
    discovery: &Discovery,
    propagation: Duration,
) -> Duration {
    let (began, hold) = (Instant::now(), replica.tasks.hold);
    let deadline = *replica.retires_by.get_or_init(|| began + hold);
    info!(
        conversations = replica.tasks.live_conversations(),
        hold_seconds = hold.as_secs(),
        "retiring"
    );
    // Load balancers may send it new connections until this time.
    let mut gets_traffic_until = began + propagation;
    let wait = async {
        loop {
            let awaits_replacement = replica.is_only_replica()
                && !discovery.view().is_absent
                && began.elapsed() < limits::REPLACEMENT_TIME;
            // A send in flight may yet end in a question for its caller.
            let is_in_use =
                replica.meter.load_with_waiting() > 0 || replica.tasks.has_live_conversation();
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
        () = until_set_has_gone(replica) => warn!("neither a daemon nor a sibling is left; the set seems to have been deleted"),
    }
    gets_traffic_until.saturating_duration_since(Instant::now())
}

/// A pod cannot tell the deletion of its set from its own. But with the set, the daemon and every
/// sibling that takes work have gone too, and no caller could reach a conversation through them.
async fn until_set_has_gone(replica: &Arc<Replica>) {
    let (began, client) = (Instant::now(), new_client(replica));
    loop {
        sleep(PING_PERIOD).await;
        let last_plan = replica.last_plan.lock().map_or(began, |plan| plan.at);
        if last_plan.elapsed() >= limits::DELETED_SET_TIME
            && !ask_all(&client, Question::Ping, limits::LOOKUP_TIME).await
        {
            return;
        }
    }
}

/// Tells the siblings that this replica has left, so that none waits for it to answer.
pub(crate) async fn announce_leaving(replica: &Arc<Replica>) {
    ask_all(&new_client(replica), Question::Left(replica.id), limits::OFFER_PING_TIME).await;
}

/// One that outlasts the drain's deadline.
fn new_client(replica: &Arc<Replica>) -> Rc<SiblingClient> {
    Rc::new(SiblingClient::new(replica.clone(), CancellationToken::new()))
}

/// Whether any sibling says yes within `time`.
async fn ask_all(client: &Rc<SiblingClient>, question: Question, time: Duration) -> bool {
    let all = client.replica.siblings.all();
    let asking = all
        .iter()
        .filter(|it| !it.has_left())
        .map(|it| timeout(time, SiblingClient::ask(client, it, question)));
    join_all(asking).await.into_iter().any(|reply| matches!(reply, Ok(Some(_))))
}
