//! Carries the questions of a search for an owner to the siblings.

use std::{rc::Rc, sync::Arc};

use bytes::Bytes;
use http::{Method, StatusCode};
use kynomesh_proto::daemon::{OwnerHints, OwnerQuery};
use tokio::time::{Instant, timeout};

use super::{
    search_round::{NoAnswer, SiblingNetwork},
    search_state::SearchState,
};
use crate::{
    net::{Fault, Request},
    siblings::{
        Answers, Contact, MAX_IDS, Question, Sibling, SiblingClient, answers_within, write_ids,
    },
    tasks::IdHash,
};

pub(super) struct AskSiblings {
    pub(super) client: Rc<SiblingClient>,
    pub(super) state: Arc<SearchState>,
}

impl SiblingNetwork for AskSiblings {
    fn members(&self) -> Option<Vec<u64>> {
        let member = &self.client.member;
        let all = member.siblings.all();
        let members = all.iter().filter(|it| !it.has_left()).map(|it| it.id);
        (self.state.can_search() || !member.has_own_store()).then(|| members.collect())
    }

    /// In a small set it costs less to ask all. There the daemon is asked only while a sibling is
    /// silent, to learn whether that one has the id.
    async fn hints(&self, ids: Vec<u64>, claims: Vec<u64>) -> Option<OwnerHints> {
        let member = &self.client.member;
        let is_any_silent = || member.siblings.all().iter().any(|it| it.is_in_backoff());
        member.recent_plan().filter(|plan| plan.uses_directory || is_any_silent())?;
        let agent = member.membership.agent.clone();
        self.state.directory.ask(OwnerQuery { agent, ids, asker: member.id, claims }).await
    }

    async fn ask(&self, sibling: u64, ids: &[IdHash]) -> Result<Answers, NoAnswer> {
        let answers = match self.client.member.siblings.get(sibling) {
            Some(sibling) => ask_in_time(&self.client, &sibling, ids).await,
            None => Err(NoAnswer::NotYet),
        };
        // With a shared store, nothing is lost by passing over a sibling.
        let nothing = || Answers { may_have_unseen_tasks: false, each: Vec::new() };
        answers.or_else(
            |why| if self.client.member.has_own_store() { Err(why) } else { Ok(nothing()) },
        )
    }
}

async fn ask_in_time(
    client: &Rc<SiblingClient>,
    sibling: &Arc<Sibling>,
    ids: &[IdHash],
) -> Result<Answers, NoAnswer> {
    let patience = client.patience_with_owners();
    if answers_within(sibling, patience).await {
        let began = Instant::now();
        match timeout(patience, ask_once(client, sibling, ids)).await {
            Ok(answers) => return answers.ok_or(NoAnswer::NotYet),
            Err(_) => client.start_pinging(sibling, Contact::Pinging(began)),
        }
    }
    let since = sibling.contact.borrow().silent_since();
    let is_silent = since.is_some_and(|it| it.elapsed() >= patience) && !sibling.has_left();
    Err(if is_silent { NoAnswer::Silent } else { NoAnswer::NotYet })
}

async fn ask_once(
    client: &Rc<SiblingClient>,
    sibling: &Arc<Sibling>,
    ids: &[IdHash],
) -> Option<Answers> {
    let mut request = Request::new(Bytes::from(write_ids(ids)).into());
    *request.method_mut() = Method::POST;
    let reply = client.send(sibling, Question::Find(client.member.id), request).await?.ok()?;
    let body = Some(reply).filter(|reply| reply.status() == StatusCode::OK)?.into_body();
    let (body, _) = body.read_whole(1 + MAX_IDS, Fault::AgentFailed).await.ok()?;
    Answers::from_bytes(&body, ids.len())
}
