//! Reads an agent's reply one whole message at a time, so that each can be translated.

use std::sync::Arc;

use http::{HeaderMap, response};
use http_body_util::BodyExt;
use kynomesh_a2a::{
    framing::{Piece, ReplySplitter},
    grpc,
    limits::TRANSLATABLE_BYTES,
    translate::CallError,
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use crate::{
    config::limits,
    net::{Fault, ReplyBody},
};

/// Why a reply has no further message.
pub(super) enum Failure {
    /// It has broken off.
    Broken(Fault),
    /// It is an error, or cannot be translated.
    Error(Box<CallError>),
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        Self::Error(Box::new(error))
    }
}

pub(super) struct ReplyMessages {
    body: ReplyBody,
    splitter: ReplySplitter,
    has_ended: bool,
    /// A gRPC reply with no body has them in its head.
    trailers: Option<Box<HeaderMap>>,
    /// It has a permit for each byte, and all large messages share it.
    budget: Arc<Semaphore>,
    /// The share of that which the message that is arriving has.
    room: Option<OwnedSemaphorePermit>,
}

impl ReplyMessages {
    pub(super) fn new(head: &response::Parts, body: ReplyBody, budget: Arc<Semaphore>) -> Self {
        Self {
            body,
            splitter: ReplySplitter::new(head.status, &head.headers, TRANSLATABLE_BYTES),
            has_ended: false,
            trailers: grpc::status(&head.headers).map(|_| Box::new(head.headers.clone())),
            budget,
            room: None,
        }
    }

    /// Returns nothing once the reply has ended well. It reads from the agent only while it has no
    /// whole piece, so a caller that is slow holds the agent back.
    pub(super) async fn next(&mut self) -> Result<Option<Piece>, Failure> {
        loop {
            match self.splitter.next_piece().map_err(CallError::of_split)? {
                None if self.has_ended => return self.check_end().map(|()| None),
                None => {}
                piece => return Ok(piece),
            }
            let frame = self.body.frame().await.transpose().map_err(Failure::Broken)?;
            match frame.map(|it| it.into_data()) {
                Some(Ok(data)) => {
                    self.splitter.push(&data).map_err(CallError::of_split)?;
                    if self.splitter.held_bytes() > limits::READ_AHEAD_BYTES {
                        Box::pin(self.make_room()).await?;
                    }
                }
                end => {
                    let trailers = end.and_then(|it| it.err()?.into_trailers().ok());
                    self.trailers = trailers.map(Box::new).or(self.trailers.take());
                    self.has_ended = true;
                    self.splitter.end();
                }
            }
        }
    }

    /// The last message's share of the budget, to be kept until its translation has been sent.
    pub(super) fn take_room(&mut self) -> Option<OwnedSemaphorePermit> {
        self.room.take()
    }

    /// The trailers that came after a body.
    pub(super) fn take_trailers(&mut self) -> Option<HeaderMap> {
        self.trailers.take().map(|trailers| *trailers)
    }

    async fn make_room(&mut self) -> Result<(), CallError> {
        let paid = limits::READ_AHEAD_BYTES + self.room.as_ref().map_or(0, |it| it.num_permits());
        let owed = self.splitter.held_bytes().saturating_sub(paid) as u32;
        let more = self.budget.clone().acquire_many_owned(owed);
        match (timeout(limits::REPLY_BUDGET_TIME, more).await, &mut self.room) {
            (Ok(Ok(more)), Some(room)) => room.merge(more),
            (Ok(Ok(more)), None) => self.room = Some(more),
            _ => {
                return Err(CallError::of_reply(
                    "the broker holds as many large replies as it may",
                ));
            }
        }
        Ok(())
    }

    fn check_end(&self) -> Result<(), Failure> {
        let status = self.trailers.as_deref().filter(|it| grpc::status(it).is_some());
        match status.and_then(CallError::of_grpc) {
            Some(error) => Err(error.into()),
            None if self.splitter.is_cut_short() || self.splitter.is_grpc() && status.is_none() => {
                Err(Failure::Broken(Fault::AgentFailed))
            }
            None => Ok(()),
        }
    }
}
