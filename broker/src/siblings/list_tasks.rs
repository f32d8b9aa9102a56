//! `ListTasks` over all replicas. Each agent gets the caller's credentials, and decides what to show.

use std::{collections::BTreeMap, rc::Rc};

use bytes::Bytes;
use http::StatusCode;
use kynomesh_a2a::{
    compression::PlainBody,
    grpc,
    list::{Cursor, ListRequest, ListedIds, read_page},
};
use tonic::Code;

use super::{protocol::Question, sibling_client::SiblingClient};
use crate::{
    config::limits,
    net::{
        Fault, ListMemory, ProxyError, ProxyResult, Request, RequestExt, Response, SharedService,
        WholeReply, request_for_page,
    },
};

/// One page of the tasks of all replicas, or nothing if `local` should get the request as it is.
///
/// The replicas are asked in turn, so that a listing takes one slot at a time.
pub(crate) async fn list_on_all_replicas(
    request: &Request,
    client: &Rc<SiblingClient>,
    local: &SharedService,
    is_local_ready: bool,
) -> Result<Option<Response>, ProxyError> {
    let plain =
        PlainBody::of(request.headers(), request.body().buffered(), limits::READ_AHEAD_BYTES);
    // What cannot be decoded is not rewritten.
    let target = request.uri().path_and_query().filter(|_| plain.error.is_none());
    let body = Bytes::copy_from_slice(&plain.bytes);
    let Some(asked) = target.and_then(|target| ListRequest::read(request.info(), target, &body))
    else {
        return Ok(None);
    };
    // A token of ours means nothing to the agent, so it is read here even if the siblings have gone.
    let all = client.member.siblings.all();
    let siblings: Vec<_> = all.iter().filter(|it| !it.has_left()).collect();
    let cursor =
        Cursor::parse(&asked.token).filter(|it| !(siblings.is_empty() && it.is_at_start()));
    let Some(cursor) = cursor else { return Ok(None) };

    let (mut pages, mut first, mut listed) = (BTreeMap::new(), None, ListedIds::default());
    let mut memory = ListMemory::new(client.member.large_list.clone());
    for sibling in [None].into_iter().chain(siblings.into_iter().map(Some)) {
        let id = sibling.map_or(client.member.id, |sibling| sibling.id);
        let Some(mut copy) =
            cursor.token_for(id).and_then(|token| request_for_page(request, &asked, token, None))
        else {
            continue;
        };
        let result = match sibling {
            Some(sibling) if sibling.is_in_backoff() => None,
            Some(sibling) => client.forward(sibling, Question::Serve, &mut copy).await,
            None => Some(local.call(copy).await),
        };
        // The tasks of a replica that is known to be down are gone. Any other has to answer.
        let Some(result) = result.filter(|it| !is_unavailable(it)) else {
            if sibling.map_or(is_local_ready, |it| it.state().is_ready) {
                return Err(Fault::AgentUnreachable.into());
            }
            continue;
        };
        let reply = WholeReply::read(result?, &mut memory).await?;
        let page = read_page(asked.binding(), &reply.body);
        let Some(page) = page.filter(|_| reply.head.status == StatusCode::OK) else {
            return Ok(Some(reply.into_response(memory)));
        };
        let has_common_task = asked.token.is_empty() && listed.add(&page);
        pages.insert(id, page);
        first.get_or_insert(reply);
        // Replicas that share a store each have the whole list, so one page is the answer.
        if let Some(first) = first.take_if(|_| has_common_task) {
            return Ok(Some(first.into_response(memory)));
        }
    }
    Ok(first.map(|first| {
        WholeReply { body: asked.reply(cursor.merge(pages, asked.size)), ..first }
            .into_response(memory)
    }))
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
