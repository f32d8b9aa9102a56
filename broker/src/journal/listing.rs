//! Pages of `ListTasks` from the journal.

use bytes::Bytes;
use http::uri::PathAndQuery;
use kynomesh_a2a::{
    card::security::CredentialPlaces,
    list::{Cursor, DEFAULT_PAGE_SIZE, ListRequest, MAX_PAGE_SIZE, Page},
    record::{ListFilter, answer_with, list_filter},
};
use kynomesh_proto::journal::{ListQuery, Reader, TaskQuery, list_query::Of};

use super::{
    handle::Journal,
    link::JournalLink,
    reader::{into_reply, plain_body, reader},
};
use crate::{
    net::{Fault, Request, RequestExt, Response},
    queries::Credentials,
};

/// A caller's `ListTasks` of A2A 1.0.
pub(crate) struct ListRead<'a> {
    request: &'a Request,
    target: &'a PathAndQuery,
    body: Bytes,
    filter: ListFilter,
    credentials: Credentials,
}

impl<'a> ListRead<'a> {
    /// Returns nothing for a request that only the agent can answer, or refuse.
    pub(crate) fn of(request: &'a Request, places: &CredentialPlaces) -> Option<Self> {
        let body = request.body().is_whole().then(|| plain_body(request))?;
        Some(Self {
            target: request.uri().path_and_query()?,
            filter: list_filter(request.info(), request.uri(), &body)?,
            credentials: Credentials::of(request, places),
            request,
            body,
        })
    }

    pub(crate) fn asked(&self) -> Option<ListRequest<'_>> {
        ListRequest::read(self.request.info(), self.target, &self.body)
    }

    /// As for [`super::TaskRead::needs_agent`].
    pub(crate) fn needs_agent(&self) -> bool {
        self.credentials.needs_agent
    }

    pub(crate) async fn page(
        &self,
        link: &JournalLink,
        of: Of,
        token: &str,
    ) -> Result<Page, Fault> {
        let asked = self.asked().ok_or(Fault::BadRequest)?;
        let ListFilter { context, state, since_micros, history_length, include_artifacts } =
            &self.filter;
        let reader = reader(link, self.request.info(), &self.credentials);
        let query = ListQuery {
            reader: Some(Reader { history_length: *history_length, ..reader }),
            of: Some(of),
            context: context.clone().into(),
            state: *state,
            since_micros: *since_micros,
            include_artifacts: *include_artifacts,
            page_size: asked.size.unwrap_or(DEFAULT_PAGE_SIZE).min(MAX_PAGE_SIZE as usize) as u32,
            page_token: token.to_owned(),
        };
        let page = link.list(query).await?;
        Page::of_tasks(asked.binding(), page.tasks, page.next_page_token, page.total)
            .ok_or(Fault::JournalUnavailable)
    }

    /// The reply that gives this caller `page`.
    pub(crate) fn answer(&self, page: Page) -> Result<Response, Fault> {
        let body = self.asked().ok_or(Fault::BadRequest)?.reply(page);
        Ok(into_reply(answer_with(self.request.info(), body)))
    }
}

/// A listing of both the live tasks and those whose process has gone.
pub(crate) struct GoneListing {
    cursor: Cursor,
    /// Absent if they have all been given.
    gone: Option<Page>,
}

impl GoneListing {
    const TOKEN_PREFIX: &str = "journal1.";
    /// The two sources, as the cursor names them.
    const LIVE: u64 = 1;
    const GONE: u64 = 2;

    /// Reads the journal's part of the next page. Returns nothing if the listing has no such part.
    pub(crate) async fn begin(
        read: &ListRead<'_>,
        link: &JournalLink,
    ) -> Result<Option<Self>, Fault> {
        let token = read.asked().ok_or(Fault::BadRequest)?.token;
        if token.is_empty() {
            // While the journal is down, the live tasks are listed as they would be without it.
            let gone = read.page(link, Of::Gone(true), "").await.ok().filter(|it| it.total() > 0);
            return Ok(gone.map(|it| Self { cursor: Cursor::default(), gone: Some(it) }));
        }
        let Some(token) = token.strip_prefix(Self::TOKEN_PREFIX) else { return Ok(None) };
        let cursor = Cursor::parse(token).ok_or(Fault::BadPageToken)?;
        let gone = match cursor.token_for(Self::GONE) {
            Some(token) => Some(read.page(link, Of::Gone(true), token).await?),
            None => None,
        };
        Ok(Some(Self { cursor, gone }))
    }

    /// The token for the live tasks' part, unless they have all been given.
    pub(crate) fn live_token(&self) -> Option<&str> {
        self.cursor.token_for(Self::LIVE)
    }

    /// Looks for a task of this replica that counts as gone, and yet is on the `live` page. If there is
    /// one, its run has not gone, and the journal's part is read again without that.
    pub(crate) async fn correct(
        self,
        live: &Page,
        read: &ListRead<'_>,
        journal: &Journal,
    ) -> Result<Self, Fault> {
        let common =
            self.gone.iter().flat_map(Page::ids).filter(|id| live.has_task(id.as_bytes())).last();
        let (Some(id), Some(token)) = (common, self.cursor.token_for(Self::GONE)) else {
            return Ok(self);
        };
        let reader = Some(reader(&journal.link, read.request.info(), &read.credentials));
        let query = TaskQuery { reader, task: id.to_owned().into() };
        let found = journal.link.ask(async |client| client.find_task(query).await).await?;
        if found.replica != journal.writer().replica {
            return Ok(self);
        }
        journal.revive(found.run).await;
        Ok(Self { gone: Some(read.page(&journal.link, Of::Gone(true), token).await?), ..self })
    }

    /// A live agent's word on a task comes before the journal's.
    pub(crate) fn merge(self, live: Option<Page>, size: Option<usize>) -> Page {
        let Self { cursor, mut gone } = self;
        if let (Some(gone), Some(live)) = (&mut gone, &live) {
            gone.remove_tasks_of(live);
        }
        let pages = [(Self::LIVE, live), (Self::GONE, gone)];
        let pages = pages.into_iter().filter_map(|(source, page)| Some((source, page?))).collect();
        cursor.merge(pages, size).with_token_prefix(Self::TOKEN_PREFIX)
    }
}
