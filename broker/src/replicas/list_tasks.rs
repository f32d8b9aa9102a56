//! `ListTasks` over all replicas. Each agent gets the caller's credentials, and decides what to show.

use std::{collections::BTreeMap, rc::Rc, sync::Arc};

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, StatusCode, header, response};
use http_body_util::BodyExt;
use kynomesh_a2a::{
    compression::{DecompressError, PlainBody, coding_of},
    grpc,
    limits::LIST_BYTES,
    list::{Cursor, ListRequest, have_common_task, read_page},
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use tonic::Code;

use super::{protocol::Question, sibling_client::SiblingClient};
use crate::{
    config::limits,
    net::{
        Fault, ProxyError, ProxyResult, ReplyBody, Request, RequestExt, Response, SharedService,
        guarded_bytes,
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
    let all = client.replica.siblings.all();
    let siblings: Vec<_> = all.iter().filter(|it| !it.has_left()).collect();
    let cursor =
        Cursor::parse(&asked.token).filter(|it| !(siblings.is_empty() && it.is_at_start()));
    let Some(cursor) = cursor else { return Ok(None) };

    let (mut pages, mut first) = (BTreeMap::new(), None);
    let mut room = Room { used: 0, large_list: client.replica.large_list.clone(), turn: None };
    for sibling in [None].into_iter().chain(siblings.into_iter().map(Some)) {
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
        let reply = WholeReply::read(result?, &mut room).await?;
        match read_page(asked.binding(), &reply.body)
            .filter(|_| reply.head.status == StatusCode::OK)
        {
            Some(page) => pages.insert(id, page),
            None => return Ok(Some(reply.into_response(room))),
        };
        first.get_or_insert(reply);
        // Replicas that share a store each have the whole list, so one page is the answer.
        if let Some(first) = first.take_if(|_| asked.token.is_empty() && have_common_task(&pages)) {
            return Ok(Some(first.into_response(room)));
        }
    }
    Ok(first.map(|first| {
        WholeReply { body: asked.reply(cursor.merge(pages, asked.size)), ..first }
            .into_response(room)
    }))
}

/// The same request, uncompressed, for the page with this token and for an uncompressed reply.
fn with_token(request: &Request, asked: &ListRequest, token: &str) -> Option<Request> {
    let (target, body) = asked.with_token(token)?;
    let mut copy = request.copy_with(body);
    copy.set_target(target);
    for name in [
        header::CONTENT_LENGTH,
        header::CONTENT_ENCODING,
        grpc::ENCODING,
        header::ACCEPT_ENCODING,
        grpc::ACCEPT_ENCODING,
    ] {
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

/// The memory that one listing's pages take. Only one listing at a time may take much.
struct Room {
    used: usize,
    large_list: Arc<Semaphore>,
    turn: Option<OwnedSemaphorePermit>,
}

impl Room {
    async fn take(&mut self, bytes: usize) -> Result<(), Fault> {
        self.used += bytes;
        if self.used > LIST_BYTES {
            return Err(Fault::ListTooLarge);
        }
        if self.used > limits::SMALL_LIST_BYTES && self.turn.is_none() {
            let turn = timeout(limits::LARGE_LIST_WAIT, self.large_list.clone().acquire_owned());
            self.turn = Some(turn.await.ok().and_then(Result::ok).ok_or(Fault::BuffersFull)?);
        }
        Ok(())
    }
}

struct WholeReply {
    head: response::Parts,
    body: Bytes,
    trailers: Option<HeaderMap>,
}

impl WholeReply {
    /// The result is uncompressed, unless its coding is not known.
    async fn read(reply: Response, room: &mut Room) -> Result<Self, Fault> {
        let ((mut head, mut frames), mut body, mut trailers) =
            (reply.into_parts(), BytesMut::new(), None);
        while let Some(frame) = frames.frame().await {
            match frame?.into_data() {
                Ok(data) => {
                    room.take(data.len()).await?;
                    body.extend_from_slice(&data);
                }
                Err(frame) => trailers = frame.into_trailers().ok(),
            }
        }
        // Some agents compress even when they are not asked to.
        if coding_of(&head.headers).is_some() {
            // How large it is shows only once it has been unpacked.
            room.take(limits::SMALL_LIST_BYTES).await?;
            let plain = PlainBody::of(&head.headers, &body, LIST_BYTES);
            if plain.error != Some(DecompressError::Unreadable) {
                room.take(plain.bytes.len()).await?;
                body = BytesMut::from(&*plain.bytes);
                head.headers.remove(header::CONTENT_ENCODING);
            }
        }
        Ok(Self { head, body: body.freeze(), trailers })
    }

    /// `room` stays taken until the connection has sent the last byte.
    fn into_response(self, room: Room) -> Response {
        let Self { mut head, body, trailers } = self;
        for name in [header::CONTENT_LENGTH, header::ETAG] {
            head.headers.remove(name);
        }
        let body = guarded_bytes(body, room);
        match trailers {
            Some(trailers) => Response::from_parts(head, ReplyBody::with_trailers(body, trailers)),
            None => Response::from_parts(head, ReplyBody::whole(body)),
        }
    }
}
