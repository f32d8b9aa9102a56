//! Turns the report of a task into the result of a tool call.

use base64::{Engine, prelude::BASE64_STANDARD};
use kynomesh_a2a::{
    client::{FilePart, Part},
    scan::Outcome,
};
use percent_encoding::utf8_percent_encode;
use rmcp::model::{CallToolResult, ContentBlock, Resource, ResourceContents};
use serde_json::json;

use crate::{
    agents::Agent,
    handle::{ESCAPED, Handle},
    report::Report,
    tools::{CANCEL, WAIT},
};

/// `was_cancel` says whether the host has asked for a cancellation, which is then no error.
pub(crate) fn of_report(
    report: &Report,
    agent: &Agent,
    run: &str,
    was_cancel: bool,
) -> CallToolResult {
    let (progress, mut parts) = (&report.progress, report.parts());
    let state = match progress.outcome {
        _ if report.error.is_some() => "error",
        _ if !report.is_final => "running",
        Outcome::Interrupted if report.needs_authorization => "auth-required",
        Outcome::Interrupted => "input-required",
        outcome => outcome.label(),
    };
    let has_ended = matches!(state, "completed" | "failed" | "canceled");
    let handle = Handle {
        agent: agent.id.clone(),
        context: progress.context.clone(),
        task: if has_ended { String::new() } else { progress.task.clone() },
        run: if report.is_final { String::new() } else { run.to_owned() },
    };
    let has_ids = [&handle.context, &handle.task, &handle.run].iter().any(|id| !id.is_empty());
    let note = note(state, report, &agent.tool.name, has_ids.then_some(&handle));
    // Half an answer would be taken for the whole, and all of it comes with the next result.
    if !report.is_final {
        parts.clear();
    }
    let content = parts.iter().map(content).chain([ContentBlock::text(&note)]).collect();
    let is_error = matches!(state, "error" | "failed") || state == "canceled" && !was_cancel;
    let mut result =
        if is_error { CallToolResult::error(content) } else { CallToolResult::success(content) };
    // Some hosts show their model only this, so it repeats all but the files.
    let texts =
        parts.iter().filter_map(|it| if let Part::Text(text) = it { Some(&**text) } else { None });
    let data =
        parts.iter().filter_map(|it| if let Part::Data(data) = it { Some(data) } else { None });
    result.structured_content = Some(json!({
        "state": state,
        "text": texts.collect::<Vec<_>>().join("\n"),
        "data": data.collect::<Vec<_>>(),
        "handle": has_ids.then(|| handle.to_string()),
        "note": note,
    }));
    result
}

/// Tells the model how the task stands, and what it can do next.
fn note(state: &str, report: &Report, tool: &str, handle: Option<&Handle>) -> String {
    let has_task = handle.is_some_and(|it| !it.task.is_empty());
    let with = handle.map(|it| format!("with the handle \"{it}\"")).unwrap_or_default();
    let ending =
        if state == "canceled" { "was canceled".to_owned() } else { format!("has {state}") };
    match (state, &report.error) {
        (_, Some(error)) if has_task => {
            format!("{error}\nTo see how the task stands, call {WAIT} {with}.")
        }
        (_, Some(error)) => error.clone(),
        ("running", _) => format!("The task is still running. Call {WAIT} or {CANCEL} {with}."),
        ("input-required", _) => {
            format!("The agent needs an answer. Call {tool} with it, and {with}.")
        }
        ("auth-required", _) => format!(
            "The agent needs the user to authorize it. Send it no secret. Afterwards call {WAIT} or {tool} {with}."
        ),
        _ if handle.is_some() => {
            format!("The task {ending}. To continue the conversation, call {tool} {with}.")
        }
        _ => format!("The task {ending}."),
    }
}

fn content(part: &Part) -> ContentBlock {
    match part {
        Part::Text(text) => ContentBlock::text(text),
        Part::Data(data) => ContentBlock::text(data.to_string()),
        Part::File(file) => file_content(file),
    }
}

fn file_content(FilePart { name, media_type, url, base64 }: &FilePart) -> ContentBlock {
    let by_name = || mime_guess::from_path(name).first_or_octet_stream().to_string();
    let media_type = if media_type.is_empty() { by_name() } else { media_type.clone() };
    let name = if name.is_empty() { "file" } else { name };
    if !url.is_empty() {
        return ContentBlock::resource_link(Resource::new(url, name).with_mime_type(media_type));
    }
    let uri = format!("attachment:{}", utf8_percent_encode(name, ESCAPED));
    let as_text = || String::from_utf8(BASE64_STANDARD.decode(base64).ok()?).ok();
    let resource = match media_type.split('/').next() {
        Some("image") => return ContentBlock::image(base64, media_type),
        Some("audio") => return ContentBlock::audio(base64, media_type),
        Some("text") => as_text().map(|text| ResourceContents::text(text, &uri)),
        _ => None,
    };
    let resource = resource.unwrap_or_else(|| ResourceContents::blob(base64, uri));
    ContentBlock::resource(resource.with_mime_type(media_type))
}
