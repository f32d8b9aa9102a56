//! Joins the artifacts of a task's events, whose texts and files may come in chunks.

use std::mem;

use base64::{Engine, prelude::BASE64_STANDARD};
use kynomesh_a2a::client::{Artifact, Event, FilePart, Part};

/// A task's artifacts so far.
#[derive(Default)]
pub struct Artifacts(Vec<Artifact>);

impl Artifacts {
    /// Takes those out of one event. A whole task replaces all earlier ones.
    pub fn take_from(&mut self, event: &mut Event) {
        let (is_snapshot, may_be_behind) = (event.is_snapshot, event.may_be_behind());
        let replaces = is_snapshot && !event.artifacts.is_empty();
        let mut earlier = if replaces { mem::take(&mut self.0) } else { Vec::new() };
        for mut artifact in mem::take(&mut event.artifacts) {
            // A whole task has each chunk of a text or a file as a part.
            if is_snapshot {
                let chunks = mem::take(&mut artifact.parts);
                append(&mut artifact.parts, chunks);
            }
            let has_more = |it: &&mut Artifact| {
                may_be_behind && it.id == artifact.id && begins_with(&it.parts, &artifact.parts)
            };
            if let Some(longer) = earlier.iter_mut().find(has_more) {
                artifact.parts = mem::take(&mut longer.parts);
            }
            match self.0.iter_mut().find(|it| !is_snapshot && it.id == artifact.id) {
                Some(known) if artifact.is_appended => append(&mut known.parts, artifact.parts),
                Some(known) => *known = artifact,
                None => self.0.push(artifact),
            }
        }
    }

    /// A text or a file that has come in chunks is one part.
    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.0.iter().flat_map(|it| &it.parts)
    }
}

fn begins_with(parts: &[Part], start: &[Part]) -> bool {
    let Some((last, before)) = start.split_last() else { return true };
    parts.starts_with(before)
        && match (parts.get(before.len()), last) {
            (Some(Part::Text(text)), Part::Text(start)) => text.starts_with(start),
            (part, last) => part == Some(last),
        }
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
