//! Carries the questions of a search for an owner to the siblings.

use std::{rc::Rc, sync::Arc};

use bytes::Bytes;
use futures::future::join_all;
use http::{Method, StatusCode};
use tokio::time::{Instant, timeout};

use super::{
    id_hash::IdHash,
    owner_search::{NoAnswer, SiblingNetwork},
    protocol::{Answer, Answers, MAX_IDS, Question, write_ids},
    sibling_client::{SiblingClient, answers_within},
    siblings::{Contact, Sibling},
};
use crate::net::{Fault, Request};

impl SiblingNetwork for Rc<SiblingClient> {
    fn members(&self) -> Option<Vec<u64>> {
        let replica = &self.replica;
        let all = replica.siblings.all();
        let members = all.iter().filter(|it| !it.has_left()).map(|it| it.id);
        (replica.can_search() || !replica.has_own_store()).then(|| members.collect())
    }

    async fn likely_owners(&self, ids: &[IdHash]) -> Option<Vec<u64>> {
        self.replica.recent_plan()?;
        self.replica.directory.likely_owners(&self.replica.membership.agent, ids).await
    }

    async fn ask(&self, sibling: u64, ids: &[IdHash]) -> Result<Answers, NoAnswer> {
        let answers = match self.replica.siblings.get(sibling) {
            Some(sibling) => ask_in_time(self, &sibling, ids).await,
            None => Err(NoAnswer::NotYet),
        };
        // With a shared store, nothing is lost by passing over a sibling.
        let nothing = || Answers { may_have_unseen_tasks: false, each: Vec::new() };
        answers.or_else(|why| if self.replica.has_own_store() { Err(why) } else { Ok(nothing()) })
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
    let reply = client.send(sibling, Question::Find(client.replica.id), request).await?.ok()?;
    match reply.status() {
        StatusCode::OK => {
            let (body, _) =
                reply.into_body().read_whole(1 + MAX_IDS, Fault::AgentFailed).await.ok()?;
            Answers::from_bytes(&body, ids.len())
        }
        StatusCode::NOT_FOUND => Box::pin(ask_one_by_one(client, sibling, ids)).await,
        _ => None,
    }
}

/// For a broker of a release that knows only [`Question::Owns`].
async fn ask_one_by_one(
    client: &Rc<SiblingClient>,
    sibling: &Arc<Sibling>,
    ids: &[IdHash],
) -> Option<Answers> {
    let ask = async |id: &IdHash| {
        let reply = client.send(sibling, Question::Owns(*id), Request::default()).await?.ok()?;
        match reply.status() {
            StatusCode::OK => Some(Answer::Owns),
            StatusCode::NOT_FOUND => Some(Answer::No),
            _ => None,
        }
    };
    let each = join_all(ids.iter().map(ask)).await.into_iter().collect::<Option<_>>()?;
    Some(Answers { may_have_unseen_tasks: false, each })
}
