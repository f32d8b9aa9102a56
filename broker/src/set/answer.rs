//! The sibling port's side of each [`Question`]. Whatever comes this way is never sent on.

use std::{mem, sync::Arc};

use futures::stream;
use http::{HeaderValue, StatusCode};
use http_body::Frame;
use http_body_util::StreamBody;

use super::{
    Set,
    link::{LOAD, QUESTION, Question, UNSENT},
    siblings::is_clearly_less,
};
use crate::{
    call::{Body, Call, Reply, whole},
    fault::Fault,
    server::Shared,
    stack::{Stack, Step},
};

pub(crate) struct AnswerSiblings(Arc<Shared>);

impl AnswerSiblings {
    pub(crate) fn new(shared: &Arc<Shared>) -> Self {
        Self(shared.clone())
    }

    fn lend(&self) -> Option<Body> {
        let (slot, leaving) = (
            self.0.cap.as_ref().filter(|cap| cap.is_shared())?.take()?,
            self.0.drain.leaving.clone(),
        );
        Some(Box::pin(StreamBody::new(stream::once(async move {
            leaving.cancelled().await;
            // The borrower's call runs on, so the daemon must not hear that the slot is free.
            mem::forget(slot);
            Ok(Frame::data(Default::default()))
        }))))
    }

    async fn serve(
        &self,
        set: &Set,
        question: Question,
        mut call: Box<Call>,
        next: &impl Stack,
    ) -> Reply {
        // The sibling has the whole body, and the method in it decides nothing until it is here.
        call.body.read_whole(call.class.speaks_grpc, &self.0.routing_budget).await;
        // The offer may be meant for a broker that had this address before.
        let takes = |load| {
            set.joined.is_cancelled()
                && self.0.takes_work()
                && is_clearly_less(set.meter.load(), load)
        };
        let is_declined = matches!(question, Question::Offer(load) if !takes(load));
        let mut reply = if is_declined {
            Fault::Overloaded.reply(&call.dialect())
        } else {
            next.answer(call).await
        };
        reply.headers_mut().insert(LOAD, set.meter.load().into());
        mark_unsent(reply)
    }
}

/// Tells the sibling that asked whether it may give the call to another.
pub(crate) fn mark_unsent(mut reply: Reply) -> Reply {
    match reply.extensions().get().copied().is_some_and(Fault::is_unsent) {
        true => reply.headers_mut().insert(UNSENT, HeaderValue::from_static("true")),
        false => reply.headers_mut().remove(UNSENT),
    };
    reply
}

impl Step for AnswerSiblings {
    fn applies(&self, call: &Call) -> bool {
        call.caller.is_sibling
    }

    async fn run(&self, mut call: Box<Call>, next: &impl Stack) -> Reply {
        let question = call.head.headers.remove(QUESTION).as_ref().and_then(Question::parse);
        let yes = match question.zip(self.0.set.as_ref()) {
            Some((Question::Owns(key), set)) => set.owners.owns(key).then(|| whole("")),
            Some((Question::Lend, _)) => self.lend(),
            Some((question, set)) => return self.serve(set, question, call, next).await,
            None => None,
        };
        let status = if yes.is_some() { StatusCode::OK } else { StatusCode::NOT_FOUND };
        let mut reply = Reply::new(yes.unwrap_or_else(|| whole("")));
        *reply.status_mut() = status;
        reply
    }
}
