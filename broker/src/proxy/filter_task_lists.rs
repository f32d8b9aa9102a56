//! Answers `ListTasks` with the caller's own tasks, and with a count and a page token of only those.
//!
//! That takes all of the agent's pages. So if it has many, the journal's list is given instead.

use std::sync::Arc;

use http::{HeaderMap, HeaderValue, StatusCode};
use kynomesh_a2a::{
    Caller, IdsInReply, Operation,
    list::{FilteredPage, ListRequest, MAX_PAGE_SIZE, Page, read_page},
    scan::{Outcome, ReplyScanner},
};
use kynomesh_proto::journal::list_query::Of;
use tokio::sync::Semaphore;

use crate::{
    config::limits::{SEARCHED_TASKS, SEARCHED_TASKS_WITH_JOURNAL},
    discovery::Discovery,
    journal::{Journal, ListRead},
    net::{
        Fault, FnLayer, ListMemory, ProxyResult, Request, RequestExt, SharedService, WholeReply,
        from_fn, request_for_page,
    },
    tasks::{IdKind, TaskCallers, recall_owners},
};

/// How a token for a page of the journal's list begins.
const RECORDED: &str = "recorded1.";
/// An agent may give smaller pages than it is asked for.
const MAX_PAGES: u64 = 5 * SEARCHED_TASKS / MAX_PAGE_SIZE as u64;
/// How the names of the agent's headers that pass begin. Any other could hold a count or a link.
const KEPT_HEADERS: [&str; 5] = ["content-type", "access-control-", "vary", "a2a-", "x-a2a-"];

#[derive(Clone)]
pub(crate) struct Handles {
    pub(crate) callers: Arc<TaskCallers>,
    pub(crate) journal: Option<Arc<Journal>>,
    pub(crate) discovery: Arc<Discovery>,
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
        let recorded_token = asked.token.strip_prefix(RECORDED);
        let own_token = if recorded_token.is_some() { "" } else { &asked.token };
        let mut filtered = FilteredPage::new(own_token, asked.size).ok_or(Fault::BadPageToken)?;
        let (mut token, mut memory) = (String::new(), ListMemory::new(self.large_list.clone()));
        for _ in 0..MAX_PAGES {
            let copy = request_for_page(&request, &asked, &token, Some(MAX_PAGE_SIZE));
            let reply = inner.call(copy.ok_or(Fault::BadRequest)?).await?;
            let reply = WholeReply::read(reply, &mut memory).await?;
            let page = read_page(asked.binding(), &reply.body)
                .filter(|_| reply.head.status == StatusCode::OK);
            let page = match page {
                Some(page) => page,
                // An error about a later page may quote its token, which tells of another's task.
                None if token.is_empty() && is_error(&reply) => {
                    return Ok(reply.into_response(memory));
                }
                None => return Err(Fault::ListUnreadable.into()),
            };
            // The agent has answered, so it still takes this caller's credentials.
            let is_long = asked.token.is_empty()
                && token.is_empty()
                && page.total() > SEARCHED_TASKS_WITH_JOURNAL;
            if is_long || recorded_token.is_some() {
                match self.recorded_page(&request, recorded_token.unwrap_or_default()).await {
                    Ok(page) => {
                        return Ok(with_only_plain_headers(WholeReply {
                            body: asked.reply(page),
                            ..reply
                        })
                        .into_response(memory));
                    }
                    Err(fault) if !is_long => return Err(fault.into()),
                    Err(_) => {}
                }
            }
            if page.total() > SEARCHED_TASKS {
                break;
            }
            self.recall_shared_owners(&page, caller).await?;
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

    /// The caller's tasks that this replica's agent has, as the journal knows them.
    async fn recorded_page(&self, request: &Request, token: &str) -> Result<Page, Fault> {
        let journal = self.journal.as_ref().ok_or(Fault::BadPageToken)?;
        let read = ListRead::of(request, &self.discovery.view().credential_places)
            .ok_or(Fault::BadRequest)?;
        let of =
            if journal.link.has_shared_store { Of::All(true) } else { Of::Run(journal.writer()) };
        journal.flush().await;
        let page = read.page(&journal.link, of, token).await?;
        // It hides all of a caller's tasks if it cannot be sure who may see them.
        if page.total() == 0 && token.is_empty() {
            return Err(Fault::TooManyTasks);
        }
        Ok(page.with_token_prefix(RECORDED))
    }

    /// A shared store also lists the tasks that other replicas have had.
    async fn recall_shared_owners(&self, page: &Page, caller: &Caller) -> Result<(), Fault> {
        let Some(journal) = self.journal.as_ref().filter(|it| it.link.has_shared_store) else {
            return Ok(());
        };
        let is_unknown = |id: &&[u8]| !self.callers.knows(IdKind::Task, id);
        let unknown: Vec<_> = page.ids().map(str::as_bytes).filter(is_unknown).collect();
        if !unknown.is_empty() {
            recall_owners(&journal.link, &self.callers, caller, unknown.into_iter(), None).await?;
        }
        Ok(())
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
