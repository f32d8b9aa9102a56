//! One call of the journal's `Write`, which carries batches one after another.
//!
//! At an agent's pace, a call of its own for each batch would cost more than the batch.

use futures::channel::mpsc::{UnboundedSender, unbounded};
use http::uri::PathAndQuery;
use kynomesh_proto::journal::{Batch, Committed};
use tonic::{Request, Status, Streaming, client::Grpc, transport::Channel};

use super::encoded_changes::{BatchCodec, EncodedChanges};

const WRITE_PATH: &str = "/kynomesh.journal.v1.Journal/Write";
/// A stream that has carried more in one batch is closed, or both ends would keep buffers of that size.
const MAX_KEPT_BYTES: usize = 64 * 1024;

pub(super) struct BatchStream {
    /// It holds one batch at most, since each waits for its reply.
    batches: UnboundedSender<(Batch, EncodedChanges)>,
    replies: Streaming<Committed>,
}

impl BatchStream {
    /// Returns once the batch is committed, with these changes. It goes on the stream in `kept`, or
    /// else on a new one. A stream that is worth keeping is left there.
    pub(super) async fn write(
        kept: &mut Option<Self>,
        channel: &Channel,
        message: (Batch, EncodedChanges),
    ) -> tonic::Result<Committed> {
        // A heartbeat closes it too, since an open stream is pinged.
        let has_changes = message.1.count() > 0 || !message.0.changes.is_empty();
        let is_worth_keeping = has_changes && message.1.size() <= MAX_KEPT_BYTES;
        // The journal may have restarted since the last batch, so this failure does not count.
        let (stream, committed) = if let Some(mut stream) = kept.take()
            && stream.batches.unbounded_send(message.clone()).is_ok()
            && let Ok(committed) = stream.next_reply().await
        {
            (stream, committed)
        } else {
            let mut stream = Self::open(channel, message).await?;
            let committed = stream.next_reply().await?;
            (stream, committed)
        };
        *kept = is_worth_keeping.then_some(stream);
        Ok(committed)
    }

    async fn open(channel: &Channel, first: (Batch, EncodedChanges)) -> tonic::Result<Self> {
        let ((batches, to_send), mut client) = (unbounded(), Grpc::new(channel.clone()));
        let _ = batches.unbounded_send(first);
        client.ready().await.map_err(|cause| Status::from_error(cause.into()))?;
        let path = PathAndQuery::from_static(WRITE_PATH);
        let replies = client.streaming(Request::new(to_send), path, BatchCodec).await?;
        Ok(Self { batches, replies: replies.into_inner() })
    }

    async fn next_reply(&mut self) -> tonic::Result<Committed> {
        self.replies.message().await?.ok_or_else(|| Status::unavailable("it has closed the stream"))
    }
}
