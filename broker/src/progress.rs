//! How a call is turning out, from all that its reply has shown: head, body, trailers and faults.

use bytes::Bytes;
use http::{HeaderMap, header};
use http_body::Frame;
use tonic::Code;

use crate::{
    call::Reply,
    grpc,
    scan::{Outcome, ReplyScanner, Shape, Sighting},
};

pub(crate) struct Progress {
    scanner: ReplyScanner,
    /// A compressed body cannot be read as it passes.
    is_readable: bool,
    has_failed: bool,
    has_ended: bool,
}

impl Progress {
    pub(crate) fn new(reply: &Reply, shape: Shape) -> Self {
        let headers = reply.headers();
        Self {
            scanner: ReplyScanner::new(headers, shape),
            is_readable: headers.get(header::CONTENT_ENCODING).is_none_or(|it| it == "identity"),
            has_failed: reply.status().as_u16() >= 400 || has_grpc_error(headers),
            has_ended: reply.status().is_success() && reply.body().is_end_stream(),
        }
    }

    /// Takes what a poll of the body has given, and whether that was the last of it.
    pub(crate) fn saw<E>(&mut self, piece: &Option<Result<Frame<Bytes>, E>>, is_last: bool) {
        self.has_ended = is_last;
        match piece {
            Some(Ok(frame)) => {
                if let Some(data) =
                    frame.data_ref().filter(|_| self.is_readable && !self.has_failed)
                {
                    self.scanner.feed(data);
                }
                self.has_failed |= frame.trailers_ref().is_some_and(has_grpc_error);
            }
            Some(Err(_)) => self.has_failed = true,
            None => {}
        }
    }

    /// What the body itself has said.
    pub(crate) fn sighting(&self) -> &Sighting {
        self.scanner.sighting()
    }

    /// How the call stands. A whole reply with no task and no error is a message, and so is done.
    pub(crate) fn outcome(&self) -> Outcome {
        match self.sighting().outcome {
            Outcome::Unknown | Outcome::Running if self.has_failed => Outcome::Error,
            Outcome::Unknown if self.has_ended && self.is_readable => Outcome::Done,
            outcome => outcome,
        }
    }
}

fn has_grpc_error(headers: &HeaderMap) -> bool {
    grpc::status(headers).is_some_and(|code| code != Code::Ok)
}
