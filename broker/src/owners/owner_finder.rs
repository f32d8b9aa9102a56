//! Gets a call to the replica that owns its task or context.

use std::{rc::Rc, sync::Arc};

use futures::{StreamExt, stream};
use http::{StatusCode, header};
use http_body_util::BodyExt;
use kynomesh_a2a::{GetTask, IdsInReply, grpc, scan::ReplyScanner};
use tokio::time::timeout;

use super::{
    ask_siblings::AskSiblings,
    owner_search::{Goal, Owner, OwnerSearch},
    search_state::SearchState,
};
use crate::{
    config::limits,
    net::{Fault, ProxyResult, Request, RequestExt},
    siblings::{Question, Sibling, SiblingClient},
    tasks::IdHash,
};

/// How many siblings' agents are asked for a task at once.
const AGENTS_AT_ONCE: usize = 4;

/// What to do if no broker knows an id.
#[derive(Clone, Copy)]
pub(crate) enum IfUnknown<'a> {
    /// The id is a context's.
    GiveUp,

    /// The id is a context's, and this replica takes it.
    Take,
    /// The id is that of this task. It may have reached the caller in a list or in a push
    /// notification, so the siblings' agents are asked for it.
    AskAgents(&'a [u8]),
}

pub(crate) enum Placement {
    ThisReplica,
    Sibling(Arc<Sibling>),
    NoOwner,
}

/// Each worker has one.
pub(crate) struct OwnerFinder {
    state: Arc<SearchState>,
    client: Rc<SiblingClient>,
    search: Rc<OwnerSearch<AskSiblings>>,
}

impl OwnerFinder {
    pub(crate) fn new(client: Rc<SiblingClient>, state: Arc<SearchState>) -> Self {
        let network = AskSiblings { client: client.clone(), state: state.clone() };
        let (tasks, claims) = (state.tasks.table.clone(), state.claims.clone());
        let search = Rc::new(OwnerSearch::new(
            network,
            client.member.id,
            tasks,
            claims,
            state.tasks.promise.clone(),
        ));
        Self { state, client, search }
    }

    /// Fails if some replica that could be the owner does not answer.
    pub(crate) async fn find(
        &self,
        id: IdHash,
        if_unknown: IfUnknown<'_>,
        request: &Request,
    ) -> Result<Placement, Fault> {
        let (siblings, found_at) = (&self.client.member.siblings, &self.state.found_at);
        if self.state.tasks.table.owns(id) {
            return Ok(Placement::ThisReplica);
        }
        let known = found_at.lock().get(id);
        if let Some(owner) = known.and_then(|id| siblings.get(id)).filter(|it| !it.has_left()) {
            return Ok(Placement::Sibling(owner));
        }
        let goal = match if_unknown {
            IfUnknown::Take => Goal::TakeContext,
            IfUnknown::GiveUp => Goal::FindContext,
            IfUnknown::AskAgents(_) => Goal::FindTask,
        };
        let owner = match (self.search.search(id, goal).await, if_unknown) {
            (Owner::ThisReplica, _) => {
                // The arbiter has to know of the spelling by which other replicas may ask.
                let as_written =
                    self.state.tasks.hash_context_as_written(&request.info().ids.context);
                if let Some(context) = as_written.filter(|_| goal == Goal::TakeContext) {
                    Box::pin(self.search.search(context, goal)).await;
                }
                return Ok(Placement::ThisReplica);
            }
            (Owner::Unknown, _) => return Err(Fault::OwnerUnreachable),
            (Owner::Sibling(owner), _) => Some(owner),
            (Owner::Nobody { unsure }, IfUnknown::AskAgents(task)) => {
                Box::pin(self.ask_agents(&unsure, task, request)).await?
            }
            (Owner::Nobody { .. }, _) => None,
        };
        let Some(owner) = owner else { return Ok(Placement::NoOwner) };
        found_at.lock().insert(id, owner);
        siblings.get(owner).map(Placement::Sibling).ok_or(Fault::OwnerUnreachable)
    }

    /// Has the owner serve the call. Returns nothing if the call has not run, and its owner has to
    /// be found anew.
    pub(crate) async fn forward(
        &self,
        id: IdHash,
        owner: &Arc<Sibling>,
        request: &mut Request,
    ) -> Option<ProxyResult> {
        let result = self.client.forward(owner, Question::Serve, request).await;
        if result.is_none() {
            self.state.found_at.lock().remove(id);
        }
        result
    }

    /// Whether the task is another replica's, and that one shows it to the caller of `request`.
    pub(crate) async fn is_shown_by_a_sibling(
        &self,
        task: &[u8],
        request: &Request,
    ) -> Result<bool, Fault> {
        let Some((id, get_task)) = IdHash::of_task(task).zip(get_task_as(request, task)) else {
            return Ok(false);
        };
        match self.find(id, IfUnknown::AskAgents(task), request).await? {
            Placement::Sibling(owner) => {
                self.has_task(owner.id, task, &get_task).await.ok_or(Fault::OwnerUnreachable)
            }
            Placement::ThisReplica | Placement::NoOwner => Ok(false),
        }
    }

    /// The sibling whose agent shows this caller the task.
    async fn ask_agents(
        &self,
        siblings: &[u64],
        task: &[u8],
        request: &Request,
    ) -> Result<Option<u64>, Fault> {
        let Some(get_task) =
            get_task_as(request, task).filter(|_| self.client.member.has_own_store())
        else {
            return Ok(None);
        };
        let ask = async |id: &u64| {
            let has_task = timeout(limits::LOOKUP_TIME, self.has_task(*id, task, &get_task)).await;
            has_task.ok().flatten().map(|has_task| has_task.then_some(*id))
        };
        let mut answers = stream::iter(siblings).map(ask).buffer_unordered(AGENTS_AT_ONCE);
        let mut result = Ok(None);
        while let Some(answer) = answers.next().await {
            match answer {
                Some(Some(owner)) => return Ok(Some(owner)),
                Some(None) => {}
                None => result = Err(Fault::OwnerUnreachable),
            }
        }
        result
    }

    /// Returns nothing if the question has not reached that agent.
    async fn has_task(&self, sibling: u64, task: &[u8], get_task: &Request) -> Option<bool> {
        let Some(sibling) = self.client.member.siblings.get(sibling) else { return Some(false) };
        let mut copy = get_task.copy_with(get_task.body().buffered().clone());
        let reply = self.client.forward(&sibling, Question::Serve, &mut copy).await?.ok()?;
        let (head, mut body) = reply.into_parts();
        let is_refused = head.status == StatusCode::TOO_MANY_REQUESTS
            || grpc::status(&head.headers) == Some(tonic::Code::ResourceExhausted as i32);
        let mut scanner = ReplyScanner::new(head.status, &head.headers, IdsInReply::Task);
        while scanner.summary().ids.task.is_empty()
            && let Some(frame) = body.frame().await
        {
            scanner.feed(frame.ok()?.data_ref().map_or(&[], |data| data));
        }
        (!is_refused).then(|| scanner.summary().ids.task == task)
    }
}

/// A `GetTask` with the caller's own credentials, wherever it has put those.
fn get_task_as(request: &Request, task: &[u8]) -> Option<Request> {
    let (head, body) = GetTask::like(request.info(), request)?.request(task)?.into_parts();
    let mut copy = request.copy_with(body);
    let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
    copy.set_target(format!("{}{query}", head.uri.path()).try_into().ok()?);
    *copy.method_mut() = head.method;
    for name in [header::CONTENT_LENGTH, header::CONTENT_ENCODING, header::ACCEPT, grpc::ENCODING] {
        copy.headers_mut().remove(name);
    }
    copy.headers_mut().extend(head.headers);
    Some(copy)
}
