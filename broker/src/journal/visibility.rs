//! Finds out whether the agent shows a task to a caller who has no more than the journal compares.
//!
//! "Task not found" is also how an agent denies another user. If it tells users apart by something
//! that the journal does not compare, the journal could show one user's task to another.

use std::time::Duration;

use bytes::Bytes;
use kynomesh_proto::journal::Visibility;
use kynomesh_recent_map::RecentMap;

use crate::queries::{Answer, Asker, Credentials, Detail, Replay, TaskQuery};

#[derive(Clone, Copy)]
pub(super) enum Check {
    Done(Visibility),
    /// It shows the task only to a caller who also has one of the unknown values.
    NeedsUnknown,
    /// It does not show the task even to its sender. It may have yet to store it, or store none.
    NeverShown,
    /// It shows the task, and has failed to say whether it lists it.
    ListFailed,
    Failed,
}

/// What the checks have found. Only a full pass holds for other scopes, since anything less may be
/// due to one caller's rights, or to a token that has just expired.
pub(super) struct CheckResults {
    /// By the shape of the send's credentials.
    listed: RecentMap<u64, ()>,
    /// By that and their scope, with the number of tasks in a row that had this result.
    others: RecentMap<(u64, Bytes), (Visibility, u32)>,
}

impl CheckResults {
    const SHAPES: usize = 10_000;
    /// After so many, further tasks are hidden with no check. One may just have been lost.
    const HIDDEN_IN_A_ROW: u32 = 3;

    pub(super) fn new() -> Self {
        Self {
            listed: RecentMap::new(Self::SHAPES, Duration::from_secs(3600)),
            others: RecentMap::new(Self::SHAPES, Duration::from_secs(300)),
        }
    }

    pub(super) fn get(&self, Credentials { shape, scope, .. }: &Credentials) -> Visibility {
        if self.listed.get(*shape).is_some() {
            return Visibility::Listed;
        }
        match self.others.get((*shape, scope.clone())) {
            Some((Visibility::Hidden, ..Self::HIDDEN_IN_A_ROW)) | None => Visibility::Unchecked,
            Some((visibility, _)) => visibility,
        }
    }

    pub(super) fn add(&mut self, Credentials { shape, scope, .. }: &Credentials, check: Check) {
        let key = (*shape, scope.clone());
        let result = match check {
            Check::Done(Visibility::Listed) => return self.listed.insert(*shape, ()),
            Check::Done(visibility) => (visibility, 0),
            Check::NeedsUnknown => (Visibility::Hidden, Self::HIDDEN_IN_A_ROW),
            Check::NeverShown => {
                (Visibility::Hidden, self.others.get(key.clone()).map_or(1, |it| it.1 + 1))
            }
            Check::ListFailed | Check::Failed => return,
        };
        self.others.insert(key, result);
    }

    pub(super) fn expire(&mut self) {
        self.listed.expire();
        self.others.expire();
    }
}

pub(super) async fn check(asker: &Asker, query: &TaskQuery, task: &[u8], context: &[u8]) -> Check {
    let shows = async |replay| match asker.get_task(query, task, Detail::State, replay).await {
        Answer::Shown { .. } => Some(true),
        Answer::NotFound | Answer::Refused => Some(false),
        Answer::Failed | Answer::Unreachable => None,
    };
    let checking = async {
        // In this order, a task that is stored between the two questions gives no false result.
        if query.credentials.has_unknown() && !shows(Replay::All).await? {
            return Some(Check::NeverShown);
        }
        Some(match shows(Replay::Compared).await? {
            true => match asker.lists(query, task, context).await {
                Some(true) => Check::Done(Visibility::Listed),
                Some(false) => Check::Done(Visibility::Readable),
                None => Check::ListFailed,
            },
            // An agent that has just restarted shows the task to nobody.
            false if query.credentials.has_unknown() && shows(Replay::All).await? => {
                Check::NeedsUnknown
            }
            false => Check::NeverShown,
        })
    };
    checking.await.unwrap_or(Check::Failed)
}
