//! Makes one page of `ListTasks` out of a page from each replica, the latest tasks first.

use std::{
    collections::{BTreeMap, HashSet, VecDeque},
    time::{Duration, SystemTime},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// How a page token of ours begins. Any other is an agent's own.
const TOKEN_PREFIX: &str = "kynomesh1.";
/// A2A's, when neither the caller nor the agent says.
pub const DEFAULT_PAGE_SIZE: usize = 50;
/// The key of a cursor under which it has the timestamp of the last task given. That is written as
/// a position, like the others.
const LAST_TIMESTAMP: u64 = 0;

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

impl Page {
    /// The token for the page after this one, or empty.
    pub fn next_token(&self) -> &str {
        &self.next_token
    }

    /// Puts `prefix` before that token, if there is one.
    pub fn with_token_prefix(mut self, prefix: &str) -> Self {
        if !self.next_token.is_empty() {
            self.next_token.insert_str(0, prefix);
        }
        self
    }

    /// Its tasks' ids.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.tasks.iter().map(|task| &*task.id)
    }

    /// How many tasks the agent says that there are on all pages.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// Each task as its agent wrote it: in JSON, or in protobuf with no prefix.
    pub fn tasks(&self) -> impl Iterator<Item = &Bytes> {
        self.tasks.iter().map(|task| &task.bytes)
    }

    /// Whether one of its tasks has this id.
    pub fn has_task(&self, id: &[u8]) -> bool {
        self.tasks.iter().any(|task| task.id.as_bytes() == id)
    }

    /// Drops the tasks that `other` has too, and lowers its total by as many.
    pub fn remove_tasks_of(&mut self, other: &Page) {
        let (ids, before): (HashSet<_>, _) =
            (other.tasks.iter().map(|it| &it.id).collect(), self.tasks.len());
        self.tasks.retain(|task| !ids.contains(&task.id));
        self.total = self.total.saturating_sub((before - self.tasks.len()) as u64);
    }

    /// Drops the tasks that come before a cursor, which has given the task `id` of this replica and
    /// last a task with the timestamp `time`. Those have been given, or have changed since.
    fn skip_past(&mut self, id: Option<&str>, time: Option<SystemTime>) {
        let is_sorted = self.tasks.iter().is_sorted_by(|a, b| a.updated >= b.updated);
        let given = self.tasks.iter().position(|task| Some(&*task.id) == id);
        let mut skipped = given.map_or(0, |at| at + 1);
        if time.is_some() && is_sorted {
            skipped = skipped.max(self.tasks.iter().take_while(|it| it.updated > time).count());
        }
        self.tasks.drain(..skipped);
    }
}

/// How far a listing has come at each replica, by the replica's id. It travels as the page token.
/// A replica that is not in it is listed from its first page.
#[derive(Default, Deserialize, Serialize)]
pub struct Cursor(BTreeMap<u64, Position>);

#[derive(Clone, Deserialize, Serialize)]
enum Position {
    /// The agent's token for a page, and the last of its tasks that has been given.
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
        // A page that has a next one is full, and so shows the agent's own default.
        let full_pages = pages.values().filter(|page| !page.next_token.is_empty());
        let size = size.or(full_pages.map(|page| page.tasks.len()).filter(|it| *it > 0).max());
        for (replica, page) in &mut pages {
            page.skip_past(self.last_given(*replica), self.last_timestamp());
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
            self.set_last_timestamp(task.updated);
            tasks.push_back(task);
        }
        let mut has_more = false;
        for (replica, page) in pages {
            has_more |= !page.tasks.is_empty() || !page.next_token.is_empty();
            match page.next_token {
                _ if !page.tasks.is_empty() => None,
                token if token.is_empty() => self.0.insert(replica, Position::End(page.total)),
                // New tasks may have pushed the last one given onto the next page.
                token => {
                    let given = self.last_given(replica).map(str::to_owned);
                    self.0.insert(replica, Position::At(token, given))
                }
            };
        }
        let token = || BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(&self).unwrap_or_default());
        Page {
            tasks,
            next_token: if has_more { format!("{TOKEN_PREFIX}{}", token()) } else { String::new() },
            total,
        }
    }

    fn last_given(&self, replica: u64) -> Option<&str> {
        if let Position::At(_, given) = self.0.get(&replica)? { given.as_deref() } else { None }
    }

    fn last_timestamp(&self) -> Option<SystemTime> {
        let nanos = self.last_given(LAST_TIMESTAMP)?.parse().ok()?;
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_nanos(nanos))
    }

    fn set_last_timestamp(&mut self, time: Option<SystemTime>) {
        let since_1970 = time.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
        let nanos = since_1970.map(|it| it.as_nanos().to_string());
        self.0.insert(LAST_TIMESTAMP, Position::At(String::new(), nanos));
    }
}

/// The ids in the pages that replicas have given so far.
#[derive(Default)]
pub struct ListedIds(HashSet<String>);

impl ListedIds {
    /// Returns whether a task has been listed twice, which shows that the replicas share a store.
    pub fn add(&mut self, page: &Page) -> bool {
        !page.tasks.iter().all(|task| self.0.insert(task.id.clone()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The page of an agent whose token is the timestamp below which to go on. It has `tasks`,
    /// each as its id and its timestamp, latest first.
    fn page_below(tasks: &[(usize, u64)], token: &str, size: usize) -> Page {
        let below = token.parse().unwrap_or(u64::MAX);
        let rest: Vec<_> = tasks.iter().filter(|(_, time)| *time < below).collect();
        let listed = |(id, time): &&(usize, u64)| ListedTask {
            id: id.to_string(),
            updated: Some(SystemTime::UNIX_EPOCH + Duration::from_secs(*time)),
            bytes: Bytes::new(),
        };
        let next_token = if rest.len() > size { rest[size - 1].1.to_string() } else { "".into() };
        Page { tasks: rest.iter().take(size).map(listed).collect(), next_token, total: 0 }
    }

    #[test]
    fn a_page_has_the_agents_own_default_size() {
        let pages = [(1, [(1, 6), (2, 4), (3, 2)]), (2, [(4, 5), (5, 3), (6, 1)])];
        let pages = pages.map(|(replica, tasks)| (replica, page_below(&tasks, "", 2)));
        assert_eq!(Cursor::default().merge(pages.into(), None).tasks.len(), 2);
    }

    proptest! {
        #[test]
        fn tasks_that_change_between_pages_are_not_repeated_and_hide_no_other(
            owners in prop::collection::vec(0..3usize, 1..30),
            changes in prop::collection::vec(prop::collection::vec(0..60usize, 0..6), 0..20),
            size in 1..5usize,
        ) {
            let mut replicas = [const { Vec::new() }; 3];
            let mut clock = 1..;
            let mut touch = |replicas: &mut [Vec<(usize, u64)>; 3], id: usize| {
                let tasks = &mut replicas[*owners.get(id).unwrap_or(&(id % 3))];
                tasks.retain(|task| task.0 != id);
                tasks.insert(0, (id, clock.next().unwrap()));
            };
            (0..owners.len()).for_each(|id| touch(&mut replicas, id));
            let (mut token, mut listed) = (String::new(), Vec::new());
            for round in 0..100 {
                let cursor = Cursor::parse(&token).unwrap();
                let page_of = |(id, tasks): (u64, &Vec<_>)| Some((id, page_below(tasks, cursor.token_for(id)?, size)));
                let pages = (1..).zip(&replicas).filter_map(page_of).collect();
                let page = cursor.merge(pages, Some(size));
                listed.extend(page.tasks.iter().map(|task| task.id.parse::<usize>().unwrap()));
                token = page.next_token;
                if token.is_empty() {
                    break;
                }
                changes.get(round).into_iter().flatten().for_each(|id| touch(&mut replicas, *id));
            }
            prop_assert!(token.is_empty() && listed.is_sorted_by(|a, b| a > b), "{:?}", listed);
            let is_accounted_for = |id| listed.contains(&id) || changes.concat().contains(&id);
            prop_assert!((0..owners.len()).all(is_accounted_for), "{:?}", listed);
        }

        #[test]
        fn paging_gives_every_task_once_and_in_order(owners in prop::collection::vec(1..5u64, 0..40), size in 1..9usize) {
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
                let pages = (1..5).filter_map(|it| Some((it, page_of(it, cursor.token_for(it)?)))).collect();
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
