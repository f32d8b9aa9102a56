//! Makes one page of `ListTasks` out of a page from each replica, the latest tasks first.

use std::{
    collections::{BTreeMap, HashSet, VecDeque},
    time::SystemTime,
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// How a page token of ours begins. Any other is an agent's own.
const TOKEN_PREFIX: &str = "kynomesh1.";
/// A2A's, when neither the caller nor the agent says.
const DEFAULT_PAGE_SIZE: usize = 50;

/// A task as its agent wrote it.
#[derive(Clone)]
pub(super) struct ListedTask {
    pub(super) id: String,
    pub(super) updated: Option<SystemTime>,
    pub(super) bytes: Bytes,
}

/// The tasks that one reply to `ListTasks` holds.
#[derive(Clone, Default)]
pub struct Page {
    pub(super) tasks: VecDeque<ListedTask>,
    pub(super) next_token: String,
    pub(super) total: u64,
}

/// How far a listing has come at each replica, by the replica's id. It travels as the page token.
/// A replica that is not in it is listed from its first page.
#[derive(Default, Deserialize, Serialize)]
pub struct Cursor(BTreeMap<u64, Position>);

#[derive(Clone, Deserialize, Serialize)]
enum Position {
    /// The agent's token for a page, and the last task of that page which has been given.
    At(String, Option<String>),
    /// All of its tasks have been given, and there were so many.
    End(u64),
}

impl Cursor {
    /// Reads a page token. Returns nothing for one that an agent has made.
    pub fn parse(token: &str) -> Option<Self> {
        if token.is_empty() {
            return Some(Self::default());
        }
        serde_json::from_slice(
            &BASE64_URL_SAFE_NO_PAD.decode(token.strip_prefix(TOKEN_PREFIX)?).ok()?,
        )
        .ok()
    }

    /// Whether no page has been given yet.
    pub fn is_at_start(&self) -> bool {
        self.0.is_empty()
    }

    /// The token to send to a replica, unless it has nothing more.
    pub fn token_for(&self, replica: u64) -> Option<&str> {
        match self.0.get(&replica) {
            Some(Position::At(token, _)) => Some(token),
            Some(Position::End(_)) => None,
            None => Some(""),
        }
    }

    /// Makes the caller's next page from each replica's. It ends early when one replica's page is
    /// used up, because that replica's next task may be the latest.
    pub fn merge(mut self, mut pages: BTreeMap<u64, Page>, size: Option<usize>) -> Page {
        let ended = self
            .0
            .values()
            .map(|position| if let Position::End(total) = position { *total } else { 0 });
        let total = ended.chain(pages.values().map(|page| page.total)).fold(0, u64::saturating_add);
        for (replica, page) in &mut pages {
            if let Some(Position::At(_, Some(given))) = self.0.get(replica) {
                let skipped =
                    page.tasks.iter().position(|task| task.id == *given).map_or(0, |at| at + 1);
                page.tasks.drain(..skipped);
            }
        }
        let mut tasks = VecDeque::new();
        let needs_next_page = |page: &Page| page.tasks.is_empty() && !page.next_token.is_empty();
        while tasks.len() < size.unwrap_or(DEFAULT_PAGE_SIZE)
            && !pages.values().any(needs_next_page)
        {
            let latest = pages
                .iter_mut()
                .max_by_key(|(_, page)| page.tasks.front().map(|task| task.updated));
            let Some((replica, task)) =
                latest.and_then(|(id, page)| Some((*id, page.tasks.pop_front()?)))
            else {
                break;
            };
            let token = self.token_for(replica).unwrap_or_default().to_owned();
            self.0.insert(replica, Position::At(token, Some(task.id.clone())));
            tasks.push_back(task);
        }
        let mut has_more = false;
        for (replica, page) in pages {
            has_more |= !page.tasks.is_empty() || !page.next_token.is_empty();
            match page.next_token {
                _ if !page.tasks.is_empty() => None,
                token if token.is_empty() => self.0.insert(replica, Position::End(page.total)),
                token => self.0.insert(replica, Position::At(token, None)),
            };
        }
        let token = || BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(&self).unwrap_or_default());
        Page {
            tasks,
            next_token: if has_more { format!("{TOKEN_PREFIX}{}", token()) } else { String::new() },
            total,
        }
    }
}

/// Whether two replicas have listed the same task, which shows that they share a store.
pub fn have_common_task(pages: &BTreeMap<u64, Page>) -> bool {
    let mut ids = HashSet::new();
    !pages.values().flat_map(|page| &page.tasks).all(|task| ids.insert(&task.id))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn paging_gives_every_task_once_and_in_order(owners in prop::collection::vec(0..4u64, 0..40), size in 1..9usize) {
            let page_of = |replica: u64, token: &str| {
                let own: Vec<_> = (0..owners.len()).rev().filter(|task| owners[*task] == replica).collect();
                let from = token.parse().unwrap_or(0);
                let listed = |task: &usize| {
                    let updated = Some(SystemTime::UNIX_EPOCH + Duration::from_secs(*task as u64));
                    ListedTask { id: task.to_string(), updated, bytes: Bytes::new() }
                };
                let next_token = if from + size < own.len() { (from + size).to_string() } else { String::new() };
                Page { tasks: own.iter().skip(from).take(size).map(listed).collect(), next_token, total: own.len() as u64 }
            };
            let (mut token, mut listed) = (String::new(), Vec::new());
            loop {
                let cursor = Cursor::parse(&token).unwrap();
                let pages = (0..4).filter_map(|it| Some((it, page_of(it, cursor.token_for(it)?)))).collect();
                let page = cursor.merge(pages, Some(size));
                prop_assert!(page.tasks.len() <= size && page.total == owners.len() as u64);
                prop_assert!(!page.tasks.is_empty() || page.next_token.is_empty());
                listed.extend(page.tasks.iter().map(|task| task.id.parse::<usize>().unwrap()));
                token = page.next_token;
                if token.is_empty() {
                    break;
                }
            }
            prop_assert_eq!(listed, (0..owners.len()).rev().collect::<Vec<_>>());
        }
    }
}
