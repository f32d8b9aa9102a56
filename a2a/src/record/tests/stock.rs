//! Compares with what agents on the Python SDK have really written.
//!
//! `stock.json` has an entry for each dialect of `a2a-sdk` 0.3 and of 1.x. Each holds the events of
//! one streamed task, that task as `GetTask` then gave it, the reply to a like unary send, and the
//! errors for the ended task and for an unknown one. Protobuf is in base64.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, HeaderName, StatusCode};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};

use super::*;
use crate::translate::CallError;

const OPERATIONS: [(&str, Operation); 5] = [
    ("send", Operation::SendMessage),
    ("stream", Operation::SendStreamingMessage),
    ("get", Operation::GetTask),
    ("cancel", Operation::CancelTask),
    ("subscribe", Operation::SubscribeToTask),
];

struct Capture {
    dialect: Dialect,
    events: Vec<Vec<u8>>,
    json: Value,
}

fn captures() -> Vec<Capture> {
    let all: Vec<Value> = serde_json::from_str(include_str!("stock.json")).unwrap();
    assert_eq!(all.len(), 9);
    let capture = |json: Value| {
        let dialect =
            Dialect::EACH.into_iter().find(|it| json["dialect"] == format!("{it:?}")).unwrap();
        let events =
            json["events"].as_array().unwrap().iter().map(|it| bytes(it, dialect)).collect();
        Capture { dialect, events, json }
    };
    all.into_iter().map(capture).collect()
}

fn bytes(message: &Value, dialect: Dialect) -> Vec<u8> {
    match (dialect.binding(), message.as_str().unwrap()) {
        (Binding::Grpc, text) => BASE64_STANDARD.decode(text).unwrap(),
        (_, text) => text.into(),
    }
}

impl Capture {
    fn pieces(&self) -> Vec<Piece<'_>> {
        self.events.iter().map(|it| piece(it, self.dialect, PieceKind::Event)).collect()
    }

    fn task(&self, dialect: Dialect) -> Option<Vec<u8>> {
        self.json["task"].get(format!("{dialect:?}")).map(|it| bytes(it, dialect))
    }

    fn record<'a>(&'a self, pieces: &'a [Piece]) -> Record<'a> {
        Record { id: self.json["id"].as_str().unwrap(), ..record(pieces) }
    }
}

fn piece(message: &[u8], dialect: Dialect, kind: PieceKind) -> Piece<'_> {
    Piece { dialect, kind, is_whole: kind != PieceKind::Event, message }
}

fn task_in(reply: &[u8], dialect: Dialect) -> Value {
    let mut json = decode(reply, dialect);
    if dialect.binding() == Binding::JsonRpc { json["result"].take() } else { json }
}

/// The SDKs spell a time in several ways, and that of 0.3 drops it from protobuf. They add empty
/// metadata.
fn essence(mut task: Value) -> Value {
    task["status"].as_object_mut().unwrap().remove("timestamp");
    for message in task["history"].as_array_mut().unwrap() {
        message.as_object_mut().unwrap().retain(|_, value| *value != json!({}));
    }
    task
}

fn reply(json: &Value) -> (StatusCode, HeaderMap, &[u8]) {
    let header = |(name, value): (&String, &Value)| {
        (HeaderName::try_from(name).unwrap(), value.as_str().unwrap().try_into().unwrap())
    };
    let status = StatusCode::from_u16(json["status"].as_u64().unwrap() as u16).unwrap();
    let headers = json["headers"].as_object().unwrap().iter().map(header).collect();
    (status, headers, json["body"].as_str().unwrap_or_default().as_bytes())
}

#[test]
fn a_folded_stream_is_the_task_that_the_agent_gives_in_each_dialect() {
    for capture in captures() {
        for reader in Dialect::EACH {
            let Some(agents) = capture.task(reader) else { continue };
            let ours = written(capture.record(&capture.pieces()), all_of(reader));
            assert_eq!(
                essence(ours),
                essence(task_in(&agents, reader)),
                "{:?} to {reader:?}",
                capture.dialect
            );
        }
    }
}

#[test]
fn a_whole_task_is_what_the_agent_gives_from_each_dialect_to_each() {
    let mut pairs = 0;
    for capture in captures() {
        let tasks: Vec<_> =
            Dialect::EACH.into_iter().filter_map(|it| Some((it, capture.task(it)?))).collect();
        for ((from, task), (to, expected)) in
            tasks.iter().flat_map(|a| tasks.iter().map(move |b| (a, b)))
        {
            let ours = written(capture.record(&[piece(task, *from, PieceKind::Task)]), all_of(*to));
            assert!(from != to || ours == task_in(expected, *to), "{from:?} is not passed through");
            assert_eq!(essence(ours), essence(task_in(expected, *to)), "{from:?} to {to:?}");
            pairs += 1;
        }
    }
    assert_eq!(pairs, 36 + 9 + 7);
}

#[test]
fn a_view_shortens_a_task_alike_whether_it_is_passed_through_or_folded() {
    for capture in captures() {
        let (dialect, sent) = (capture.dialect, bytes(&capture.json["sent"], capture.dialect));
        let for_zero = if dialect.version() == Version::V1_0 { 0 } else { 2 };
        for pieces in [vec![piece(&sent, dialect, PieceKind::SendReply)], capture.pieces()] {
            let whole = written(record(&pieces), all_of(dialect));
            for (length, kept) in [(1, 1), (9, 2), (0, for_zero), (-1, 2)] {
                let view = View { dialect, history_length: Some(length), include_artifacts: false };
                let mut expected = whole.clone();
                expected["history"].as_array_mut().unwrap().drain(..2 - kept);
                expected
                    .as_object_mut()
                    .unwrap()
                    .retain(|name, it| name != "artifacts" && *it != json!([]));
                assert_eq!(written(record(&pieces), view), expected, "{view:?}");
            }
        }
    }
}

#[test]
fn each_piece_has_its_state_and_its_time() {
    for capture in captures() {
        let sent = bytes(&capture.json["sent"], capture.dialect);
        let pieces =
            [capture.pieces(), vec![piece(&sent, capture.dialect, PieceKind::SendReply)]].concat();
        let statuses: Vec<_> = pieces.into_iter().map(|it| read_status(it).unwrap()).collect();
        let states: Vec<_> = statuses.iter().map(|it| it.map(|it| it.state)).collect();
        assert_eq!(states, [Some(1), Some(2), Some(2), None, None, Some(3), Some(3)]);
        let has_time = statuses[5].unwrap().micros.is_some_and(|it| it > 1_700_000_000_000_000);
        assert_eq!(has_time, capture.json["sdk"] != "0.3" || capture.dialect == JsonRpc0_3);
    }
}

#[test]
fn only_the_error_for_an_unknown_task_is_taken_for_it() {
    for capture in captures() {
        for (name, _) in OPERATIONS {
            let (status, headers, body) = reply(&capture.json["unknown"][name]);
            // On REST the SDK 0.3 breaks off a stream and gives no cause.
            let says_nothing = capture.dialect == Rest0_3 && body.is_empty();
            assert_eq!(
                is_task_not_found(status, &headers, body),
                !says_nothing,
                "{:?} {name}",
                capture.dialect
            );
            for status in [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN, StatusCode::BAD_GATEWAY]
            {
                assert!(!is_task_not_found(status, &headers, body));
            }
            assert!(read_status(piece(body, capture.dialect, PieceKind::Task)).is_err());
        }
        for (status, headers, body) in
            capture.json["ended"].as_object().unwrap().values().map(reply)
        {
            assert!(!is_task_not_found(status, &headers, body));
        }
    }
}

/// What a client acts on: the status, the media type, the codes and the name of the error.
fn meaning(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> String {
    if let Some(error) = CallError::of_grpc(headers) {
        let name = error.message.split_once("Error: ").map(|it| it.0);
        return format!("{:?} {:?} {name:?}", error.rpc_code, error.jsonrpc_code);
    }
    let media_type = headers["content-type"].to_str().unwrap().split(';').next();
    let json: Value = serde_json::from_slice(body.strip_prefix(b"data: ").unwrap_or(body)).unwrap();
    let (error, has_message) = (&json["error"], json["message"].is_string());
    format!(
        "{status} {media_type:?} {} {} {} {has_message}",
        json["id"], error["code"], error["details"][0]["reason"]
    )
}

#[test]
fn an_ended_task_gets_the_answers_of_the_sdk_of_the_calls_version() {
    let is_own_version =
        |it: &Capture| (it.json["sdk"] == "0.3") == (it.dialect.version() == Version::V0_3);
    for capture in captures().into_iter().filter(is_own_version) {
        let dialect = capture.dialect;
        let task = record(&capture.pieces()).write(all_of(dialect)).unwrap();
        for (name, operation) in OPERATIONS {
            let Answer { response, trailers } =
                answer_for_ended(&call(operation, dialect), &task).unwrap();
            let is_grpc = dialect.binding() == Binding::Grpc;
            assert_eq!(crate::headers::is_grpc(response.headers()), is_grpc);
            assert_eq!(trailers.is_some(), is_grpc && name == "get");
            if name == "get" {
                let body = if is_grpc {
                    crate::framing::only_message(response.body()).unwrap()
                } else {
                    response.body()
                };
                assert_eq!(task_in(body, dialect), decode(&task, dialect));
                continue;
            }
            // Where that SDK breaks off a stream, the error is that of a unary send.
            let name = if dialect == Rest0_3 && operation.is_streaming() { "send" } else { name };
            let (status, headers, body) = reply(&capture.json["ended"][name]);
            let ours = meaning(response.status(), response.headers(), response.body());
            assert_eq!(ours, meaning(status, &headers, body), "{dialect:?} {name}");
        }
        assert!(answer_for_ended(&call(Operation::ListPushConfigs, dialect), &task).is_none());
    }
}

#[test]
fn a_damaged_piece_leaves_a_task_that_can_be_ended_and_read() {
    let captures = captures();
    let config = Config {
        cases: 1000,
        rng_seed: RngSeed::Fixed(24),
        failure_persistence: None,
        ..Config::default()
    };
    let damage =
        (0..captures.len(), 0..5_usize, any::<prop::sample::Index>(), any::<u8>(), 0..6_usize);
    let test =
        |(capture, event, at, byte, reader): (usize, usize, prop::sample::Index, u8, usize)| {
            let (mut pieces, reader) = (captures[capture].pieces(), Dialect::EACH[reader]);
            let mut damaged = pieces[event].message.to_vec();
            *at.get_mut(&mut damaged) = byte;
            pieces[event].message = &damaged;
            let task =
                written(Record { ending: Some(ENDING), ..record(&pieces[..5]) }, all_of(reader));
            prop_assert_eq!(&task["metadata"][REASON_KEY], ENDING.reason);
            prop_assert!(task["artifacts"][0]["parts"].is_array());
            Ok(())
        };
    TestRunner::new(config).run(&damage, test).unwrap();
}
