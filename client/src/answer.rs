//! What the agent has answered to one message. Agents put that into artifacts, into messages or into
//! a status, and some into several of those.

use kynomesh_a2a::{
    client::{Event, Part},
    scan::Outcome,
};

use crate::artifacts::{Artifacts, News, joined};

/// The answer so far.
#[derive(Default)]
pub struct Answer {
    messages: Vec<Part>,
    artifacts: Artifacts,
    /// What came with the last status, such as a question or the cause of a failure.
    remark: Vec<Part>,
    /// What the agent has said last. Some give their answer only so, before a bare last status.
    last_said: Vec<Part>,
    is_completed: bool,
}

impl Answer {
    /// Returns what is new in its message and its artifacts.
    pub fn add(&mut self, mut event: Event) -> Vec<News> {
        let mut news = self.artifacts.take_from(&mut event);
        if let Some(parts) = event.message.filter(|it| !it.is_empty()) {
            self.messages.extend_from_slice(&parts);
            news.push(News { parts, continues: false });
        }
        if let Some(status) = event.status {
            (self.remark, self.is_completed) = (status.remark, status.outcome == Outcome::Done);
        }
        let last_in_history = event.history.last().filter(|it| it.is_agents).map(|it| &it.parts);
        if let Some(said) =
            [&self.remark].into_iter().chain(last_in_history).find(|it| !it.is_empty())
        {
            self.last_said = said.clone();
        }
        news
    }

    /// Forgets what was said in the task's earlier turn. Its artifacts stay.
    pub fn begin_turn(&mut self) {
        *self = Self { artifacts: std::mem::take(&mut self.artifacts), ..Self::default() };
    }

    /// What the last status adds to the messages and the artifacts.
    pub fn closing_words(&self) -> Vec<Part> {
        let all: Vec<_> = self.messages.iter().chain(self.artifacts.parts()).cloned().collect();
        if all.is_empty() && self.is_completed {
            return self.last_said.clone();
        }
        let whole = joined(all.clone());
        self.remark.iter().filter(|it| !all.contains(it) && !whole.contains(it)).cloned().collect()
    }

    /// All of it. A text or a file that has come in chunks is one part.
    pub fn parts(&self) -> Vec<Part> {
        self.messages
            .iter()
            .chain(self.artifacts.parts())
            .cloned()
            .chain(self.closing_words())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn answer(events: &[Value]) -> Vec<Part> {
        let mut answer = Answer::default();
        events.iter().for_each(|event| _ = answer.add(Event::parse(event).unwrap()));
        answer.parts()
    }

    fn texts(texts: &[&str]) -> Vec<Part> {
        texts.iter().map(|text| Part::Text((*text).to_owned())).collect()
    }

    #[test]
    fn only_chunks_are_joined() {
        let update =
            |append, parts| json!({"taskId": "t", "append": append, "artifact": {"parts": parts}});
        let first = update(false, json!([{"text": "one"}, {"text": "tw"}]));
        assert_eq!(answer(&[first, update(true, json!([{"text": "o"}]))]), texts(&["one", "two"]));
    }

    #[test]
    fn the_chunks_of_a_file_are_joined_and_other_files_are_not() {
        let files = |parts: &[Value]| {
            let update = |it| json!({"taskId": "t", "append": true, "artifact": {"parts": [it]}});
            let parts = answer(&parts.iter().map(update).collect::<Vec<_>>()).into_iter();
            Vec::from_iter(
                parts.map(|it| if let Part::File(it) = it { it.base64 } else { "?".into() }),
            )
        };
        let named = |name, raw| json!({"filename": name, "raw": raw});
        let chunks = [named("a", "YWJjZA=="), named("a", "ZQ=="), json!({"raw": "Zmc="})];
        assert_eq!(files(&chunks), ["YWJjZGVmZw=="]);
        let image = json!({"mediaType": "image/png", "raw": "YQ=="});
        let others = [named("a", "YQ=="), named("b", "YQ=="), image.clone(), image];
        assert_eq!(files(&others), ["YQ=="; 4]);
        assert_eq!(files(&[named("a", "YQ=="), named("a", "é")]), ["YQ==", "é"]);
    }

    #[test]
    fn an_answer_that_is_no_artifact_is_not_lost() {
        let (message, done) =
            (json!({"role": "agent", "parts": [{"text": "42"}]}), json!({"state": "completed"}));
        let working = json!({"taskId": "t", "status": {"state": "working", "message": message}});
        assert_eq!(answer(&[working, json!({"taskId": "t", "status": done})]), texts(&["42"]));
        assert_eq!(
            answer(&[json!({"id": "t", "status": done, "history": [message]})]),
            texts(&["42"])
        );
    }

    #[test]
    fn what_is_said_again_or_only_thought_is_no_more_of_the_answer() {
        let update = |id, append, part| json!({"taskId": "t", "append": append, "artifact": {"artifactId": id, "parts": [part]}});
        let thought = json!({"text": "hm", "metadata": {"adk_thought": true}});
        let chunks = [
            update("a", false, thought),
            update("a", true, json!({"text": "4"})),
            update("a", true, json!({"text": "2"})),
        ];
        let status = json!({"taskId": "t", "status": {"state": "completed", "message": {"parts": [{"text": "42"}]}}});
        for whole in [
            update("a", false, json!({"text": "42"})),
            update("b", false, json!({"text": "42"})),
            status,
        ] {
            assert_eq!(answer(&[&chunks[..], &[whole]].concat()), texts(&["42"]));
        }
        let of_two_peers = ["a", "b"].map(|id| update(id, false, json!({"text": "42"})));
        assert_eq!(answer(&of_two_peers), texts(&["42", "42"]));
    }
}
