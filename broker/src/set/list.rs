//! `ListTasks` over all replicas. Each agent gets the caller's credentials, and decides what to show.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::{HeaderMap, StatusCode, header, response};
use tonic::Code;

use super::{
    Links,
    link::Question,
    merge::{Cursor, overlap},
    page,
};
use crate::{
    call::{Call, Reply, read_whole, whole, with_trailers},
    fault::Fault,
    grpc,
    limits::ROUTED_BYTES,
    stack::Stack,
};

/// A whole reply.
struct Answer {
    head: response::Parts,
    body: Bytes,
    trailers: Option<HeaderMap>,
}

/// Whether it asks for more of a listing over several replicas, with a token that no agent knows.
pub(super) fn is_continued(call: &Call) -> bool {
    Cursor::parse(&page::asked(call).0).is_some_and(|cursor| !cursor.0.is_empty())
}

impl Links {
    /// The replicas are asked in turn, so that a listing takes one slot at a time.
    pub(super) async fn list(&self, call: &Call, here: &impl Stack) -> Reply {
        let (token, size) = page::asked(call);
        let unchanged = || here.answer(call.with_body(call.body.held().clone()));
        let Some(cursor) = Cursor::parse(&token) else {
            return unchanged().await;
        };
        let (mut pages, mut first, mut room) = (BTreeMap::new(), None, ROUTED_BYTES);
        let siblings = self.set.siblings.all();
        for sibling in [None].into_iter().chain(siblings.iter().map(Some)) {
            let id = sibling.map_or(self.set.id, |sibling| sibling.id);
            let Some(copy) = cursor.token_for(id).and_then(|token| page::with_token(call, token))
            else {
                continue;
            };
            let reply = match sibling {
                Some(sibling) if sibling.is_resting() => None,
                Some(sibling) => self.forward(sibling, Question::Serve, &copy).await,
                None => Some(here.answer(copy).await),
            };
            // The tasks of a replica that is known to be down are gone. Any other has to be heard.
            let Some(reply) = reply.filter(|it| !is_unavailable(it)) else {
                if sibling.map_or(self.shared.takes_work(), |it| it.state().is_ready) {
                    return Fault::AgentUnreachable.reply(&call.dialect());
                }
                continue;
            };
            let answer = match Answer::read(reply, room).await {
                Ok(answer) => answer,
                Err(fault) => return fault.reply(&call.dialect()),
            };
            room -= answer.body.len();
            match page::read(call.class.transport, &answer.body)
                .filter(|_| answer.head.status == StatusCode::OK)
            {
                Some(page) => pages.insert(id, page),
                None => return answer.into(),
            };
            first.get_or_insert(answer);
            if let Some(first) = first.take_if(|_| token.is_empty() && overlap(&pages)) {
                return first.into();
            }
        }
        match first {
            Some(first) => {
                Answer { body: page::write(call, cursor.merge(pages, size)), ..first }.into()
            }
            None => unchanged().await,
        }
    }
}

fn is_unavailable(reply: &Reply) -> bool {
    reply.status() == StatusCode::SERVICE_UNAVAILABLE
        || grpc::status(reply.headers()) == Some(Code::Unavailable)
}

impl Answer {
    async fn read(reply: Reply, room: usize) -> Result<Self, Fault> {
        let (head, body) = reply.into_parts();
        let (body, trailers) = read_whole(body, room, Fault::ListTooLarge).await?;
        Ok(Self { head, trailers, body })
    }
}

impl From<Answer> for Reply {
    fn from(Answer { mut head, body, trailers }: Answer) -> Self {
        for name in [header::CONTENT_LENGTH, header::ETAG] {
            head.headers.remove(name);
        }
        Self::from_parts(
            head,
            match trailers {
                Some(trailers) => with_trailers(body, trailers),
                None => whole(body),
            },
        )
    }
}
