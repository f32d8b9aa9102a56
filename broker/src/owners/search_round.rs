//! One round of a search for owners: the daemon is asked about some ids, and then the siblings.

use std::{collections::BTreeMap, rc::Rc};

use futures::{StreamExt, future::join_all, stream::FuturesUnordered};
use kynomesh_proto::daemon::OwnerHints;
use tokio::sync::oneshot;

use super::claims::Claims;
use crate::{
    siblings::{Answer, Answers},
    tasks::{ContextPromise, IdHash},
};

/// The siblings and the daemon, as a search sees them.
pub(crate) trait SiblingNetwork: 'static {
    /// The ids of the siblings, or nothing while this broker cannot tell what it has itself.
    fn members(&self) -> Option<Vec<u64>>;
    /// What the daemon knows of `ids`, if it answers. `claims` are those that this broker claims.
    async fn hints(&self, ids: Vec<u64>, claims: Vec<u64>) -> Option<OwnerHints>;
    async fn ask(&self, sibling: u64, ids: &[IdHash]) -> Result<Answers, NoAnswer>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum NoAnswer {
    /// It may well answer in a moment.
    NotYet,
    /// It has been silent for so long that no call should wait for it, if the call can do without.
    Silent,
}

/// What one round has shown of one id.
pub(super) enum Finding {
    Sibling(u64),
    /// With the siblings whose agents may still have a task by it.
    Nobody(Rc<[u64]>),
    /// With the lowest id of those who claim it.
    Claimed(u64),
    /// The sibling that has last reported it is silent.
    SilentOwner,
    Incomplete(NoAnswer),
}

/// An id, and the search that waits to hear of it.
pub(super) struct Search {
    pub(super) id: IdHash,
    pub(super) is_context: bool,
    pub(super) finding: oneshot::Sender<Finding>,
}

/// Whom to ask about an id. Ids with the same go in one question.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Whom {
    /// If this one confirms that it is the owner, no other is asked.
    likely_owner: Option<u64>,
    /// The siblings that the arbiter's word on a context does not clear, beside those with no
    /// promise. For a task its word does not count, and all are asked.
    may_have: Option<Vec<u64>>,
}

/// A search that gets no finding has to try again.
pub(super) async fn run_round(
    network: &impl SiblingNetwork,
    (claims, promise): (&Claims, &ContextPromise),
    mut searches: Vec<Search>,
) {
    let ids: Vec<_> = searches.iter().map(|it| it.id.0).collect();
    let claimed: Vec<_> = ids.iter().copied().filter(|id| claims.has(IdHash(*id))).collect();
    let binding = promise.begin_claims(claimed.len()).filter(|_| !claimed.is_empty());
    let hints = network.hints(ids, claimed.clone()).await;
    if binding.is_some() && hints.is_none() {
        promise.withdraw();
    }
    let mut hints = hints.unwrap_or_default();
    // Only now, so that it has each sibling that the arbiter has cleared of this broker's claims.
    let Some(members) = network.members() else { return };
    let unpromised: Vec<_> =
        members.iter().copied().filter(|it| !hints.promised.contains(it)).collect();
    let is_recorded = binding.is_none_or(|id| id == hints.askers_promise);

    let (mut likely_owners, mut may_have) = (hints.brokers.drain(..), hints.may_have.drain(..));
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for search in searches.drain(..) {
        let whom = Whom {
            likely_owner: likely_owners.next().filter(|it| members.contains(it)),
            may_have: may_have.next().filter(|_| search.is_context).map(|it| it.ids),
        };
        if is_recorded || !claimed.contains(&search.id.0) {
            groups.entry(whom).or_default().push(search);
        }
    }
    let ask = async |(whom, mut searches): (Whom, Vec<Search>)| {
        if let Some(sibling) = whom.likely_owner {
            searches = ask_likely_owner(network, sibling, searches).await;
        }
        match whom.may_have {
            _ if searches.is_empty() => {}
            Some(mut siblings) => {
                siblings.retain(|it| members.contains(it));
                siblings.extend(&unpromised);
                ask_all(network, &siblings, searches).await;
            }
            None => ask_all(network, &members, searches).await,
        }
    };
    join_all(groups.into_iter().map(ask)).await;
}

/// Returns those that it has not confirmed.
async fn ask_likely_owner(
    network: &impl SiblingNetwork,
    sibling: u64,
    mut searches: Vec<Search>,
) -> Vec<Search> {
    let ids: Vec<_> = searches.iter().map(|it| it.id).collect();
    let reply = network.ask(sibling, &ids).await;
    if reply == Err(NoAnswer::Silent) {
        searches.drain(..).for_each(|it| _ = it.finding.send(Finding::SilentOwner));
    }
    let mut answers = reply.into_iter().flat_map(|it| it.each);
    for search in searches.extract_if(.., |_| answers.next() == Some(Answer::Owns)) {
        let _ = search.finding.send(Finding::Sibling(sibling));
    }
    searches
}

/// An id's owner is passed on as soon as it has answered. All else needs every answer.
async fn ask_all(network: &impl SiblingNetwork, siblings: &[u64], searches: Vec<Search>) {
    let (ids, mut senders): (Vec<_>, Vec<_>) =
        searches.into_iter().map(|it| (it.id, Some(it.finding))).unzip();
    let ask = async |sibling| (sibling, network.ask(sibling, &ids).await);
    let mut replies: FuturesUnordered<_> = siblings.iter().copied().map(ask).collect();
    let (mut claimants, mut unsure, mut missing) = (vec![None; ids.len()], Vec::new(), None);
    while let Some((sibling, reply)) = replies.next().await {
        let answers = match reply {
            Ok(answers) => answers,
            Err(why) => {
                missing = missing.max(Some(why));
                continue;
            }
        };
        unsure.extend(answers.may_have_unseen_tasks.then_some(sibling));
        for ((answer, sender), claimant) in
            answers.each.iter().zip(&mut senders).zip(&mut claimants)
        {
            match answer {
                Answer::Owns => _ = sender.take().map(|it| it.send(Finding::Sibling(sibling))),
                Answer::Claims => *claimant = Some(sibling.min(claimant.unwrap_or(u64::MAX))),
                Answer::No => {}
            }
        }
    }
    let unsure: Rc<[u64]> = unsure.into();
    for (sender, claimant) in senders.into_iter().zip(claimants) {
        let finding = missing.map(Finding::Incomplete).or(claimant.map(Finding::Claimed));
        sender.map(|it| it.send(finding.unwrap_or_else(|| Finding::Nobody(unsure.clone()))));
    }
}
