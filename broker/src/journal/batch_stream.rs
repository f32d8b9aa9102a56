//! One call of the journal's `Write`, which carries batches one after another.
//!
//! At an agent's pace, a call of its own for each batch would cost more than the batch.

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use http::uri::PathAndQuery;
use kynomesh_proto::journal::{Batch, Committed};
use tonic::{Request, Status, Streaming, client::Grpc, transport::Channel};

use super::encoded_changes::{BatchCodec, EncodedChanges};

const WRITE_PATH: &str = "/kynomesh.journal.v1.Journal/Write";
/// A stream that has carried more in one batch is closed, or both ends would keep buffers of that size.
const MAX_KEPT_BYTES: usize = 64 * 1024;

/// A batch, and more of its changes.
type Message = (Batch, EncodedChanges);

pub(super) struct BatchStream {
    /// It holds one batch at most, since each waits for its reply.
    batches: UnboundedSender<Message>,
    replies: Streaming<Committed>,
}

impl BatchStream {
    /// Returns once the batch is committed. It goes on the stream in `kept`, or
    /// else on a new one. A stream that is worth keeping is left there.
    pub(super) async fn write(
        kept: &mut Option<Self>,
        channel: &Channel,
        message: Message,
    ) -> tonic::Result<Committed> {
        // A heartbeat closes it too, since an open stream is pinged.
        let has_changes = message.1.count() > 0 || !message.0.changes.is_empty();
        let is_last = !has_changes || message.1.size() > MAX_KEPT_BYTES;
        // The journal may have restarted since the last batch, so this failure does not count.
        let (mut stream, committed) = if let Some(mut stream) = kept.take()
            && send(&stream.batches, message.clone(), is_last)
            && let Ok(committed) = stream.next_reply().await
        {
            (stream, committed)
        } else {
            let (batches, to_send) = unbounded();
            send(&batches, message, is_last);
            let mut stream = Self { batches, replies: call(channel, to_send).await? };
            let committed = stream.next_reply().await?;
            (stream, committed)
        };
        if is_last {
            // Dropping it before its end would reset it, and HTTP/2 allows only so many resets.
            let _ = stream.replies.message().await;
        } else {
            *kept = Some(stream);
        }
        Ok(committed)
    }

    async fn next_reply(&mut self) -> tonic::Result<Committed> {
        self.replies.message().await?.ok_or_else(|| Status::unavailable("it has closed the stream"))
    }
}

/// Returns whether the stream was still open.
fn send(batches: &UnboundedSender<Message>, message: Message, is_last: bool) -> bool {
    let is_open = batches.unbounded_send(message).is_ok();
    if is_last {
        batches.close_channel();
    }
    is_open
}

async fn call(
    channel: &Channel,
    batches: UnboundedReceiver<Message>,
) -> tonic::Result<Streaming<Committed>> {
    let (mut client, path) = (Grpc::new(channel.clone()), PathAndQuery::from_static(WRITE_PATH));
    client.ready().await.map_err(|cause| Status::from_error(cause.into()))?;
    Ok(client.streaming(Request::new(batches), path, BatchCodec).await?.into_inner())
}

#[cfg(test)]
mod tests {
    use std::sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    };

    use axum::{Router, body::Body, routing::post};
    use futures::{StreamExt, TryStreamExt, future::ready};
    use kynomesh_a2a::grpc;
    use kynomesh_proto::journal::Change;
    use kynomesh_trust::{grpc_channel, serve_http};
    use tokio::task;

    use super::*;

    /// It ends each batch here, and is nowhere else in one.
    const LAST_BYTE: u8 = 99;

    /// Sends a batch with a change of each size, or a heartbeat for 0, to a journal that ends each
    /// call after so many replies. Returns how many calls there have been after each.
    async fn calls_after(sizes: &[usize], replies_in_a_call: usize) -> Vec<usize> {
        let calls = Arc::new(AtomicUsize::new(0));
        let counted = calls.clone();
        let write = async move |batches: Body| {
            counted.fetch_add(1, Relaxed);
            let ends =
                batches.into_data_stream().try_filter(|it| ready(it.ends_with(&[LAST_BYTE])));
            Body::from_stream(ends.map_ok(|_| grpc::frame(&[])).take(replies_in_a_call))
        };
        let routes = Router::new().route(WRITE_PATH, post(write));
        let channel = grpc_channel(move || {
            let (ours, theirs) = tokio::io::duplex(1 << 20);
            task::spawn(serve_http(theirs, routes.clone()));
            ready(Ok(ours))
        });
        let (mut kept, mut counts) = (None, Vec::new());
        for &size in sizes {
            let (mut batch, mut changes) = (Batch::default(), EncodedChanges::default());
            match size {
                0 => batch.heard_cancel = LAST_BYTE.into(),
                _ => {
                    let task = [vec![0; size], vec![LAST_BYTE]].concat().into();
                    changes.push(&Change { task, ..Change::default() });
                }
            }
            BatchStream::write(&mut kept, &channel, (batch, changes)).await.unwrap();
            counts.push(calls.load(Relaxed));
        }
        counts
    }

    #[tokio::test]
    async fn small_batches_share_a_call_which_a_large_one_or_a_heartbeat_ends() {
        let sizes = [1, 1, MAX_KEPT_BYTES, 1, 0, 0, 1];
        assert_eq!(calls_after(&sizes, usize::MAX).await, [1, 1, 1, 2, 2, 3, 4]);
    }

    #[tokio::test]
    async fn a_call_that_the_journal_has_ended_meanwhile_fails_no_batch() {
        assert_eq!(calls_after(&[1, 1, 1], 2).await, [1, 1, 2]);
    }
}
