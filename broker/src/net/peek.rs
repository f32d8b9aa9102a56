//! Finds out whether a reply says "task not found", before any of it goes on.

use std::{
    collections::VecDeque,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use kynomesh_a2a::{
    CallInfo, ReplyForm, Version,
    compression::PlainBody,
    record::is_task_not_found,
    scan::{Outcome, ReplyScanner},
};
use tokio::time::timeout;

use super::{
    fault::Fault,
    reply_body::{PolledFrame, ReplyBody, scan_reply},
    service::Response,
};
use crate::config::limits::ERROR_BYTES;

/// A stream that has said nothing for so long is no refusal, and its caller waits for its head.
const PEEK_TIME: Duration = Duration::from_millis(500);

/// Returns the reply as it was, and whether it says that.
pub(crate) async fn peek_for_not_found(mut reply: Response, call: &CallInfo) -> (Response, bool) {
    let scan = scan_reply(&mut reply, call);
    let (mut data, mut end) = (BytesMut::new(), None);
    let reading = async {
        while end.is_none() && data.len() <= ERROR_BYTES && !is_decided(&scan.borrow()) {
            match reply.body_mut().frame().await.map(|frame| frame.map(Frame::into_data)) {
                Some(Ok(Ok(more))) => data.extend_from_slice(&more),
                Some(Ok(Err(trailers))) => end = Some(Some(Ok(trailers))),
                Some(Err(fault)) => end = Some(Some(Err(fault))),
                None => end = Some(None),
            }
        }
    };
    let _ = timeout(PEEK_TIME, reading).await;
    let (has_ended, end) = (end.is_some(), end.flatten());
    // That is all that the Python SDK of 0.3 does on REST, when a stream's task is unknown.
    let is_empty_stream = has_ended
        && data.is_empty()
        && scan.borrow().is_event_stream()
        && call.reply_form() == ReplyForm::Rest(Version::V0_3);
    let is_not_found = is_empty_stream
        || scan.borrow().outcome() == Outcome::Error && {
            let trailers = end.iter().flatten().filter_map(Frame::trailers_ref).cloned();
            let mut headers: HeaderMap = reply.headers().clone();
            trailers.for_each(|it| headers.extend(it));
            let plain = PlainBody::of(reply.headers(), &data, ERROR_BYTES);
            is_task_not_found(reply.status(), &headers, &plain.bytes)
        };
    // The data goes on as one frame, since the scan has seen all of it.
    let data = (!data.is_empty()).then(|| Ok(Frame::data(data.freeze())));
    let read = data.into_iter().chain(end).collect();
    let replayed = |rest| Replayed { read, rest: (!has_ended).then_some(rest) };
    (reply.map(|body| body.wrap(replayed)), is_not_found)
}

fn is_decided(scan: &ReplyScanner) -> bool {
    match scan.outcome() {
        _ if scan.has_ended() => true,
        Outcome::Error => scan.is_event_stream() && !scan.is_mid_event(),
        Outcome::Unknown => scan.messages() > 0 || !scan.summary().ids.task.is_empty(),
        _ => true,
    }
}

struct Replayed {
    read: VecDeque<Result<Frame<Bytes>, Fault>>,
    rest: Option<ReplyBody>,
}

impl Body for Replayed {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PolledFrame {
        match self.read.pop_front() {
            None => self.rest.as_mut().map_or(Poll::Ready(None), |rest| rest.poll_next(cx)),
            frame => Poll::Ready(frame),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.read.is_empty() && self.rest.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.rest.as_ref().and_then(|it| it.size_hint().exact());
        let read = self.read.iter().flatten().filter_map(Frame::data_ref).map(|it| it.len() as u64);
        rest.map_or_else(SizeHint::default, |rest| SizeHint::with_exact(rest + read.sum::<u64>()))
    }
}
