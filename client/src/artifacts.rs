//! Joins the artifacts of a task's events, whose texts and files may come in chunks.

use std::mem;

use base64::{Engine, prelude::BASE64_STANDARD};
use kynomesh_a2a::client::{Artifact, Event, FilePart, Part};

/// A task's artifacts so far.
#[derive(Default)]
pub(crate) struct Artifacts(Vec<Joined>);

struct Joined {
    id: String,
    parts: Vec<Part>,
    has_come_in_chunks: bool,
}

/// What an event adds to an answer.
pub struct News {
    /// It is not empty.
    pub parts: Vec<Part>,
    /// Whether it goes on from earlier parts, in the middle of a text perhaps.
    pub continues: bool,
}

impl Artifacts {
    /// Takes those out of one event. A whole task replaces all earlier ones.
    pub(crate) fn take_from(&mut self, event: &mut Event) -> Vec<News> {
        let (is_snapshot, may_be_behind) = (event.is_snapshot, event.may_be_behind());
        let replaces = is_snapshot && !event.artifacts.is_empty();
        let mut earlier = if replaces { mem::take(&mut self.0) } else { Vec::new() };
        let news = mem::take(&mut event.artifacts).into_iter().map(|artifact| {
            if !is_snapshot {
                return self.update(artifact);
            }
            // A whole task has each chunk of a text or a file as a part.
            let (id, mut parts) = (artifact.id, joined(artifact.parts));
            let known =
                earlier.iter().position(|it| it.id == id).map(|at| earlier.remove(at).parts);
            if let Some(known) =
                known.as_ref().filter(|it| may_be_behind && after(&parts, it).is_some())
            {
                parts.clone_from(known);
            }
            let news = News::between(&known.unwrap_or_default(), &parts);
            self.0.push(Joined { id, parts, has_come_in_chunks: false });
            news
        });
        news.filter(|it| !it.parts.is_empty()).collect()
    }

    /// Some agents stream an artifact in chunks and then send it whole, under the same id or another.
    fn update(&mut self, Artifact { id, is_appended, parts }: Artifact) -> News {
        let is_same = |it: &Joined| {
            !is_appended
                && it.has_come_in_chunks
                && joined(it.parts.clone()) == joined(parts.clone())
        };
        let at =
            self.0.iter().position(|it| it.id == id).or_else(|| self.0.iter().rposition(is_same));
        let Some(known) = at.map(|at| &mut self.0[at]) else {
            self.0.push(Joined { id, parts: parts.clone(), has_come_in_chunks: is_appended });
            return News { parts, continues: false };
        };
        known.has_come_in_chunks = is_appended;
        if is_appended {
            append(&mut known.parts, parts.clone());
            return News { parts, continues: true };
        }
        known.id = id;
        News::between(&mem::replace(&mut known.parts, parts), &known.parts)
    }

    /// A text or a file that has come in chunks is one part.
    pub(crate) fn parts(&self) -> impl Iterator<Item = &Part> {
        self.0.iter().flat_map(|it| &it.parts)
    }
}

impl News {
    fn between(known: &[Part], now: &[Part]) -> Self {
        match after(known, now) {
            Some(parts) => Self { parts, continues: !known.is_empty() },
            None => Self { parts: now.to_vec(), continues: false },
        }
    }
}

/// What `all` has after `start`, if it begins with that.
fn after(start: &[Part], all: &[Part]) -> Option<Vec<Part>> {
    let (mut start, mut all) = (joined(start.to_vec()), joined(all.to_vec()));
    let Some(last) = start.pop() else { return Some(all) };
    let mut rest = all.starts_with(&start).then(|| all.split_off(start.len()))?;
    match (rest.first_mut()?, &last) {
        (Part::Text(text), Part::Text(known)) if text != known => {
            *text = text.strip_prefix(known)?.to_owned()
        }
        (part, _) if *part == last => _ = rest.remove(0),
        _ => return None,
    }
    Some(rest)
}

pub(crate) fn joined(chunks: Vec<Part>) -> Vec<Part> {
    let mut parts = Vec::new();
    append(&mut parts, chunks);
    parts
}

fn append(parts: &mut Vec<Part>, more: Vec<Part>) {
    for part in more {
        match (parts.last_mut(), &part) {
            (Some(Part::Text(text)), Part::Text(more)) => *text += more,
            (Some(Part::File(file)), Part::File(more)) if is_chunk_of(file, more) => {
                if append_base64(&mut file.base64, &more.base64).is_none() {
                    parts.push(part);
                }
            }
            _ => parts.push(part),
        }
    }
}

/// A chunk repeats its file's name, or has no name and no type. Anything else may be another file.
fn is_chunk_of(file: &FilePart, part: &FilePart) -> bool {
    let is_same =
        if part.name.is_empty() { part.media_type.is_empty() } else { part.name == file.name };
    is_same && file.url.is_empty() && part.url.is_empty()
}

/// Only the last group of digits is encoded again, since it may be padded. If either text is not
/// base64, nothing changes.
fn append_base64(base64: &mut String, more: &str) -> Option<()> {
    let kept = base64.len().saturating_sub(4);
    let mut bytes = BASE64_STANDARD.decode(base64.get(kept..)?).ok()?;
    BASE64_STANDARD.decode_vec(more, &mut bytes).ok()?;
    base64.truncate(kept);
    BASE64_STANDARD.encode_string(bytes, base64);
    Some(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_task_with_a_result_may_shorten_what_has_come() {
        let mut all = Artifacts::default();
        for (state, text, kept) in
            [("working", "10", "10"), ("failed", "1", "10"), ("completed", "1", "1")]
        {
            let artifacts = json!([{"artifactId": "a", "parts": [{"text": text}]}]);
            let task = json!({"id": "t", "status": {"state": state}, "artifacts": artifacts});
            all.take_from(&mut Event::parse(&task).unwrap());
            assert_eq!(Vec::from_iter(all.parts()), [&Part::Text(kept.into())]);
        }
    }
}
