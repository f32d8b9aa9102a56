//! `ListTasks` over all replicas. Each agent gets the caller's credentials, and decides what to show.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::{HeaderMap, StatusCode, header, response};
use kynomesh_a2a::{
    grpc,
    limits::LIST_BYTES,
    list::{Cursor, ListRequest, have_common_task, read_page},
};
use tonic::Code;

use super::{protocol::Question, sibling_client::SiblingClient};
use crate::net::{
    Fault, ProxyError, ProxyResult, ReplyBody, Request, RequestExt, Response, SharedService,
};

/// One page of the tasks of all replicas, or nothing if `local` should get the request as it is.
///
/// The replicas are asked in turn, so that a listing takes one slot at a time.
pub(crate) async fn list_on_all_replicas(
    request: &Request,
    client: &SiblingClient,
    local: &SharedService,
    is_local_ready: bool,
) -> Result<Option<Response>, ProxyError> {
    let (target, body) = (request.uri().path_and_query(), request.body().buffered());
    let Some(asked) = target.and_then(|target| ListRequest::read(request.info(), target, body))
    else {
        return Ok(None);
    };
    // A token of ours means nothing to the agent, so it is read here even if the siblings have gone.
    let siblings = client.replica.siblings.all();
    let cursor =
        Cursor::parse(&asked.token).filter(|it| !(siblings.is_empty() && it.is_at_start()));
    let Some(cursor) = cursor else { return Ok(None) };

    let (mut pages, mut first, mut room) = (BTreeMap::new(), None, LIST_BYTES);
    for sibling in [None].into_iter().chain(siblings.iter().map(Some)) {
        let id = sibling.map_or(client.replica.id, |sibling| sibling.id);
        let Some(copy) = cursor.token_for(id).and_then(|token| with_token(request, &asked, token))
        else {
            continue;
        };
        let result = match sibling {
            Some(sibling) if sibling.is_in_backoff() => None,
            Some(sibling) => client.forward(sibling, Question::Serve, &copy).await,
            None => Some(local.call(copy).await),
        };
        // The tasks of a replica that is known to be down are gone. Any other has to answer.
        let Some(result) = result.filter(|it| !is_unavailable(it)) else {
            if sibling.map_or(is_local_ready, |it| it.state().is_ready) {
                return Err(Fault::AgentUnreachable.into());
            }
            continue;
        };
        let reply = WholeReply::read(result?, room).await?;
        room -= reply.body.len();
        match read_page(asked.binding(), &reply.body)
            .filter(|_| reply.head.status == StatusCode::OK)
        {
            Some(page) => pages.insert(id, page),
            None => return Ok(Some(reply.into())),
        };
        first.get_or_insert(reply);
        // Replicas that share a store each have the whole list, so one page is the answer.
        if let Some(first) = first.take_if(|_| asked.token.is_empty() && have_common_task(&pages)) {
            return Ok(Some(first.into()));
        }
    }
    Ok(first.map(|first| {
        WholeReply { body: asked.reply(cursor.merge(pages, asked.size)), ..first }.into()
    }))
}

/// The same request, for the page with this token and for an uncompressed reply.
fn with_token(request: &Request, asked: &ListRequest, token: &str) -> Option<Request> {
    let (target, body) = asked.with_token(token)?;
    let mut copy = request.copy_with(body);
    copy.set_target(target);
    for name in [header::CONTENT_LENGTH, header::ACCEPT_ENCODING] {
        copy.headers_mut().remove(name);
    }
    Some(copy)
}

fn is_unavailable(result: &ProxyResult) -> bool {
    match result {
        Ok(reply) => {
            reply.status() == StatusCode::SERVICE_UNAVAILABLE
                || grpc::status(reply.headers()).map(Code::from) == Some(Code::Unavailable)
        }
        Err(error) => error.fault.http_status() == StatusCode::SERVICE_UNAVAILABLE,
    }
}

struct WholeReply {
    head: response::Parts,
    body: Bytes,
    trailers: Option<HeaderMap>,
}

impl WholeReply {
    async fn read(reply: Response, limit: usize) -> Result<Self, Fault> {
        let (head, body) = reply.into_parts();
        let (body, trailers) = body.read_whole(limit, Fault::ListTooLarge).await?;
        Ok(Self { head, trailers, body })
    }
}

impl From<WholeReply> for Response {
    fn from(WholeReply { mut head, body, trailers }: WholeReply) -> Self {
        for name in [header::CONTENT_LENGTH, header::ETAG] {
            head.headers.remove(name);
        }
        match trailers {
            Some(trailers) => Self::from_parts(head, ReplyBody::with_trailers(body, trailers)),
            None => Self::from_parts(head, ReplyBody::whole(body)),
        }
    }
}
