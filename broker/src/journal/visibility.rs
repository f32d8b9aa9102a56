//! Finds out whether the agent shows a task to a caller who has no more than the journal compares.
//!
//! "Task not found" is also how an agent denies another user. If it tells users apart by something
//! that the journal does not compare, the journal could show one user's task to another.

use std::time::Duration;

use kynomesh_proto::journal::Visibility;
use kynomesh_recent_map::RecentMap;

use crate::queries::{Answer, Asker, Detail, Replay, TaskQuery};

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

/// What the checks have found, by the shape of the send's credentials.
pub(super) struct CheckResults {
    shown: RecentMap<u64, Visibility>,
    /// How many tasks in a row were hidden. That is soon forgotten, since it may have been a fault.
    hidden: RecentMap<u64, u32>,
}

impl CheckResults {
    const SHAPES: usize = 10_000;
    /// After so many, further tasks of the shape are hidden with no check. One may just have been lost.
    const HIDDEN_IN_A_ROW: u32 = 3;

    pub(super) fn new() -> Self {
        Self {
            shown: RecentMap::new(Self::SHAPES, Duration::from_secs(3600)),
            hidden: RecentMap::new(Self::SHAPES, Duration::from_secs(60)),
        }
    }

    pub(super) fn get(&self, shape: u64) -> Visibility {
        let is_hidden = || self.hidden.get(shape) >= Some(Self::HIDDEN_IN_A_ROW);
        self.shown
            .get(shape)
            .or_else(|| is_hidden().then_some(Visibility::Hidden))
            .unwrap_or_default()
    }

    pub(super) fn add(&mut self, shape: u64, check: Check) {
        match check {
            Check::Done(visibility) => self.shown.insert(shape, visibility),
            Check::NeedsUnknown => self.hidden.insert(shape, Self::HIDDEN_IN_A_ROW),
            Check::NeverShown => self.hidden.insert(shape, self.hidden.get(shape).unwrap_or(0) + 1),
            Check::ListFailed | Check::Failed => {}
        }
    }

    pub(super) fn expire(&mut self) {
        self.shown.expire();
        self.hidden.expire();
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
