//! Sends the broker's own `GetTask`, `CancelTask` and `ListTasks` to its agent, and reads the answers.

use std::{borrow::Cow, rc::Rc, sync::Arc};

use bytes::Bytes;
use http::{Request, StatusCode};
use http_body_util::BodyExt;
use kynomesh_a2a::{
    Binding, CALLER_HEADER, GetTask, IdsInReply,
    headers::is_grpc,
    limits::LIST_BYTES,
    list::{own_list_request, read_page},
    record::is_task_not_found,
    scan::{Outcome, ReplyScanner},
    translate::Dialect,
};
use serde_json::json;
use tokio::{sync::Semaphore, time::timeout};

use super::{credentials::Replay, message_reader::MessageReader, task_query::TaskQuery};
use crate::{
    config::limits,
    discovery::Discovery,
    net::{Fault, ProxyResult},
    upstream::{AgentClient, own_request},
};

/// Each thread that asks has one.
pub(crate) struct Asker {
    pub(crate) agent: Rc<AgentClient>,
    pub(crate) discovery: Arc<Discovery>,
    /// For large messages, with a permit for each byte.
    pub(crate) reply_budget: Arc<Semaphore>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    State,
    WholeTask,
}

pub(crate) enum Answer {
    Shown {
        outcome: Outcome,
        reply_bytes: usize,
        /// The reply's message, if the whole task was asked for and is not too large.
        task: Option<(Dialect, Bytes)>,
    },
    /// It does not have the task.
    NotFound,
    /// It will not say, to this caller or to anyone.
    Refused,
    /// It is overloaded, slow or broken, and may say later.
    Failed,
    Unreachable,
}

impl Asker {
    /// An agent may take a caller whose credential is missing or has expired for a stranger, and say
    /// "task not found". So that counts only if no credential is needed, or if strangers are refused.
    pub(crate) async fn get_task(
        &self,
        query: &TaskQuery,
        task: &[u8],
        detail: Detail,
        replay: Replay,
    ) -> Answer {
        let answer = self.ask_once(query, task, detail, replay).await;
        if !matches!(answer, Answer::NotFound) || query.needs_no_credential {
            return answer;
        }
        let refuses_strangers = !query.credentials.is_empty()
            && matches!(
                self.ask_once(query, task, Detail::State, Replay::Nothing).await,
                Answer::Refused
            );
        if refuses_strangers { Answer::NotFound } else { Answer::Refused }
    }

    async fn ask_once(
        &self,
        query: &TaskQuery,
        task: &[u8],
        detail: Detail,
        replay: Replay,
    ) -> Answer {
        let write = |get_task: &GetTask| match detail {
            Detail::State => get_task.request(task),
            Detail::WholeTask => get_task.whole_request(task),
        };
        self.ask_with(query, write, detail, replay).await
    }

    pub(crate) async fn cancel_task(&self, query: &TaskQuery, task: &[u8]) -> Answer {
        self.ask_with(query, |it| it.cancel_request(task), Detail::WholeTask, Replay::All).await
    }

    /// `write` makes a request that is answered with a task.
    async fn ask_with(
        &self,
        query: &TaskQuery,
        write: impl FnOnce(&GetTask) -> Option<Request<Bytes>>,
        detail: Detail,
        replay: Replay,
    ) -> Answer {
        let mut get_task = Cow::Borrowed(&query.get_task);
        if let Some(offer) = &self.discovery.view().offer {
            get_task.to_mut().follow_translation(offer);
        }
        let Some(request) = write(&get_task).and_then(|it| with_credentials(it, query, replay))
        else {
            return Answer::Refused;
        };
        let asking = self.read_task(request, get_task.dialect(), detail);
        timeout(limits::OWN_CALL_TIME, asking).await.unwrap_or(Answer::Failed)
    }

    /// Whether the agent lists the task for a caller who has only the compared values. Returns
    /// nothing if it has failed to say.
    pub(crate) async fn lists(
        &self,
        query: &TaskQuery,
        task: &[u8],
        context: &[u8],
    ) -> Option<bool> {
        let Some((binding, request)) = self.list_request(query, task, context) else {
            return Some(false);
        };
        let asking = async {
            let (head, body) = self.send(request).await.ok()?.into_parts();
            let (body, _) = body.read_whole(LIST_BYTES, Fault::ListTooLarge).await.ok()?;
            let page = read_page(binding, &body).filter(|_| head.status == StatusCode::OK);
            let is_busy = ReplyScanner::new(head.status, &head.headers, IdsInReply::NoIds);
            (!is_busy.is_overloaded()).then(|| page.is_some_and(|it| it.has_task(task)))
        };
        timeout(limits::OWN_CALL_TIME, asking).await.ok()?
    }

    fn list_request(
        &self,
        query: &TaskQuery,
        task: &[u8],
        context: &[u8],
    ) -> Option<(Binding, Request<Bytes>)> {
        let (binding, path) = self.discovery.endpoint_of_latest_version()?;
        let mut filter = json!({"contextId": str::from_utf8(context).ok()?});
        if let tenant @ [_, ..] = query.get_task.tenant() {
            filter["tenant"] = str::from_utf8(tenant).ok()?.into();
        }
        let mut request = own_list_request(binding, &path, "", filter)?;
        if let Some(caller) = query.get_task.request(task)?.headers_mut().remove(CALLER_HEADER) {
            request.headers_mut().insert(CALLER_HEADER, caller);
        }
        Some((binding, with_credentials(request, query, Replay::Compared)?))
    }

    async fn send(&self, request: Request<Bytes>) -> ProxyResult {
        let request = own_request(request);
        match is_grpc(request.headers()) {
            true => self.agent.grpc.send(&self.discovery.grpc_address(), request).await,
            false => self.agent.http.send(request).await,
        }
    }

    async fn read_task(&self, request: Request<Bytes>, dialect: Dialect, detail: Detail) -> Answer {
        let (mut head, mut body) = match self.send(request).await {
            Ok(reply) => reply.into_parts(),
            Err(error) if error.fault == Fault::AgentUnreachable => {
                self.discovery.request_probes();
                return Answer::Unreachable;
            }
            Err(_) => return Answer::Failed,
        };
        let mut scanner = ReplyScanner::new(head.status, &head.headers, IdsInReply::Task);
        let mut reader = (detail == Detail::WholeTask)
            .then(|| MessageReader::new(head.status, &head.headers, self.reply_budget.clone()));
        let (mut start, mut reply_bytes, mut message) = (Vec::new(), 0, None);
        while let Some(frame) = body.frame().await {
            match frame.map(|it| it.into_data()) {
                Ok(Ok(data)) => {
                    scanner.feed(&data);
                    reader.iter_mut().for_each(|it| it.feed(&data, false, |it| message = Some(it)));
                    reply_bytes += data.len();
                    if reply_bytes <= limits::ERROR_BYTES {
                        start.extend_from_slice(&data);
                    }
                }
                Ok(Err(frame)) => {
                    let trailers = frame.into_trailers().unwrap_or_default();
                    scanner.feed_trailers(&trailers);
                    head.headers.extend(trailers);
                }
                Err(_) => return Answer::Failed,
            }
        }
        reader.iter_mut().for_each(|it| it.feed(&[], true, |it| message = Some(it)));
        match scanner.outcome() {
            Outcome::Error if is_task_not_found(head.status, &head.headers, &start) => {
                Answer::NotFound
            }
            Outcome::Error if scanner.is_overloaded() || scanner.is_agent_failure() => {
                Answer::Failed
            }
            Outcome::Error | Outcome::Unknown | Outcome::UnknownState => Answer::Refused,
            outcome => {
                Answer::Shown { outcome, reply_bytes, task: message.map(|it| (dialect, it)) }
            }
        }
    }
}

fn with_credentials(
    mut request: Request<Bytes>,
    query: &TaskQuery,
    replay: Replay,
) -> Option<Request<Bytes>> {
    query.credentials.add_to(&mut request, replay).map(|()| request)
}
