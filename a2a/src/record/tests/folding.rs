//! How pieces add up, in the cases that one stock stream does not have.

use super::*;

fn message(id: &str) -> Value {
    json!({"messageId": id, "role": "ROLE_AGENT", "parts": [{"text": id}]})
}

fn artifact(id: &str, text: &str) -> Value {
    json!({"artifactId": id, "parts": [{"text": text}]})
}

fn chunk(id: &str, text: &str, append: bool) -> Value {
    json!({"artifactUpdate": {"artifact": artifact(id, text), "append": append}})
}

fn status(state: &str, message_id: &str) -> Value {
    json!({"state": format!("TASK_STATE_{state}"), "message": message(message_id)})
}

fn event(message: &str) -> Piece<'_> {
    Piece { dialect: Rest, kind: PieceKind::Event, is_whole: false, message: message.as_bytes() }
}

/// The piece at `whole` is marked so.
fn fold(events: &[Value], whole: Option<usize>) -> Value {
    let texts: Vec<_> = events.iter().map(Value::to_string).collect();
    let pieces =
        texts.iter().enumerate().map(|(at, it)| Piece { is_whole: whole == Some(at), ..event(it) });
    written(record(&pieces.collect::<Vec<_>>()), all_of(Rest))
}

#[test]
fn an_artifact_is_replaced_in_its_place_or_appended_to() {
    let events = [
        chunk("a", "1", false),
        chunk("b", "2", true),
        chunk("a", "3", false),
        chunk("b", "4", true),
    ];
    let appended = json!({"artifactId": "b", "parts": [{"text": "2"}, {"text": "4"}]});
    assert_eq!(fold(&events, None)["artifacts"], json!([artifact("a", "3"), appended]));
}

#[test]
fn a_task_erases_what_came_before_only_if_it_is_whole() {
    let first = json!({"id": "t", "status": status("INPUT_REQUIRED", "ask"), "history": [message("1")], "metadata": {"a": 1}});
    let second = json!({"id": "t", "status": {"state": "TASK_STATE_SUBMITTED"}, "history": [message("2")], "metadata": {"b": 2}});
    let events = [
        json!({"task": first}),
        chunk("a", "A", false),
        json!({"task": second}),
        chunk("b", "B", false),
    ];
    let merged = fold(&events, None);
    assert_eq!(merged["history"], json!(["1", "ask", "2"].map(message)));
    assert_eq!(merged["artifacts"], json!([artifact("a", "A"), artifact("b", "B")]));
    assert_eq!(
        (&merged["metadata"], &merged["status"]),
        (&json!({"a": 1, "b": 2}), &second["status"])
    );
    let mut replaced = second.clone();
    (replaced["contextId"], replaced["artifacts"]) = ("c".into(), json!([artifact("b", "B")]));
    assert_eq!(fold(&events, Some(2)), replaced);
}

#[test]
fn a_task_that_repeats_messages_adds_none_twice() {
    let task = |history: &[&str]| {
        let history: Vec<_> = history.iter().map(|it| message(it)).collect();
        json!({"task": {"id": "t", "status": status("WORKING", "now"), "history": history}})
    };
    let folded = fold(&[task(&["1", "3"]), task(&[]), task(&["2", "3"])], None);
    assert_eq!(
        (&folded["history"], &folded["status"]),
        (&json!(["1", "2", "3"].map(message)), &status("WORKING", "now"))
    );
}

#[test]
fn an_ending_fails_the_task_and_keeps_its_output() {
    let task = json!({"id": "t", "contextId": "own", "status": status("WORKING", "busy"), "artifacts": [artifact("a", "A")]});
    let text = json!({"task": task}).to_string();
    let pieces = [Piece { is_whole: true, ..event(&text) }];
    let ended = Record { ending: Some(ENDING), ..record(&pieces) };
    let said = json!({"messageId": "t-ended", "taskId": "t", "contextId": "own", "role": "ROLE_AGENT", "parts": [{"text": ENDING.message}]});
    let expected = json!({
        "id": "t", "contextId": "own", "artifacts": task["artifacts"], "history": [message("busy")],
        "status": {"state": "TASK_STATE_FAILED", "message": said, "timestamp": "1970-01-01T00:00:01.5Z"},
        "metadata": {"kynomesh.kyno.sh/reason": "REPLICA_LOST"},
    });
    let notified = |version| decode(&ended.notification(version).unwrap().0, Rest);
    assert_eq!(notified(Version::V1_0), json!({"task": expected}));
    let old = notified(Version::V0_3);
    assert_eq!(
        [&old["kind"], &old["status"]["state"], &old["artifacts"][0]["parts"][0]["text"]],
        ["task", "failed", "A"]
    );
}

#[test]
fn an_unreadable_piece_is_skipped_unless_it_has_ended_the_task() {
    let odd = |state| {
        json!({"statusUpdate": {"status": {"state": state, "message": {"parts": [{"video": 1}]}}}})
            .to_string()
    };
    let [working, completed] = ["TASK_STATE_WORKING", "TASK_STATE_COMPLETED"].map(odd);
    let good = chunk("a", "A", false).to_string();
    let pieces = [&good, "{", r#"{"error":{"code":500}}"#, &working, &completed].map(event);
    assert_eq!(
        written(record(&pieces[..4]), all_of(Rest))["artifacts"],
        json!([artifact("a", "A")])
    );
    let error = record(&pieces).write(all_of(Rest)).unwrap_err().to_string();
    assert!(error.contains("status.message.parts[0]"), "{error}");
}

#[test]
fn a_whole_task_keeps_its_own_spelling_for_a_reader_of_its_dialect() {
    let task = json!({"id": "t", "history": [], "later": 1, "status": {"state": 3, "timestamp": "2026-01-01T00:00:00+00:00"}});
    let text = json!({"task": task}).to_string();
    let pieces = [Piece { is_whole: true, ..event(&text) }];
    assert_eq!(written(record(&pieces), View { history_length: Some(0), ..all_of(Rest) }), task);
    assert_eq!(written(record(&pieces), all_of(Rest0_3)).get("later"), None);
}

#[test]
fn grpc_gets_the_nearest_to_what_it_cannot_carry() {
    let deep = format!("{}{}", "[".repeat(40), "]".repeat(40));
    let parts =
        format!(r#"[{{"text":"a\ud83d"}},{{"data":{{"n":9007199254740993}}}},{{"data":{deep}}}]"#);
    let text = format!(r#"{{"artifactUpdate":{{"artifact":{{"later":1,"parts":{parts}}}}}}}"#);
    let task = written(record(&[event(&text)]), all_of(Grpc));
    let parts = &task["artifacts"][0]["parts"];
    assert!(parts[0]["text"].as_str().unwrap().starts_with("a\u{fffd}"));
    assert_eq!(
        [&parts[1]["data"], &parts[2]["data"]],
        [&json!({"n": 1_u64 << 53}), &json!({"json": deep})]
    );
}

#[test]
fn other_writers_than_the_python_sdk_are_understood() {
    // A file's own bytes on 0.3, a field that protobuf lacks, and an update of 0.3 in a stream of 1.0.
    let file = r#"{"artifactUpdate":{"artifact":{"parts":[{"file":{"fileWithBytes":"AP8Q"}}]}}}"#;
    let update = r#"{"result":{"kind":"status-update","status":{"state":"input-required"}}}"#;
    let pieces = [
        Piece { dialect: Grpc, message: b"\x0a\x09\x0a\x01t\x12\x02cx\x78\x01", ..event("") },
        Piece { dialect: Rest0_3, ..event(file) },
        Piece { dialect: JsonRpc, ..event(update) },
    ];
    let status = json!({"state": "TASK_STATE_INPUT_REQUIRED"});
    let expected = json!({"id": "t", "contextId": "cx", "status": status, "artifacts": [{"parts": [{"raw": "AP8Q"}]}]});
    assert_eq!(written(record(&pieces), all_of(Rest)), expected);
}

#[test]
fn each_state_is_read_and_classed() {
    let names =
        "SUBMITTED WORKING COMPLETED FAILED CANCELLED INPUT_REQUIRED REJECTED AUTH_REQUIRED";
    for (number, name) in (1..).zip(names.split(' ')) {
        let text = json!({"statusUpdate": {"status": status(name, "m")}}).to_string();
        let read = read_status(Piece { dialect: Rest0_3, ..event(&text) }).unwrap().unwrap();
        assert_eq!(
            (read.state, read.has_ended(), read.is_waiting()),
            (number, [3, 4, 5, 7].contains(&number), [6, 8].contains(&number))
        );
    }
    assert_eq!(read_status(event(&json!({"message": message("m")}).to_string())).unwrap(), None);
    assert!(read_status(event(r#"{"task":{"status":{"state":"LOST"}}}"#)).is_err());
}

/// Time that grew with the square of their number would make this take many minutes.
#[test]
fn a_long_stream_is_folded() {
    const ROUNDS: usize = 20_000;
    let round = |at: usize| {
        let id = at.to_string();
        [
            chunk("a", "x", true),
            chunk(&id, "x", false),
            json!({"statusUpdate": {"status": status("WORKING", &id), "metadata": {&id: 1}}}),
        ]
    };
    let task = fold(&(0..ROUNDS).flat_map(round).collect::<Vec<_>>(), None);
    let lists = [&task["artifacts"][0]["parts"], &task["artifacts"], &task["history"]];
    assert_eq!(lists.map(|it| it.as_array().unwrap().len()), [ROUNDS, ROUNDS + 1, ROUNDS - 1]);
}
