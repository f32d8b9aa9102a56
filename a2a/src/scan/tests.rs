use proptest::{collection::vec, prelude::*, sample::Index};
use serde_json::{Value, json};

use super::{events::EventScanner, outcome::OutcomeScanner, *};
use crate::{
    Ids, IdsInReply, Operation, Routes,
    framing::{Piece, ReplySplitter},
    grpc::{MessageCounter, frame},
    limits::TOKEN_BYTES,
};

fn cuts() -> impl Strategy<Value = Vec<Index>> {
    vec(any::<Index>(), 0..12)
}

fn pieces<'a>(bytes: &'a [u8], cuts: &[Index]) -> Vec<&'a [u8]> {
    let mut ends: Vec<_> = cuts.iter().map(|cut| cut.index(bytes.len() + 1)).collect();
    ends.extend([0, bytes.len()]);
    ends.sort_unstable();
    ends.windows(2).map(|ends| &bytes[ends[0]..ends[1]]).collect()
}

/// JSON that is full of the names and characters that the scanners look for.
fn decoy() -> impl Strategy<Value = Value> {
    let text = "(method|id|state|status|CancelTask|working|[\"\\\\{}\\[\\],:\né]){0,4}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i32>().prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    leaf.prop_recursive(6, 24, 4, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            vec((text, inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

/// Mostly broken JSON and events.
fn noise() -> impl Strategy<Value = Vec<u8>> {
    let words =
        r#"("method":|"id":|"status":|"state":|"working"|"CancelTask"|data:|[{}\[\]",:\\1 \r\n])*"#;
    prop_oneof![words.prop_map(String::into_bytes), vec(any::<u8>(), 0..200)]
}

fn envelope(pieces: &[&[u8]]) -> (Operation, Option<String>) {
    let mut envelope = RequestScanner::default();
    pieces.iter().for_each(|piece| envelope.feed(piece));
    let call = crate::CallInfo::default();
    envelope.update(&call, true);
    (envelope.operation().unwrap_or_default(), call.valid_jsonrpc_id().map(str::to_owned))
}

fn events(pieces: &[&[u8]]) -> (u64, bool, bool) {
    let mut scanner = EventScanner::default();
    let count = pieces.iter().map(|piece| scanner.feed(piece)).sum();
    (count, scanner.summary().outcome == Outcome::Running, scanner.is_mid_event())
}

/// The data of each event, as the splitter gives it.
fn split_events(pieces: &[&[u8]]) -> Vec<Value> {
    let headers = [(http::header::CONTENT_TYPE, "text/event-stream".parse().unwrap())];
    let mut splitter =
        ReplySplitter::new(http::StatusCode::OK, &headers.into_iter().collect(), usize::MAX);
    let mut events = Vec::new();
    for piece in pieces {
        splitter.push(piece).unwrap();
        while let Some(piece) = splitter.next_piece().unwrap() {
            if let Piece::Message(data) = piece {
                events.push(serde_json::from_slice(&data).unwrap());
            }
        }
    }
    events
}

fn messages(pieces: &[&[u8]]) -> u64 {
    let mut scanner = MessageCounter::default();
    pieces.iter().map(|piece| scanner.feed(piece)).sum()
}

proptest! {
    #[test]
    fn any_split_of_any_bytes_gives_the_same_result(bytes in noise(), cuts in cuts()) {
        let pieces = pieces(&bytes, &cuts);
        prop_assert_eq!(envelope(&pieces), envelope(&[&bytes]));
        prop_assert_eq!(events(&pieces), events(&[&bytes]));
        prop_assert_eq!(messages(&pieces), messages(&[&bytes]));
    }

    #[test]
    fn the_method_and_the_id_are_found_wherever_they_stand(
        (method, operation) in prop::sample::select(vec![
            ("SendMessage", Operation::SendMessage),
            ("GetTask", Operation::GetTask),
            ("Unheard", Operation::Unknown),
            ("tasks/cancel", Operation::CancelTask),
            ("GetExtendedAgentCard", Operation::GetExtendedCard),
        ]),
        id in prop_oneof![any::<i64>().prop_map(Value::from), ".{0,20}".prop_map(Value::from)],
        params in decoy(),
        order in Just([0, 1, 2]).prop_shuffle(),
        cuts in cuts(),
    ) {
        let members =
            [format!(r#""method" : "{method}""#), format!(r#""id":{id}"#), format!(r#""params":{params:#}"#)];
        let body = format!("{{{}}}", order.map(|at| &*members[at]).join(",\n"));
        prop_assert_eq!(envelope(&pieces(body.as_bytes(), &cuts)), (operation, Some(id.to_string())));
    }

    #[test]
    fn the_scanner_and_the_splitter_find_the_same_events_and_the_last_state_is_kept(
        updates in vec((any::<bool>(), decoy(), "(: ping\n\n)?(id: 1\n)?data: ?", any::<bool>()), 1..5),
        mut stream in "\u{feff}?",
        newline in "\n|\r\n|\r",
        cuts in cuts(),
    ) {
        let mut sent = Vec::new();
        for (running, metadata, start, has_many_lines) in &updates {
            let state = if *running { "TASK_STATE_WORKING" } else { "TASK_STATE_COMPLETED" };
            let event = json!({"result": {"statusUpdate": {"status": {"state": state}, "z": metadata}}});
            let data = if *has_many_lines { format!("{event:#}") } else { event.to_string() };
            stream += &format!("{start}{}\n\n", data.replace('\n', "\ndata:")).replace('\n', &newline);
            sent.push(event);
        }
        let pieces = pieces(stream.as_bytes(), &cuts);
        prop_assert_eq!(events(&pieces), (sent.len() as u64, updates.last().unwrap().0, false));
        prop_assert_eq!(split_events(&pieces), sent);
    }

    /// A whole event may be skipped, and one that comes in pieces never is.
    #[test]
    fn skipping_an_event_loses_nothing(
        documents in vec(prop::sample::select(vec![
            r#"{"id":1,"result":{"artifactUpdate":{"artifact":{"parts":[{"text":"a"}]}}}}"#,
            r#"{"artifactUpdate":{"taskId":"t"}}"#,
            r#"{"artifactUpdate":{"contextId":"c"}}"#,
            r#"{"task":{"id":"t","contextId":"c"}}"#,
            r#"{"statusUpdate":{"status":{"state":"working"}}}"#,
            r#"{"statusUpdate":{"status":{"st\u0061te":"input-required"}}}"#,
            "{\"statusUpdate\":{\"status\":{\"state\":\ndata: \"failed\"}}}",
            r#"{"error":{"code":-32603}}"#,
            r#"{"unfinished":["#,
        ]), 1..8),
        ids_in_reply in prop::sample::select(vec![IdsInReply::NoIds, IdsInReply::Wrapped]),
        newline in "\n|\r\n",
    ) {
        let mut scanners = [(); 2].map(|()| EventScanner::new(ids_in_reply));
        for document in documents {
            let event = format!("data: {document}\n\n").replace('\n', &newline);
            let [whole, bytewise] = &mut scanners;
            whole.feed(event.as_bytes());
            event.bytes().for_each(|byte| _ = bytewise.feed(&[byte]));
            prop_assert_eq!(whole.summary(), bytewise.summary());
            prop_assert_eq!(whole.unfinished_bytes(), 0);
        }
    }

    #[test]
    fn grpc_messages_count_once_they_are_whole(
        sent in vec(vec(any::<u8>(), 0..600), 1..6),
        cuts in cuts(),
    ) {
        let stream: Vec<u8> = sent.iter().flat_map(|message| frame(message)).collect();
        prop_assert_eq!(messages(&pieces(&stream, &cuts)), sent.len() as u64);
        prop_assert_eq!(messages(&[&stream[..stream.len() - 1]]), sent.len() as u64 - 1);
    }
}

#[test]
fn escapes_hide_no_method_and_a_second_method_is_no_cancel() {
    let operation = |body: &str| envelope(&[body.as_bytes()]).0;
    assert_eq!(operation(r#"{"m\u0065thod":"tasks\/cancel"}"#), Operation::CancelTask);
    assert_eq!(operation(r#"{"method":"CancelTask","method":"SendMessage"}"#), Operation::Unknown);
    assert_eq!(operation(r#"{"Method":"SendMessage","method":"CancelTask"}"#), Operation::Unknown);
    assert_eq!(operation(r#"[{"method":"CancelTask"}]"#), Operation::Unknown);
}

#[test]
fn an_id_that_is_too_long_or_no_json_is_not_echoed() {
    let long = json!({"id": "x".repeat(TOKEN_BYTES)}).to_string();
    for body in [&long, r#"{"id":nonsense}"#, "{\"id\":\"a\nb\"}"] {
        assert_eq!(envelope(&[body.as_bytes()]).1, None, "{body}");
    }
}

#[test]
fn a_state_is_read_on_both_bindings_and_in_both_versions() {
    for event in [
        r#"{"result":{"kind":"status-update","status":{"state":"working"}}}"#,
        r#"{"task":{"status":{"state":"TASK_STATE_SUBMITTED"}}}"#,
        "{\"statusUpdate\":\ndata: {\"status\":{\"state\":\"TASK_STATE_WORKING\"}}}",
    ] {
        assert_eq!(events(&[format!("data:{event}\n\n").as_bytes()]), (1, true, false), "{event}");
    }
}

#[test]
fn half_a_line_or_half_a_value_is_unfinished() {
    for (finished, unfinished) in [
        ("data: {}\n\n", "da"),
        ("data: {}\r\n", ""),
        (": ping\n", "data: {\"a\":\ndata: 1\n"),
        ("not an event\n", "nor this"),
    ] {
        let mut scanner = EventScanner::default();
        scanner.feed(format!("{finished}{unfinished}").as_bytes());
        assert_eq!(scanner.unfinished_bytes(), unfinished.len(), "{finished}{unfinished}");
    }
}

#[test]
fn errors_and_failed_tasks_are_told_from_work_that_was_done() {
    for (reply, expected) in [
        (r#"{"id":1,"error":{"code":-32603}}"#, Outcome::Error),
        (r#"{"code":-32603,"message":"no"}"#, Outcome::Error),
        (r#"{"task":{"status":{"state":3}},"code":200}"#, Outcome::Done),
        (r#"{"result":{"status":{"state":"rejected"}}}"#, Outcome::Failed),
        (r#"{"task":{"status":{"state":"TASK_STATE_FAILED"}}}"#, Outcome::Failed),
        (r#"{"task":{"status":{"state":3},"metadata":{"error":{"code":1}}}}"#, Outcome::Done),
        (r#"{"error":null,"result":{"message":{}}}"#, Outcome::Unknown),
        (r#"{"result":{"status":{"state":"unknown"}}}"#, Outcome::UnknownState),
        (r#"{"task":{"status":{"state":"TASK_STATE_UNSPECIFIED"}}}"#, Outcome::UnknownState),
        (r#"{"task":{"id":"t","status":{}}}"#, Outcome::UnknownState),
    ] {
        let mut scanner = OutcomeScanner::default();
        scanner.feed(reply.as_bytes());
        assert_eq!(scanner.summary.outcome, expected, "{reply}");
    }
}

proptest! {
    #[test]
    fn a_reply_names_its_task_on_each_binding_however_it_is_split(cuts in cuts(), filler in 0..9000usize) {
        let filler = "x".repeat(filler);
        let status = r#""status":{"message":{"taskId":"no"},"state":"input-required"}"#;
        let mut task = vec![0x0a, 1, b't', 0x12, 1, b'c', 0x1a, 2, 0x08, 6];
        prost::encoding::string::encode(4, &filler, &mut task);
        let mut update = Vec::new();
        prost::encoding::bytes::encode(3, &task, &mut update);
        for (media_type, ids_in_reply, reply, waits_for_caller) in [
            ("application/json", IdsInReply::Wrapped, format!(r#"{{"id":"call","result":{{"x":"{filler}",{status},"id":"t","contextId":"c"}}}}"#).into(), false),
            ("application/json", IdsInReply::Task, format!(r#"{{"id":"t","context_id":"c",{status}}}"#).into(), false),
            ("text/event-stream", IdsInReply::Wrapped, format!("data: {{\"statusUpdate\":{{{status},\"taskId\":\"t\",\"contextId\":\"c\"}}}}\n\n").into(), true),
            ("application/grpc", IdsInReply::Task, frame(&task), false),
            ("application/grpc", IdsInReply::Wrapped, frame(&update), true),
        ] {
            let headers = [(http::header::CONTENT_TYPE, media_type.parse().unwrap())].into_iter().collect();
            let mut scanner = ReplyScanner::new(http::StatusCode::OK, &headers, ids_in_reply);
            pieces(&reply, &cuts).into_iter().for_each(|piece| scanner.feed(piece));
            let ids = Ids { task: "t".into(), context: "c".into() };
            prop_assert_eq!(scanner.summary(), &ReplySummary { outcome: Outcome::Interrupted, waits_for_caller, ids });
        }
    }

    #[test]
    fn no_bytes_upset_the_protobuf_scanners(bytes in prop::collection::vec(0..40u8, 0..60), cuts in cuts()) {
        let headers = [(http::header::CONTENT_TYPE, "application/grpc".parse().unwrap())].into_iter().collect();
        let framed = frame(&bytes);
        let [whole, split] = [vec![&framed[..]], pieces(&framed, &cuts)].map(|pieces| {
            let mut scanner = ReplyScanner::new(http::StatusCode::OK, &headers, IdsInReply::Wrapped);
            pieces.into_iter().for_each(|piece| scanner.feed(piece));
            scanner.summary().clone()
        });
        prop_assert_eq!(whole, split);
        let send = Routes::default().classify(&http::Method::POST, "/lf.a2a.v1.A2AService/SendMessage");
        prop_assert!(describe_call(send, None, &bytes, true).ids.task.len() <= bytes.len());
    }
}
