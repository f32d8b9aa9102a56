//! The two loops that run beside the service: housekeeping, and the delivery of webhooks.

use std::{convert::Infallible, time::Duration};

use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use tokio::{sync::Notify, time::sleep};

use super::workers::Queue;
use crate::{
    operations::{
        deliveries,
        housekeeping::{self, Hearing},
    },
    webhooks::client::WebhookClient,
};

const HOUSEKEEPING_INTERVAL: Duration = Duration::from_secs(1);
/// The bounds on deliveries that are under way.
const MAX_DELIVERIES: usize = 128;
const MAX_DELIVERY_BYTES: i64 = 16 << 20;

/// A failure is logged where it happens, and the work is tried again in the next round.
pub(crate) async fn run(writer: Queue, client: WebhookClient) -> Infallible {
    let due = Notify::new();
    tokio::select! {
        never = keep_house(&writer, &due) => never,
        never = deliver(&writer, &client, &due) => never,
    }
}

async fn keep_house(writer: &Queue, deliveries_due: &Notify) -> Infallible {
    let mut hearing = Hearing::default();
    loop {
        let round = writer.run(move |session| {
            let left = housekeeping::round(session, &mut hearing)?;
            Ok((left, hearing))
        });
        let left;
        (left, hearing) = round.await.unwrap_or_default();
        if left.has_deliveries {
            deliveries_due.notify_one();
        }
        if !left.has_more_work {
            sleep(HOUSEKEEPING_INTERVAL).await;
        }
    }
}

async fn deliver(writer: &Queue, client: &WebhookClient, due: &Notify) -> Infallible {
    let (mut under_way, mut bytes) = (FuturesUnordered::new(), 0);
    loop {
        let mut finished = Vec::new();
        tokio::select! {
            () = due.notified() => {}
            Some(first) = under_way.next() => finished.push(first),
        }
        finished.extend(std::iter::from_fn(|| under_way.next().now_or_never().flatten()));
        let (attempts, sizes): (Vec<_>, Vec<i64>) = finished.into_iter().unzip();
        bytes -= sizes.iter().sum::<i64>();
        let (slots, room) = ((MAX_DELIVERIES - under_way.len()) as i64, MAX_DELIVERY_BYTES - bytes);
        let taken = writer.run(move |session| {
            session.write(|tx| {
                deliveries::settle(tx, &attempts)?;
                deliveries::take(tx, slots, room)
            })
        });
        for delivery in taken.await.unwrap_or_default() {
            let size = delivery.task.details.size();
            bytes += size;
            under_way.push(async move {
                let verdict = client.deliver(&delivery).await;
                ((delivery.attempt, verdict), size)
            });
        }
    }
}
