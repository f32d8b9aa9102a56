//! Adds to `ListTasks` the tasks whose process has gone.

use std::sync::Arc;

use http::StatusCode;
use kynomesh_a2a::{Operation, list::read_page};
use tokio::sync::Semaphore;

use crate::{
    discovery::Discovery,
    journal::{GoneListing, Journal, ListRead},
    net::{
        Fault, FnLayer, ListMemory, ProxyError, ProxyResult, Request, RequestExt, Response,
        SharedService, WholeReply, from_fn, request_for_page,
    },
    siblings::Question,
};

#[derive(Clone)]
pub(crate) struct Handles {
    pub(crate) journal: Arc<Journal>,
    pub(crate) discovery: Arc<Discovery>,
    /// One permit, for the listing that may hold large pages in memory.
    pub(crate) large_list: Arc<Semaphore>,
}

pub(crate) fn layer(handles: Handles) -> FnLayer {
    from_fn(move |request, inner| {
        // A sibling asks only for this replica's part.
        if request.info().operation() != Operation::ListTasks || Question::is_from_sibling(&request)
        {
            return inner.call(request);
        }
        Box::pin(handles.clone().list(request, inner.clone()))
    })
}

impl Handles {
    async fn list(self, request: Request, inner: SharedService) -> ProxyResult {
        match self.list_both(&request, &inner).await? {
            Some(reply) => Ok(reply),
            None => inner.call(request).await,
        }
    }

    /// Returns nothing if the live tasks are all that there is to list.
    async fn list_both(
        self,
        request: &Request,
        inner: &SharedService,
    ) -> Result<Option<Response>, ProxyError> {
        let Some(read) = ListRead::of(request, &self.discovery.view().credential_places) else {
            return Ok(None);
        };
        self.journal.flush().await;
        let Some(listing) = GoneListing::begin(&read, &self.journal.link).await? else {
            return Ok(None);
        };
        let asked = read.asked().ok_or(Fault::BadRequest)?;
        // The agent is asked also when it has no more tasks, since it may refuse this caller by now.
        let token = listing.live_token();
        let copy = request_for_page(request, &asked, token.unwrap_or_default(), None);
        let mut memory = ListMemory::new(self.large_list);
        let reply = inner.call(copy.ok_or(Fault::BadRequest)?).await?;
        let reply = WholeReply::read(reply, &mut memory).await?;
        let page =
            read_page(asked.binding(), &reply.body).filter(|_| reply.head.status == StatusCode::OK);
        let Some(page) = page else { return Ok(Some(reply.into_response(memory))) };
        let has_live_part = token.is_some();
        let listing = listing.correct(&page, &read, &self.journal).await?;
        let live = has_live_part.then_some(page);
        let body = asked.reply(listing.merge(live, asked.size));
        Ok(Some(WholeReply { body, ..reply }.into_response(memory)))
    }
}
