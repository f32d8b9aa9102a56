//! Answers `ListTasks` with the caller's own tasks, and with a count and a page token of only those.

use std::sync::Arc;

use http::{HeaderMap, HeaderValue, StatusCode};
use kynomesh_a2a::{
    IdsInReply, Operation,
    list::{FilteredPage, ListRequest, MAX_PAGE_SIZE, read_page},
    scan::{Outcome, ReplyScanner},
};
use tokio::sync::Semaphore;

use crate::{
    config::limits::SEARCHED_TASKS,
    net::{
        Fault, FnLayer, ListMemory, ProxyResult, Request, RequestExt, SharedService, WholeReply,
        from_fn, request_for_page,
    },
    tasks::TaskCallers,
};

/// An agent may give smaller pages than it is asked for.
const MAX_PAGES: u64 = 5 * SEARCHED_TASKS / MAX_PAGE_SIZE as u64;
/// How the names of the agent's headers that pass begin. Any other could hold a count or a link.
const KEPT_HEADERS: [&str; 5] = ["content-type", "access-control-", "vary", "a2a-", "x-a2a-"];

#[derive(Clone)]
pub(crate) struct Handles {
    pub(crate) callers: Arc<TaskCallers>,
    /// One permit, for the listing that may hold large pages in memory.
    pub(crate) large_list: Arc<Semaphore>,
}

pub(crate) fn layer(handles: Handles) -> FnLayer {
    from_fn(move |request, inner| match request.info().operation() {
        Operation::ListTasks => Box::pin(handles.clone().list(request, inner.clone())),
        _ => inner.call(request),
    })
}

impl Handles {
    async fn list(self, request: Request, inner: SharedService) -> ProxyResult {
        let (call, target) = (request.info(), request.uri().path_and_query());
        let asked = target.and_then(|it| ListRequest::read(call, it, request.body().buffered()));
        let (asked, caller) = asked.zip(call.identity.as_ref()).ok_or(Fault::BadRequest)?;
        let mut filtered =
            FilteredPage::new(&asked.token, asked.size).ok_or(Fault::BadPageToken)?;
        let (mut token, mut memory) = (String::new(), ListMemory::new(self.large_list));
        for _ in 0..MAX_PAGES {
            let copy = request_for_page(&request, &asked, &token, Some(MAX_PAGE_SIZE));
            let reply = inner.call(copy.ok_or(Fault::BadRequest)?).await?;
            let reply = WholeReply::read(reply, &mut memory).await?;
            let page = read_page(asked.binding(), &reply.body)
                .filter(|_| reply.head.status == StatusCode::OK);
            let page = match page {
                Some(page) if page.total() > SEARCHED_TASKS => break,
                Some(page) => page,
                // An error about a later page may quote its token, which tells of another's task.
                None if token.is_empty() && is_error(&reply) => {
                    return Ok(reply.into_response(memory));
                }
                None => return Err(Fault::ListUnreadable.into()),
            };
            token = page.next_token().to_owned();
            filtered.add(page, |task| self.callers.has_task(caller, task.as_bytes()));
            if token.is_empty() {
                let body = asked.reply(filtered.finish());
                return Ok(
                    with_only_plain_headers(WholeReply { body, ..reply }).into_response(memory)
                );
            }
            memory.shrink_to(filtered.bytes());
        }
        Err(Fault::TooManyTasks.into())
    }
}

fn is_error(WholeReply { head, body, trailers }: &WholeReply) -> bool {
    let mut scanner = ReplyScanner::new(head.status, &head.headers, IdsInReply::NoIds);
    scanner.feed(body);
    trailers.iter().for_each(|trailers| scanner.feed_trailers(trailers));
    scanner.outcome() == Outcome::Error
}

fn with_only_plain_headers(mut reply: WholeReply) -> WholeReply {
    let kept = reply
        .head
        .headers
        .iter()
        .filter(|(name, _)| KEPT_HEADERS.iter().any(|it| name.as_str().starts_with(it)));
    reply.head.headers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
    if let Some(trailers) = &mut reply.trailers {
        *trailers = HeaderMap::new();
        trailers.insert("grpc-status", HeaderValue::from_static("0"));
    }
    reply
}
