//! Makes one page of `ListTasks` out of some of an agent's tasks.
//!
//! The agent's own count and page tokens would tell of the others. So all its pages are read, and
//! the count and the token are made here.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
    time::{Duration, SystemTime},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use bytes::Bytes;

use super::{
    cursor::{DEFAULT_PAGE_SIZE, ListedTask, Page},
    own::MAX_PAGE_SIZE,
};

const TOKEN_PREFIX: &str = "filtered1.";

/// The latest first. Its two parts are a task's timestamp, as the time since 1970, and its id.
type Position = (Reverse<Duration>, String);

/// The tasks that will be on the page, out of those seen so far.
pub struct FilteredPage {
    /// That of the last task on the page before.
    after: Option<Position>,
    size: usize,
    tasks: BTreeMap<Position, ListedTask>,
    has_more: bool,
    counted: HashSet<String>,
}

impl FilteredPage {
    /// Takes the caller's page token and page size. Returns nothing if that token is not from here.
    pub fn new(token: &str, size: Option<usize>) -> Option<Self> {
        Some(Self {
            after: if token.is_empty() { None } else { Some(read_token(token)?) },
            size: size.unwrap_or(DEFAULT_PAGE_SIZE).min(MAX_PAGE_SIZE as usize),
            tasks: BTreeMap::new(),
            has_more: false,
            counted: HashSet::new(),
        })
    }

    /// Takes one of the agent's pages. `is_shown` is given each task's id.
    pub fn add(&mut self, page: Page, is_shown: impl Fn(&str) -> bool) {
        for mut task in page.tasks.into_iter().filter(|task| is_shown(&task.id)) {
            let since_1970 =
                task.updated.and_then(|it| it.duration_since(SystemTime::UNIX_EPOCH).ok());
            let position = (Reverse(since_1970.unwrap_or_default()), task.id.clone());
            let is_later = self.after.as_ref().is_none_or(|after| position > *after);
            if self.counted.insert(task.id.clone()) && is_later {
                // A copy, so that the rest of the agent's page can be freed.
                task.bytes = Bytes::copy_from_slice(&task.bytes);
                self.tasks.insert(position, task);
                self.has_more |= self.tasks.len() > self.size && self.tasks.pop_last().is_some();
            }
        }
    }

    /// The size of the tasks that it holds.
    pub fn bytes(&self) -> usize {
        self.tasks.values().map(|task| task.bytes.len()).sum()
    }

    /// Call it when all of the agent's pages have been added.
    pub fn finish(self) -> Page {
        let last = self.tasks.keys().next_back().filter(|_| self.has_more);
        Page {
            next_token: last.map(write_token).unwrap_or_default(),
            total: self.counted.len() as u64,
            tasks: self.tasks.into_values().collect(),
        }
    }
}

fn write_token((Reverse(time), id): &Position) -> String {
    let json = serde_json::to_vec(&(time, id)).unwrap_or_default();
    format!("{TOKEN_PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(json))
}

fn read_token(token: &str) -> Option<Position> {
    let json = BASE64_URL_SAFE_NO_PAD.decode(token.strip_prefix(TOKEN_PREFIX)?).ok()?;
    serde_json::from_slice(&json).ok().map(|(time, id)| (Reverse(time), id))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn paging_gives_each_shown_task_once_and_the_latest_first(
            tasks in prop::collection::vec((any::<bool>(), 0..5u64), 0..40),
            size in 1..7usize,
        ) {
            let task = |(number, (is_mine, seconds)): (usize, &(bool, u64))| ListedTask {
                id: format!("{}{number}", if *is_mine { "mine" } else { "theirs" }),
                updated: Some(SystemTime::UNIX_EPOCH + Duration::from_secs(*seconds)),
                bytes: Bytes::new(),
            };
            let all: Vec<_> = tasks.iter().enumerate().map(task).collect();
            let mine = tasks.iter().filter(|(is_mine, _)| *is_mine).count();
            let (mut token, mut given) = (String::new(), Vec::new());
            loop {
                let mut filtered = FilteredPage::new(&token, Some(size)).unwrap();
                // Each of the agent's pages comes twice, as when new tasks push the others on.
                for page in all.chunks(8).flat_map(|page| [page, page]) {
                    let page = Page { tasks: page.to_vec().into(), ..Page::default() };
                    filtered.add(page, |id| id.starts_with("mine"));
                }
                let page = filtered.finish();
                prop_assert_eq!(page.total as usize, mine);
                prop_assert!(page.tasks.len() == size || page.next_token.is_empty());
                given.extend(page.tasks);
                token = page.next_token;
                if token.is_empty() {
                    break;
                }
            }
            prop_assert!(given.is_sorted_by_key(|task| Reverse(task.updated)));
            prop_assert!(given.iter().all(|task| task.id.starts_with("mine")));
            let ids: HashSet<_> = given.iter().map(|task| &task.id).collect();
            prop_assert_eq!((ids.len(), given.len()), (mine, mine));
        }
    }
}
