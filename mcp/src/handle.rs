//! The text by which a host comes back to a conversation or a task.
//!
//! It holds the agent's own ids, so it still works after the bridge has restarted.

use std::{fmt, str::FromStr};

use anyhow::{Context, Error};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

pub(crate) const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// What it does not have is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Handle {
    /// The id of the agent. A tool's name will not do, since it depends on which cards were read first.
    pub(crate) agent: String,
    pub(crate) context: String,
    /// Only of a task that has not ended.
    pub(crate) task: String,
    /// The id of the run that follows the task. An agent need not name a task before it answers.
    pub(crate) run: String,
}

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts = [&self.agent, &self.context, &self.task, &self.run];
        let parts = parts.map(|part| utf8_percent_encode(part, ESCAPED).to_string());
        f.write_str(parts.join("/").trim_end_matches('/'))
    }
}

impl FromStr for Handle {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parts =
            text.split('/').map(|part| Some(percent_decode_str(part).decode_utf8().ok()?.into()));
        let parts = parts.collect::<Option<Vec<String>>>().filter(|it| (2..=4).contains(&it.len()));
        let mut parts = parts
            .context("this is no handle; copy it whole from the agent's last result")?
            .into_iter();
        let [agent, context, task, run] = [(); 4].map(|()| parts.next().unwrap_or_default());
        Ok(Self { agent, context, task, run })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_ids_come_back_from_a_handle() {
        for ids in [["c", "", ""], ["", "", "r"], ["a/b %2F", "é\"\n", "r"], ["", "t", ""]] {
            let [context, task, run] = ids.map(String::from);
            let handle = Handle { agent: "echo".to_owned(), context, task, run };
            assert_eq!(handle.to_string().parse::<Handle>().unwrap(), handle);
        }
        assert!(["echo", "a/b/c/d/e", "a/%FF"].iter().all(|it| it.parse::<Handle>().is_err()));
    }
}
