//! Answers a call about one task from the journal.

use std::sync::Arc;

use bytes::Bytes;
use http::Uri;
use kynomesh_a2a::{
    CallInfo, Operation,
    card::security::CredentialPlaces,
    compression::PlainBody,
    record::{self, answer_for_ended},
    translate::Dialect,
};
use kynomesh_proto::journal::{FoundTask, Reader, TaskQuery};

use super::{handle::Journal, link::JournalLink, recorder::Recorder};
use crate::{
    config::limits,
    net::{Fault, ReplyBody, Request, RequestExt, Response},
    queries::{Answer, Asker, Credentials, Detail, Replay},
};

/// An extension of a reply that the journal gives in the agent's place.
#[derive(Clone, Copy)]
pub(crate) struct FromJournal;

/// What is kept of a call that names a task, in case the agent does not have that task.
pub(crate) struct TaskRead {
    call: Arc<CallInfo>,
    credentials: Credentials,
    /// Those of a `GetTask`, which may shorten the history.
    parameters: Option<(Uri, Bytes)>,
}

pub(super) fn reader(link: &JournalLink, call: &CallInfo, credentials: &Credentials) -> Reader {
    Reader {
        agent: link.agent.clone(),
        scope: credentials.scope.clone(),
        headers: credentials.unknown_headers(),
        dialect: Dialect::of_call(call).map_or(0, |it| it as i32),
        history_length: None,
    }
}

/// The body of a small request, uncompressed.
pub(super) fn plain_body(request: &Request) -> Bytes {
    let plain =
        PlainBody::of(request.headers(), request.body().buffered(), limits::READ_AHEAD_BYTES);
    Bytes::copy_from_slice(&plain.bytes)
}

pub(super) fn into_reply(record::Answer { mut response, trailers }: record::Answer) -> Response {
    response.extensions_mut().insert(FromJournal);
    response.map(|body| match trailers {
        Some(trailers) => ReplyBody::with_trailers(body, trailers),
        None => ReplyBody::whole(body),
    })
}

impl TaskRead {
    /// Returns nothing for a call that the journal never answers.
    pub(crate) fn of(request: &Request, places: &CredentialPlaces) -> Option<Self> {
        use Operation::*;
        let call = request.info();
        let is_answered =
            call.is_send() || matches!(call.operation(), GetTask | CancelTask | SubscribeToTask);
        (is_answered && !call.ids.task.is_empty()).then(|| Self {
            call: call.clone(),
            credentials: Credentials::of(request, places),
            parameters: (call.operation() == GetTask)
                .then(|| (request.uri().clone(), plain_body(request))),
        })
    }

    /// Whether it has a credential that only the agent can check. That may have been revoked, so
    /// the journal answers only after the agent has seen the call.
    pub(crate) fn needs_agent(&self) -> bool {
        self.credentials.needs_agent
    }

    /// The task, if this caller may see it.
    pub(crate) async fn find(&self, link: &JournalLink) -> Result<Option<FoundTask>, Fault> {
        let asked = self.parameters.as_ref();
        let history_length =
            asked.and_then(|(uri, body)| record::history_length(&self.call, uri, body));
        let reader = Reader { history_length, ..reader(link, &self.call, &self.credentials) };
        let query = TaskQuery { reader: Some(reader), task: self.call.ids.task.clone().into() };
        let found = link.ask(async |client| client.find_task(query).await).await?;
        Ok(Some(found).filter(|it| !it.task.is_empty()))
    }

    /// Only `GetTask` has an answer for a task that has not ended.
    pub(crate) fn answer(&self, found: &FoundTask) -> Option<Response> {
        let can_answer = found.has_ended || self.call.operation() == Operation::GetTask;
        answer_for_ended(&self.call, &found.task).filter(|_| can_answer).map(into_reply)
    }
}

impl Journal {
    /// The task that this replica's agent does not show, unless the process that had it still runs.
    /// That one has its reasons. An unfinished task that this replica has lost is ended first.
    pub(crate) async fn find_gone(
        &self,
        read: &TaskRead,
        asker: &Asker,
    ) -> Result<Option<FoundTask>, Fault> {
        self.flush().await;
        let (found, own_run) = (read.find(&self.link).await?, self.run());
        let Some(FoundTask { run, has_ended, .. }) =
            found.as_ref().filter(|it| it.replica == self.writer().replica)
        else {
            return Ok(found);
        };
        if *run == own_run && !self.has_agent_restarted(own_run, asker).await {
            return Ok(None);
        }
        if *has_ended {
            return Ok(found);
        }
        self.with_recorder(|it| it.lose(&read.call.ids.task.clone().into()));
        self.flush().await;
        read.find(&self.link).await
    }

    /// A restart between two probes shows only in that the agent has forgotten its earlier tasks.
    pub(crate) async fn has_agent_restarted(&self, run: u64, asker: &Asker) -> bool {
        if let Some((task, query)) = self.with_recorder(|it| it.witness()) {
            let answer = asker.get_task(&query, &task, Detail::State, Replay::All).await;
            let is_news =
                |it: &Recorder| matches!(answer, Answer::NotFound) && it.outbox.run == run;
            self.with_recorder(|it| is_news(it).then(|| it.note_restart()));
        }
        self.run() != run
    }
}
