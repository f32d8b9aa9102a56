//! Tells the siblings of the interfaces that this broker has seen only in callers' cards.
//!
//! If the card needs credentials, a caller fetches it through one replica and then calls any. Each
//! of them has to know the routes, or its calls would pass uncounted.

use std::{collections::HashSet, rc::Rc, sync::Arc, time::Duration};

use futures::future::join_all;
use http::Method;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    member::Member, protocol::Question, sibling_client::SiblingClient, sibling_list::Sibling,
};
use crate::{config::limits::LOOKUP_TIME, discovery::Discovery, net::Request};

/// Between checks for new siblings and new interfaces, once there is anything to share.
const PERIOD: Duration = Duration::from_millis(250);

/// Runs for the life of the broker.
pub(crate) async fn share_interfaces(
    member: Arc<Member>,
    discovery: Arc<Discovery>,
    drain_deadline: CancellationToken,
) {
    let (mut views, mut shared, mut told) = (discovery.watch_view(), Vec::new(), HashSet::new());
    while let Ok(view) = views.wait_for(|view| !view.seen.is_empty()).await.map(|it| it.clone()) {
        if view.seen != shared {
            (shared, told) = (view.seen.clone(), HashSet::new());
        }
        let all = member.siblings.all();
        told.retain(|id| all.iter().any(|sibling| sibling.id == *id));
        // A new client each time, so that no connection is kept for something so rare.
        let client = Rc::new(SiblingClient::new(member.clone(), drain_deadline.clone()));
        let tell = async |sibling: &Arc<Sibling>| {
            let mut request =
                Request::new(bytes::Bytes::from(serde_json::to_vec(&shared).ok()?).into());
            *request.method_mut() = Method::POST;
            let reply = timeout(LOOKUP_TIME, client.send(sibling, Question::Learn, request)).await;
            reply.ok()??.ok()?.status().is_success().then_some(sibling.id)
        };
        let untold = all.iter().filter(|it| !told.contains(&it.id) && !it.is_in_backoff());
        let newly_told = join_all(untold.map(tell)).await;
        told.extend(newly_told.into_iter().flatten());
        sleep(PERIOD).await;
    }
}
